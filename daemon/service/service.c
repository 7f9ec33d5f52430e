/* Assembles the daemon's parts in order, and takes them apart again. */
#include "service/service.h"

#include "base/text.h"
#include "config/paths.h"
#include "control/own_tasks.h"
#include "fleet/link.h"
#include "output/outputs.h"
#include "service/config_file.h"
#include "service/parts.h"
#include "service/ticker.h"
#include "store/database.h"
#include "store/sweep.h"
#include "supervise/account.h"
#include "supervise/init.h"
#include "supervise/system_runner.h"
#include "systemd/scope.h"
#include "watch/watcher.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>
#include <systemd/sd-id128.h>
#include <unistd.h>

/* How long a stalled log may hold up the exit. Nothing is scheduled meanwhile. */
#define LOG_LIMIT_AT_STOP (5 * USEC_SEC)
#define LOG_LIMIT_AT_RESTART (100 * USEC_MS)

/* 0 on a host that does not say. */
static uint64_t boot_identity(void)
{
    sd_id128_t id = SD_ID128_NULL;
    sd_id128_get_boot(&id);
    return id.qwords[0] ^ id.qwords[1] ^ container_start();
}

static gid_t find_control_group(struct event_bus *events, const char *name)
{
    gid_t group = CONTROL_NO_GROUP;
    g_autofree char *error = NULL;
    if (name && !account_find_gid(name, &group, &error))
        event_bus_trouble(events, "control_group",
                          "control_group lets nobody in until a reload: %s", error);
    return group;
}

/* The settings that are not the engine's. */
static void apply_settings(struct service *service, const struct config *config)
{
    database_set_retention(service->database, config->history, config->history_size);
    bool has_cgroups = pool_cgroups_controllers(service->cgroups);
    pool_cgroups_apply(service->cgroups, config,
                       runs_scope_make_slices(has_cgroups ? service->scope : NULL, config));
    fleet_link_configure(service->fleet, service->engine, config);
    service->control_group = find_control_group(service->events, config->control_group);
    service->admits_users = config_has_users(config);
    service->crontabs_fd = crontab_set_fd(service->crontabs);
    if (!config->control_group || service->control_group != CONTROL_NO_GROUP)
        engine_alert(service->engine, "@control_group", ALERT_TROUBLE, NULL);
    if (!config->fleet.name)
        engine_end_alert(service->engine, "@fleet", "there is no fleet now");
    loop_wake(service);
}

static void on_reloaded(struct service *service, const struct config *config)
{
    apply_settings(service, config);
    runs_scope_copy_limits(service->scope);
    watcher_follow(service->watcher, config);
}

static void place_supervisors(void *context, pid_t pid)
{
    struct service *service = context;
    g_autofree char *folder = runs_scope_place(service->scope, pid);
    pool_cgroups_set_root(service->cgroups, folder);
}

static void on_plugins_ended(void *context)
{
    struct service *service = context;
    service->plugins_ended = true;
    loop_wake(service);
}

static void on_alerts_changed(void *context)
{
    struct service *service = context;
    publisher_poke(service->publisher);
}

static void on_engine_stopped(void *context)
{
    struct service *service = context;
    service->engine_stopped = true;
    loop_wake(service);
}

/* The socket comes first, so that a second daemon disturbs nothing, and the runner before the
 * log's thread. Their errors wait for the log. */
static bool open_base(struct service *service, char **error)
{
    const struct options *options = service->options;
    service->outputs = outputs_new(options->state_dir, service->events);
    service->scope = runs_scope_new(options->socket_path, service->events);
    service->cgroups = pool_cgroups_new(service->events);
    struct runner_options runner_options = {
        .socket_path = options->socket_path,
        .events = service->events,
        .outputs = service->outputs,
        .cgroups = service->cgroups,
        .place = place_supervisors,
        .context = service,
    };
    service->control = control_server_new(options->socket_path, error);
    if (service->control)
        service->runner = system_runner_new(&runner_options, error);

    g_autofree char *log_error = NULL;
    service->log = log_open(options->log_format, &log_error);
    if (service->log)
        event_bus_add(service->events, log_sink, service->log);
    else if (!*error)
        *error = g_steal_pointer(&log_error);
    if (*error)
        return false;

    service->notifier = notifier_new(error);
    return !*error && loop_open(service, error);
}

static struct fleet_link *new_fleet_link(const struct service *service)
{
    /* The socket tells apart the daemons of one machine. */
    const char *socket = service->options->socket_path;
    g_autofree char *host = g_str_equal(socket, SYSTEM_SOCKET_PATH)
                                ? g_strdup(g_get_host_name())
                                : g_strconcat(g_get_host_name(), ":", socket, NULL);
    return fleet_link_new(&(struct fleet_link_options){
        .clock = ticker_clock(service->ticker),
        .events = service->events,
        .outputs = service->outputs,
        .module_dir = system_runner_helper_dir(service->runner),
        .host = host,
        .state_dir = service->options->state_dir,
        .socket_path = socket,
        .boot = boot_identity(),
    });
}

/* What earlier daemons have left. */
struct inheritance {
    struct saved saved;
    GArray *attempts; /* struct found_attempt */
};

static bool open_engine(struct service *service, struct config *config, struct inheritance *left,
                        char **error)
{
    service->database = database_open(service->options->state_dir, service->events,
                                      service->outputs, &left->saved, error);
    if (!service->database)
        return false;
    event_bus_add(service->events, database_history_sink, service->database);
    loop_watch_state(service);

    service->ticker = ticker_new(error);
    if (!service->ticker)
        return false;

    service->fleet = new_fleet_link(service);

    struct engine_options options = {
        .fleet = fleet_link_interface(service->fleet),
        .clock = ticker_clock(service->ticker),
        .runner = service->runner,
        .store = database_store(service->database),
        .events = service->events,
        .boot = boot_identity(),
        .stopped = on_engine_stopped,
        .plugins_ended = on_plugins_ended,
        .alerts_changed = on_alerts_changed,
        .context = service,
    };
    const struct saved_marks *marks = &left->saved.marks;
    left->attempts =
        system_runner_open(service->runner, marks->records, marks->last_end, &options.records);
    service->engine = engine_new(&options, config, error);
    return service->engine != NULL;
}

static bool open_helpers(struct service *service, char **error)
{
    service->publisher = publisher_new(service, error);
    if (service->publisher)
        service->reloader = reloader_new(service, on_reloaded, error);
    return service->reloader != NULL;
}

static char *backlog_path(const struct service *service)
{
    return g_strconcat(service->options->socket_path, ".unlogged", NULL);
}

/* A restart does not wait for a stalled log, so the next daemon says what that has cost. */
static void note_backlog(const struct service *service)
{
    size_t count = log_backlog(service->log);
    g_autofree char *path = backlog_path(service);
    g_autofree char *text = g_strdup_printf("%zu", count);
    if (count)
        g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL);
}

static void tell_backlog(const struct service *service)
{
    g_autofree char *path = backlog_path(service);
    g_autofree char *text = NULL;
    if (g_file_get_contents(path, &text, NULL, NULL) && unlink(path) == 0)
        event_bus_say(service->events, EVENT_NOTICE,
                      "the log was stalled at the restart, and lacks at least %" G_GUINT64_FORMAT
                      " entries; `tpoolctl history` has the runs",
                      g_ascii_strtoull(text, NULL, 10));
}

static bool is_cron(void *context)
{
    const struct service *service = context;
    return crontab_set_is_cron(service->crontabs);
}

static bool start_engine(struct service *service, const struct config *config,
                         struct inheritance *left, char **error)
{
    if (engine_needs_commands(&left->saved, left->attempts) &&
        !database_load_commands(service->database, &left->saved, error))
        return false;
    engine_start(service->engine, &left->saved, left->attempts);
    service->engine_started = true;
    service->sweep = sweep_start(service->database, service->outputs);
    apply_settings(service, config);
    control_server_admit(service->control, service->control_group, service->admits_users);

    struct control_options options = {
        .loop = service->loop,
        .engine = service->engine,
        .events = service->events,
        .database = service->database,
        .fleet = service->fleet,
        .outputs = service->outputs,
        .cgroups = service->cgroups,
        .config_path = options_main_file(service->options),
        .reload = loop_request_reload,
        .restart = loop_request_restart,
        .follow_crontabs = loop_follow_crontabs,
        .is_cron = is_cron,
        .context = service,
    };
    if (!control_server_start(service->control, &options, error))
        return false;

    /* Before the runner and the timers, so that it opens the log. */
    event_bus_say(service->events, EVENT_READY, "tpoold %s is ready, with %zu task%s from %s",
                  TPOOLD_VERSION, config_written_tasks(config),
                  plural(config_written_tasks(config)), options_main_file(service->options));
    tell_backlog(service);
    crontabs_settle(service->crontabs, service->engine);
    service->watcher = watcher_new(service->engine, service->database, service->events);
    watcher_follow(service->watcher, config);
    if (!system_runner_serve(service->runner, error) ||
        !ticker_start(service->ticker, service->engine, error) ||
        !database_load_commands(service->database, &left->saved, error))
        return false;
    engine_add_commands(service->engine, &left->saved);
    return true;
}

/* Only a started engine can end what an earlier daemon left running. */
static bool stops_before_start(const struct inheritance *left)
{
    return loop_stop_is_pending() && !left->attempts->len && !left->saved.marks.restarted_at;
}

/* Returns false, with an error or the end's status set, or with neither if told to stop. */
static bool start(struct service *service, char **error)
{
    if (!open_base(service, error))
        return false;

    g_autoptr(GPtrArray) diagnostics = NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    struct config *config = config_file_load(service->options, service->runner, text, &diagnostics);
    config_file_report(service->events, diagnostics);
    bool is_accepted = config != NULL;
    if (!is_accepted)
        config = accepted_config_load(service->options, service->runner, service->events);
    const char *lone_file = service->options->crontab_path;
    if (lone_file && access(lone_file, R_OK) < 0) {
        event_bus_say(service->events, EVENT_CONFIG_ERROR, "%s: cannot be read: %s", lone_file,
                      g_strerror(errno));
        config_unref(g_steal_pointer(&config));
    }
    service->crontabs = crontab_set_new(&(struct crontab_set_options){
        .lone_file = lone_file, .state_dir = service->options->state_dir, .is_live = true });
    config = crontabs_load(service->crontabs, config, service->events, NULL);
    if (!config) {
        service->end.status = EX_CONFIG;
        return false;
    }

    struct inheritance left = { 0 };
    bool started = open_engine(service, config, &left, error) && open_helpers(service, error) &&
                   !stops_before_start(&left) && start_engine(service, config, &left, error);
    if (started && is_accepted)
        accepted_config_keep(service->options, text, service->events);
    if (started)
        config_file_alert(service->engine, diagnostics, NULL);
    if (service->database)
        saved_clear(&left.saved);
    g_clear_pointer(&left.attempts, g_array_unref);
    config_unref(config);
    return started;
}

static void serve(struct service *service, char **error)
{
    malloc_trim(0);
    notify(service->notifier, "READY=1");
    int r = sd_event_loop(service->loop);
    if (r < 0)
        *error = g_strdup_printf("the main loop failed: %s", g_strerror(-r));
}

/* Ends all that calls the engine, and writes the state. Returns false if the runner is still in use
 * by a thread. */
static bool disconnect_engine(struct service *service)
{
    reloader_free(service->reloader);
    watcher_free(service->watcher);
    if (service->end.restart) {
        notify_reloading(service->notifier); /* the next program says READY */
        notify_patience(service->notifier, TEARDOWN_ALLOWANCE);
    }
    if (service->engine_started)
        ticker_stop(service->ticker);
    fleet_link_stop(service->fleet, service->phase == PHASE_LEAVING);

    bool ends_runs = service->phase == PHASE_STOPPING;
    bool is_unused =
        !service->runner || (ends_runs ? system_runner_end : system_runner_leave)(service->runner);

    /* Clients leave first: their queries read the database. */
    g_clear_pointer(&service->control, control_server_free);
    sweep_free(service->sweep);
    if (service->database) {
        event_bus_remove(service->events, database_history_sink, service->database);
        database_close(service->database);
    }
    return is_unused;
}

static bool close_log(struct service *service, usec_t limit)
{
    if (!service->log)
        return true;
    event_bus_remove(service->events, log_sink, service->log);
    return log_close(service->log, limit);
}

/* Frees nothing, since that takes time in proportion to the tasks and runs. */
static void leave(struct service *service)
{
    disconnect_engine(service);
    publisher_leave(service->publisher);
    log_leave_output(service->log);
    if (!close_log(service, LOG_LIMIT_AT_RESTART))
        note_backlog(service);
}

/* Returns false if a thread remains, and with it all that the thread may use. */
static bool take_apart(struct service *service)
{
    bool is_unused = disconnect_engine(service);
    publisher_free(service->publisher); /* after the state is safe: its disk may hang */
    if (is_unused)
        g_clear_pointer(&service->engine, engine_free);
    if (!close_log(service, LOG_LIMIT_AT_STOP) || !is_unused)
        return false;

    g_clear_pointer(&service->fleet, fleet_link_free);
    g_clear_pointer(&service->ticker, ticker_free);
    crontab_set_free(service->crontabs); /* its config has plugins, which need the runner */
    g_clear_pointer(&service->runner, system_runner_free);
    g_clear_pointer(&service->scope, runs_scope_free);
    g_clear_pointer(&service->cgroups, pool_cgroups_free);
    g_clear_pointer(&service->outputs, outputs_free);
    loop_close(service);
    notifier_free(service->notifier);
    event_bus_free(service->events);
    return true;
}

static void fail(struct service *service, const char *error)
{
    if (service->log)
        event_bus_say(service->events, EVENT_TROUBLE, "%s", error);
    else
        fprintf(stderr, "tpoold: %s\n", error);
    service->end = (struct service_end){ .status = EXIT_FAILURE };
}

struct service_end service_run(const struct options *options, const char *program)
{
    /* Static, since threads that remain go on using it. */
    static struct service service;
    service = (struct service){
        .options = options,
        .program = program,
        .events = event_bus_new(),
        .wake_fd = -1,
        .troubles_lock = PTHREAD_MUTEX_INITIALIZER,
        .crontabs_fd = -1,
    };
    loop_block_signals();

    g_autofree char *error = NULL;
    if (start(&service, &error))
        serve(&service, &error);
    if (error)
        fail(&service, error);

    service.end.threads_remain = true;
    if (service.engine_started && !service.engine_stopped)
        close_log(&service, LOG_LIMIT_AT_STOP); /* the rest is left as a crash would leave it */
    else if (service.phase == PHASE_LEAVING)
        leave(&service);
    else
        service.end.threads_remain = !take_apart(&service);
    return service.end;
}
