/* Assembles the daemon's parts in order, and takes them apart again. */
#include "service/service.h"

#include "base/text.h"
#include "config/paths.h"
#include "fleet/link.h"
#include "service/config_file.h"
#include "service/parts.h"
#include "service/publisher.h"
#include "service/reloader.h"
#include "service/ticker.h"
#include "store/database.h"
#include "supervise/account.h"
#include "supervise/system_runner.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>
#include <systemd/sd-id128.h>

#define LOG_FLUSH_LIMIT (5 * USEC_SEC)

/* 0 on a host that does not say. */
static uint64_t boot_identity(void)
{
    sd_id128_t id = SD_ID128_NULL;
    sd_id128_get_boot(&id);
    return id.qwords[0] ^ id.qwords[1];
}

static gid_t find_control_group(struct event_bus *events, const char *name)
{
    if (!name)
        return CONTROL_NO_GROUP;
    struct account account;
    g_autofree char *error = NULL;
    if (!account_find(&account, NULL, name, &error)) {
        event_bus_say(events, EVENT_TROUBLE, "control_group lets nobody in until a reload: %s",
                      error);
        return CONTROL_NO_GROUP;
    }
    gid_t group = account.gid;
    account_clear(&account);
    return group;
}

/* The settings that are not the engine's. */
static void apply_settings(void *context, const struct config *config)
{
    struct service *service = context;
    database_set_retention(service->database, config->history);
    fleet_link_configure(service->fleet, service->engine, &config->fleet);
    service->control_group = find_control_group(service->events, config->control_group);
    loop_wake(service);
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
    struct runner_options runner_options = {
        .socket_path = options->socket_path,
        .state_dir = options->state_dir,
        .events = service->events,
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
    return fleet_link_new(
        &(struct fleet_link_options){ ticker_clock(service->ticker), service->events,
                                      system_runner_helper_dir(service->runner), host });
}

static bool open_engine(struct service *service, struct config *config, struct saved *saved,
                        char **error)
{
    service->database = database_open(service->options->state_dir, service->events, saved, error);
    if (!service->database)
        return false;
    event_bus_add(service->events, database_history_sink, service->database);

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
        .context = service,
    };
    service->engine = engine_new(&options, config, error);
    return service->engine != NULL;
}

static bool open_helpers(struct service *service, char **error)
{
    service->publisher = publisher_new(service->engine, service->events, service->notifier, error);
    if (!service->publisher)
        return false;

    struct reloader_options options = {
        .config_path = service->options->config_path,
        .runner = service->runner,
        .engine = service->engine,
        .events = service->events,
        .notifier = service->notifier,
        .taken = apply_settings,
        .context = service,
    };
    service->reloader = reloader_new(&options, error);
    return service->reloader != NULL;
}

static bool start_engine(struct service *service, const struct config *config,
                         const struct saved *saved, char **error)
{
    g_autoptr(GArray) survivors = system_runner_survivors(service->runner);
    engine_start(service->engine, saved, survivors);
    service->engine_started = true;
    apply_settings(service, config);
    control_server_set_group(service->control, service->control_group);

    struct control_options options = {
        .loop = service->loop,
        .engine = service->engine,
        .events = service->events,
        .database = service->database,
        .fleet = service->fleet,
        .config_path = service->options->config_path,
        .reload = loop_request_reload,
        .restart = loop_request_restart,
        .context = service,
    };
    if (!control_server_start(service->control, &options, error))
        return false;

    /* Before the timers, so that it opens the log. */
    event_bus_say(service->events, EVENT_READY, "tpoold %s is ready, with %zu task%s from %s",
                  TPOOLD_VERSION, config->task_count, plural(config->task_count),
                  service->options->config_path);
    return ticker_start(service->ticker, service->engine, error);
}

/* Returns false, with an error or the end's status set, or with neither if told to stop. */
static bool start(struct service *service, char **error)
{
    if (!open_base(service, error))
        return false;

    g_autoptr(GPtrArray) diagnostics = NULL;
    struct config *config =
        config_file_load(service->options->config_path, service->runner, &diagnostics);
    config_file_report(service->events, diagnostics);
    if (!config) {
        service->end.status = EX_CONFIG;
        return false;
    }

    struct saved saved = { 0 };
    bool started = open_engine(service, config, &saved, error) && open_helpers(service, error) &&
                   !loop_stop_is_pending() && start_engine(service, config, &saved, error);
    if (service->database)
        saved_clear(&saved);
    config_unref(config);
    return started;
}

static void serve(struct service *service, char **error)
{
    malloc_trim(0);
    notify_ready(service->notifier);
    int r = sd_event_loop(service->loop);
    if (r < 0)
        *error = g_strdup_printf("the main loop failed: %s", g_strerror(-r));
}

/* Returns false if the engine is still in use by a thread. */
static bool close_engine(struct service *service)
{
    reloader_free(service->reloader);
    if (service->end.restart) {
        notify_reloading(service->notifier); /* the next program says READY */
        notify_patience(service->notifier, TEARDOWN_ALLOWANCE);
    }
    if (service->engine_started)
        ticker_stop(service->ticker);
    fleet_link_stop(service->fleet);
    if (service->database) {
        /* Clients leave first: their queries read the database. */
        g_clear_pointer(&service->control, control_server_free);
        event_bus_remove(service->events, database_history_sink, service->database);
        database_close(service->database);
    }
    publisher_free(service->publisher); /* after the state is safe: its disk may hang */
    return !service->engine || engine_free(service->engine);
}

static void close_base(struct service *service)
{
    control_server_free(service->control);
    g_clear_pointer(&service->fleet, fleet_link_free);
    g_clear_pointer(&service->ticker, ticker_free);
    g_clear_pointer(&service->runner, system_runner_free);
    loop_close(service);
    notifier_free(service->notifier);
}

static bool close_log(struct service *service)
{
    if (!service->log)
        return true;
    event_bus_remove(service->events, log_sink, service->log);
    return log_close(service->log, LOG_FLUSH_LIMIT);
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
        .options = options, .program = program, .events = event_bus_new(), .wake_fd = -1
    };
    loop_block_signals();

    g_autofree char *error = NULL;
    if (start(&service, &error))
        serve(&service, &error);
    if (error)
        fail(&service, error);

    /* An engine that cannot be stopped is left as a crash would leave it. */
    bool is_running = service.engine_started && !service.engine_stopped;
    bool is_closed = !is_running && close_engine(&service);
    if (is_closed)
        close_base(&service);
    service.end.threads_remain = !close_log(&service) || !is_closed;
    if (!service.end.threads_remain)
        event_bus_free(service.events);
    return service.end;
}
