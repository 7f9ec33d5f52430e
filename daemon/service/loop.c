/* The main loop: signals, the watchdog, memory and requests about the daemon itself. It waits only
 * to ask systemd what a SIGTERM means. */
#include "base/fd.h"
#include "service/parts.h"
#include "store/database.h"
#include "systemd/scope.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#define TIMER_ACCURACY USEC_MS

/* An update of tzdata replaces its files one by one. */
#define ZONES_SETTLE_TIME (2 * USEC_SEC)

/* The log and the store free their copies of a run a little after its end. */
#define TRIM_DELAY (2 * USEC_SEC)

/* Memory is given back when the runs have been this many, and have fallen by this factor. */
enum { MANY_RUNS = 500, FALL_FACTOR = 4 };

static bool is_ending(const struct service *service)
{
    return service->phase == PHASE_LEAVING || service->phase == PHASE_STOPPING;
}

static int on_stop_timeout(sd_event_source *source G_GNUC_UNUSED, uint64_t now G_GNUC_UNUSED,
                           void *context)
{
    struct service *service = context;
    engine_restart(service->engine, true);
    return 0;
}

/* systemd waits for the exit, so in-process plugins get no more time than in a stop. */
static void leave_for_systemd(struct service *service)
{
    struct config *config = engine_config(service->engine);
    int r = sd_event_add_time_relative(service->loop, NULL, CLOCK_MONOTONIC, config->stop_timeout,
                                       TIMER_ACCURACY, on_stop_timeout, service);
    config_unref(config);
    service->phase = PHASE_LEAVING;
    engine_restart(service->engine, r == -ENOMEM);
}

static int on_stop_signal(sd_event_source *source, const struct signalfd_siginfo *signal,
                          void *context)
{
    struct service *service = context;
    if (service->end.restart) {
        /* It is too late to stop, so the signal is left pending for the next daemon. */
        kill(getpid(), (int)signal->ssi_signo);
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);
    }
    if (service->phase == PHASE_LEAVING) {
        engine_restart(service->engine, true);
        return 0;
    }

    bool is_first = service->phase != PHASE_STOPPING;
    bool is_restart =
        is_first && signal->ssi_signo == SIGTERM && runs_scope_outlives_signal(service->scope);
    if (is_first) {
        notify(service->notifier, "STOPPING=1");
        notify_patience(service->notifier,
                        usec_add(engine_stop_limit(service->engine), TEARDOWN_ALLOWANCE));
    }
    if (is_restart) {
        leave_for_systemd(service);
    } else {
        service->phase = PHASE_STOPPING;
        engine_stop(service->engine);
    }
    return 0;
}

static int on_reload_signal(sd_event_source *source G_GNUC_UNUSED,
                            const struct signalfd_siginfo *signal G_GNUC_UNUSED, void *context)
{
    loop_request_reload(context, false, NULL, NULL);
    return 0;
}

static const struct {
    int number;
    sd_event_signal_handler_t handler;
} signals[] = {
    { SIGTERM, on_stop_signal },
    { SIGINT, on_stop_signal },
    { SIGHUP, on_reload_signal },
};

void loop_block_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        sigaddset(&set, signals[i].number);
    pthread_sigmask(SIG_BLOCK, &set, NULL);

    /* A reader that has left, or a limit on file size, is a failed write like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

bool loop_stop_is_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT);
}

static void reload(struct service *service, enum reload_kind kind, reload_done *done, void *request)
{
    if (!is_ending(service))
        reloader_request(service->reloader, kind, done, request);
    else if (done)
        done(request, &(struct reload_outcome){ .error = RELOAD_TOO_LATE });
}

void loop_request_reload(void *context, bool dry_run, reload_done *done, void *request)
{
    reload(context, dry_run ? RELOAD_DRY_RUN : RELOAD_FILES, done, request);
}

void loop_follow_crontabs(void *context, reload_done *done, void *request)
{
    reload(context, RELOAD_CRONTABS, done, request);
}

static int on_crontab_news(sd_event_source *source G_GNUC_UNUSED, int fd G_GNUC_UNUSED,
                           uint32_t events G_GNUC_UNUSED, void *context)
{
    loop_follow_crontabs(context, NULL, NULL);
    return 0;
}

/* Edge-triggered, since it is the reloader that reads. */
static void listen_for_crontabs(struct service *service)
{
    if (service->follows_crontabs || service->crontabs_fd < 0)
        return;
    service->follows_crontabs = sd_event_add_io(service->loop, NULL, service->crontabs_fd,
                                                EPOLLIN | EPOLLET, on_crontab_news, service) >= 0;
    loop_follow_crontabs(service, NULL, NULL);
}

static bool can_execute(const struct service *service, char **error)
{
    if (access(service->program, X_OK) == 0)
        return true;
    *error = g_strdup_printf("cannot restart as %s: %s", service->program, g_strerror(errno));
    return false;
}

static void restart_in_place(struct service *service)
{
    service->phase = PHASE_LEAVING;
    service->end.restart = true;
    engine_restart(service->engine, false);
}

bool loop_request_restart(void *context, const char *origin, char **error)
{
    struct service *service = context;
    if (service->phase == PHASE_STOPPING) {
        *error = g_strdup("the daemon is stopping");
        return false;
    }
    if (!can_execute(service, error))
        return false;
    if (service->phase != PHASE_SERVING)
        return true;
    g_autofree char *trouble = database_lag(service->database);
    if (trouble) {
        *error = g_strconcat(
            "not restarting, since what is not yet stored would be lost: ", trouble, NULL);
        return false;
    }

    bool can_leave = engine_prepare_restart(service->engine);
    event_bus_say(service->events, EVENT_NOTICE, "will restart %s, as asked by %s",
                  can_leave ? "now" : "when no in-process plugin is running", origin);
    if (can_leave)
        restart_in_place(service);
    else
        service->phase = PHASE_AWAITING_PLUGINS;
    return true;
}

static void on_rechecked(void *context, const struct reload_outcome *outcome)
{
    struct service *service = context;
    service->recheck = outcome->error ? RECHECK_FAILED : RECHECK_PASSED;
    loop_wake(service);
}

/* The files may have changed while the restart waited, and the next daemon must be able to start.
 */
static void advance_restart(struct service *service)
{
    if (service->phase == PHASE_AWAITING_PLUGINS &&
        atomic_exchange(&service->plugins_ended, false)) {
        service->phase = PHASE_RECHECKING;
        reloader_request(service->reloader, RELOAD_DRY_RUN, on_rechecked, service);
    }
    enum recheck recheck = atomic_exchange(&service->recheck, RECHECK_NONE);
    if (service->phase != PHASE_RECHECKING || recheck == RECHECK_NONE)
        return;

    g_autofree char *error = NULL;
    if (recheck == RECHECK_PASSED && can_execute(service, &error)) {
        restart_in_place(service);
        return;
    }
    service->phase = PHASE_SERVING;
    engine_cancel_restart(service->engine);
    event_bus_say(service->events, EVENT_TROUBLE, "the restart is called off: %s",
                  error ? error : "the config now has errors, which `tpoold --check` lists");
}

void loop_wake(struct service *service)
{
    eventfd_write(service->wake_fd, 1);
}

/* A sink may not call the engine, so what it learns waits for the loop. */
static void on_event(void *context, const struct event *event)
{
    struct service *service = context;
    if (event->kind == EVENT_TROUBLE || event_is_recovery(event)) {
        pthread_mutex_lock(&service->troubles_lock);
        g_queue_push_tail(&service->troubles, event_copy(event));
        pthread_mutex_unlock(&service->troubles_lock);
        loop_wake(service);
    } else if (event->ends_run && atomic_fetch_add(&service->runs_ended, event_count(event)) == 0) {
        loop_wake(service);
    }
}

static struct event *take_trouble(struct service *service)
{
    pthread_mutex_lock(&service->troubles_lock);
    struct event *event = g_queue_pop_head(&service->troubles);
    pthread_mutex_unlock(&service->troubles_lock);
    return event;
}

static void alert_of_troubles(struct service *service)
{
    for (struct event *event; (event = take_trouble(service)); event_free(event)) {
        g_autofree char *name =
            event->reason ? g_strconcat("@", event->reason, NULL) : g_strdup(ALERT_OF_DAEMON);
        if (event->kind == EVENT_TROUBLE)
            engine_alert(service->engine, name, ALERT_TROUBLE, event->text);
        else
            engine_end_alert(service->engine, name, event->text);
    }
}

static void plan_trim(struct service *service);

static int on_trim_time(sd_event_source *source, uint64_t now G_GNUC_UNUSED, void *context)
{
    struct service *service = context;
    service->trim_timer = sd_event_source_unref(source);
    uint64_t ended = atomic_exchange(&service->runs_ended, 0);
    struct status_view status;
    engine_status(service->engine, &status);
    uint64_t left = status.counts.unfinished;

    service->peak_runs = MAX(service->peak_runs, left + ended);
    service->had_many_runs |= service->peak_runs >= MANY_RUNS;
    if (!service->had_many_runs || left > service->peak_runs / FALL_FACTOR)
        return 0;
    malloc_trim(0);
    service->peak_runs = left;

    /* One more look follows, for what had not been freed yet. */
    service->had_many_runs = ended || left >= FALL_FACTOR;
    if (ended)
        plan_trim(service);
    return 0;
}

static void plan_trim(struct service *service)
{
    if (!service->trim_timer)
        sd_event_add_time_relative(service->loop, &service->trim_timer, CLOCK_MONOTONIC, TRIM_DELAY,
                                   TIMER_ACCURACY, on_trim_time, service);
}

static int on_wake(sd_event_source *source G_GNUC_UNUSED, int fd, uint32_t events G_GNUC_UNUSED,
                   void *context)
{
    struct service *service = context;
    eventfd_t count;
    eventfd_read(fd, &count);
    control_server_admit(service->control, service->control_group, service->admits_users);
    listen_for_crontabs(service);
    alert_of_troubles(service);
    if (service->runs_ended)
        plan_trim(service);
    advance_restart(service);
    return service->engine_stopped ? sd_event_exit(service->loop, 0) : 0;
}

static int on_watchdog(sd_event_source *source, uint64_t now G_GNUC_UNUSED, void *context)
{
    struct service *service = context;

    /* This takes the engine's lock, so a wedged engine stops the pings as a wedged loop does. */
    struct status_view status;
    engine_status(service->engine, &status);
    notify(service->notifier, "WATCHDOG=1");
    return sd_event_source_set_time_relative(source, service->watchdog_interval);
}

static int add_watchdog(struct service *service)
{
    uint64_t timeout;
    if (sd_watchdog_enabled(0, &timeout) <= 0)
        return 0;
    service->watchdog_interval = (usec_t)(timeout / 2);

    /* The first ping is due at once: after a restart the watchdog has been running all along. */
    sd_event_source *source = NULL;
    int r = sd_event_add_time(service->loop, &source, CLOCK_MONOTONIC, 0, TIMER_ACCURACY,
                              on_watchdog, service);
    if (r >= 0)
        r = sd_event_source_set_enabled(source, SD_EVENT_ON);
    if (r >= 0)
        r = sd_event_source_set_floating(source, true);
    sd_event_source_unref(source);
    return r;
}

static int on_zones_settled(sd_event_source *source G_GNUC_UNUSED, uint64_t now G_GNUC_UNUSED,
                            void *context)
{
    reload(context, RELOAD_ZONES, NULL, NULL);
    return 0;
}

static int on_zone_changed(sd_event_source *source G_GNUC_UNUSED,
                           const struct inotify_event *event G_GNUC_UNUSED, void *context)
{
    struct service *service = context;
    service->zones_timer = sd_event_source_unref(service->zones_timer);
    return sd_event_add_time_relative(service->loop, &service->zones_timer, CLOCK_MONOTONIC,
                                      ZONES_SETTLE_TIME, TIMER_ACCURACY, on_zones_settled, service);
}

static int on_etc_changed(sd_event_source *source, const struct inotify_event *event, void *service)
{
    bool is_zone = event->len && g_str_equal(event->name, HOST_ZONE_NAME);
    return is_zone ? on_zone_changed(source, event, service) : 0;
}

/* Either may fail, as where there is no tzdata. A reload reads the zones too. */
static void watch_zones(struct service *service)
{
    const uint32_t changes = IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE;
    sd_event_add_inotify(service->loop, NULL, HOST_ZONE_FOLDER, changes, on_etc_changed, service);
    sd_event_add_inotify(service->loop, NULL, zone_folder(), changes, on_zone_changed, service);
}

static int add_sources(struct service *service)
{
    service->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (service->wake_fd < 0)
        return -errno;
    event_bus_add(service->events, on_event, service);
    int r = sd_event_add_io(service->loop, NULL, service->wake_fd, EPOLLIN, on_wake, service);
    for (size_t i = 0; r >= 0 && i < G_N_ELEMENTS(signals); i++)
        r = sd_event_add_signal(service->loop, NULL, signals[i].number, signals[i].handler,
                                service);
    watch_zones(service);
    return r < 0 ? r : add_watchdog(service);
}

bool loop_open(struct service *service, char **error)
{
    int r = sd_event_new(&service->loop);
    if (r >= 0)
        r = add_sources(service);
    if (r < 0)
        *error = g_strdup_printf("cannot set up the main loop: %s", g_strerror(-r));
    return r >= 0;
}

static int on_state_changed(sd_event_source *source G_GNUC_UNUSED, int fd G_GNUC_UNUSED,
                            uint32_t events G_GNUC_UNUSED, void *database)
{
    database_check_files(database);
    return 0;
}

/* If this fails, it is the next write that notices. */
void loop_watch_state(struct service *service)
{
    sd_event_add_io(service->loop, NULL, database_files_watch(service->database), EPOLLIN,
                    on_state_changed, service->database);
}

void loop_close(struct service *service)
{
    if (service->wake_fd >= 0)
        event_bus_remove(service->events, on_event, service);
    g_queue_clear_full(&service->troubles, (GDestroyNotify)event_free);
    sd_event_source_unref(service->trim_timer);
    sd_event_source_unref(service->zones_timer);
    sd_event_unref(service->loop);
    fd_close(&service->wake_fd);
}
