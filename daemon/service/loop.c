/* The main loop: signals, the watchdog and requests about the daemon itself. Nothing here waits. */
#include "base/fd.h"
#include "service/parts.h"
#include "service/reloader.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#define WATCHDOG_ACCURACY USEC_MS

static int on_stop_signal(sd_event_source *source G_GNUC_UNUSED,
                          const struct signalfd_siginfo *signal G_GNUC_UNUSED, void *context)
{
    struct service *service = context;
    if (!service->stopping) {
        notify_stopping(service->notifier);
        notify_patience(service->notifier,
                        usec_add(engine_stop_limit(service->engine), TEARDOWN_ALLOWANCE));
    }
    service->stopping = true;
    service->end.restart = false;
    engine_stop(service->engine);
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

void loop_request_reload(void *context, bool dry_run, reload_done *done, void *request)
{
    struct service *service = context;
    if (!service->stopping)
        reloader_request(service->reloader, dry_run, done, request);
    else if (done)
        done(request, &(struct reload_outcome){ .error = RELOAD_TOO_LATE });
}

bool loop_request_restart(void *context, const char *origin, char **error)
{
    struct service *service = context;
    if (service->stopping) {
        *error = g_strdup("the daemon is stopping");
        return false;
    }
    if (access(service->program, X_OK) < 0) {
        *error = g_strdup_printf("cannot restart as %s: %s", service->program, g_strerror(errno));
        return false;
    }
    service->end.restart = true;
    event_bus_say(service->events, EVENT_NOTICE,
                  "will restart when nothing is running, as asked by %s", origin);
    engine_stop_when_idle(service->engine);
    return true;
}

void loop_wake(struct service *service)
{
    eventfd_write(service->wake_fd, 1);
}

static int on_wake(sd_event_source *source G_GNUC_UNUSED, int fd, uint32_t events G_GNUC_UNUSED,
                   void *context)
{
    struct service *service = context;
    eventfd_t count;
    eventfd_read(fd, &count);
    control_server_set_group(service->control, service->control_group);
    return service->engine_stopped ? sd_event_exit(service->loop, 0) : 0;
}

static int on_watchdog(sd_event_source *source, uint64_t now G_GNUC_UNUSED, void *context)
{
    struct service *service = context;

    /* This takes the engine's lock, so a wedged engine stops the pings as a wedged loop does. */
    struct status_view status;
    engine_status(service->engine, &status);
    notify_alive(service->notifier);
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
    int r = sd_event_add_time(service->loop, &source, CLOCK_MONOTONIC, 0, WATCHDOG_ACCURACY,
                              on_watchdog, service);
    if (r >= 0)
        r = sd_event_source_set_enabled(source, SD_EVENT_ON);
    if (r >= 0)
        r = sd_event_source_set_floating(source, true);
    sd_event_source_unref(source);
    return r;
}

static int add_sources(struct service *service)
{
    service->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (service->wake_fd < 0)
        return -errno;
    int r = sd_event_add_io(service->loop, NULL, service->wake_fd, EPOLLIN, on_wake, service);
    for (size_t i = 0; r >= 0 && i < G_N_ELEMENTS(signals); i++)
        r = sd_event_add_signal(service->loop, NULL, signals[i].number, signals[i].handler,
                                service);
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

void loop_close(struct service *service)
{
    sd_event_unref(service->loop);
    fd_close(&service->wake_fd);
}
