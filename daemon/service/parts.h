/* The daemon's parts, shared by service.c, which assembles them, and by the threads that drive
 * them: the main loop, the reloader and the publisher. */
#pragma once

#include "control/server.h"
#include "service/notifier.h"
#include "service/service.h"

#include <pthread.h>

/* Time enough to write the state and the log once the engine has stopped. */
#define TEARDOWN_ALLOWANCE USEC_MIN

/* How far the daemon is on its way out. */
enum phase {
    PHASE_SERVING,
    PHASE_AWAITING_PLUGINS, /* asked to restart, and an in-process plugin is running */
    PHASE_RECHECKING,       /* those have ended, and the config is being checked again */
    PHASE_LEAVING,          /* the runs go on, for the next daemon */
    PHASE_STOPPING,
};

enum recheck { RECHECK_NONE, RECHECK_PASSED, RECHECK_FAILED };

struct service {
    const struct options *options;
    const char *program;

    /* In the order that they are made. */
    struct event_bus *events;
    struct control_server *control;
    struct outputs *outputs;
    struct runs_scope *scope;
    struct pool_cgroups *cgroups;
    struct runner *runner;
    struct log *log;
    struct notifier *notifier;
    sd_event *loop;
    int wake_fd;
    pthread_mutex_t troubles_lock;
    GQueue troubles; /* struct event, on their way to become alerts */
    struct crontab_set *crontabs;
    struct database *database;
    struct ticker *ticker;
    struct fleet_link *fleet;
    struct engine *engine;
    struct publisher *publisher;
    struct reloader *reloader;
    struct sweep *sweep;
    struct watcher *watcher;

    /* Set from any thread, followed by loop_wake(). */
    atomic_bool engine_stopped, plugins_ended;
    _Atomic(enum recheck) recheck;
    _Atomic(gid_t) control_group;
    atomic_bool admits_users;
    _Atomic uint64_t runs_ended; /* since the last look at memory */
    atomic_int crontabs_fd; /* readable when a crontab may have changed; -1 until there are any */

    /* The main thread's own */
    usec_t watchdog_interval;
    sd_event_source *zones_timer; /* NULL until a time zone has changed */
    sd_event_source *trim_timer;  /* NULL unless a look at memory is due */
    uint64_t peak_runs;           /* since memory was last given back */
    bool had_many_runs;
    bool engine_started;
    bool follows_crontabs;
    enum phase phase;
    struct service_end end;
};

/* Call before any thread starts. */
void loop_block_signals(void);
bool loop_stop_is_pending(void);

/* Sets up signals, wake-ups and the watchdog. The loop runs until the engine has stopped. */
bool loop_open(struct service *service, char **error);
void loop_watch_state(struct service *service); /* once the database is open */
void loop_close(struct service *service);
void loop_wake(struct service *service);

/* Fit control_options, with the service as their context. */
void loop_request_reload(void *context, bool dry_run, reload_done *done, void *request);
bool loop_request_restart(void *context, const char *origin, char **error);
void loop_follow_crontabs(void *context, reload_done *done, void *request);

/* The reloader reads the config on a thread of its own, one reload at a time. Every request is
 * answered by a reading of the files that began after it; requests that waited together share one.
 * Once asked for anything, it alone uses the set of crontabs. */

#define RELOAD_TOO_LATE "the daemon is stopping"

enum reload_kind {
    RELOAD_FILES,
    RELOAD_DRY_RUN,
    RELOAD_CRONTABS, /* those that have changed */
    RELOAD_ZONES,    /* the running config again, for the time zones' new rules */
    RELOAD_KIND_COUNT,
};

/* `taken` is called on its thread when the engine has taken a config, before the answers. */
typedef void config_taken(struct service *service, const struct config *config);
struct reloader *reloader_new(struct service *service, config_taken *taken, char **error);

/* Never waits. done may be NULL; else it is called once, from another thread or from the free. */
void reloader_request(struct reloader *reloader, enum reload_kind kind, reload_done *done,
                      void *request);

/* Waits for a reload under way, and refuses those not begun. Accepts NULL. */
void reloader_free(struct reloader *reloader);

/* The publisher keeps systemd's status line and metrics_file up to date, from a thread of its own.
 * Events wake it, so an idle daemon leaves it asleep. */

struct publisher *publisher_new(const struct service *service, char **error);

/* For a restart: gives a write that is under way a moment to end. Frees nothing. */
void publisher_leave(struct publisher *publisher);

/* Publishes one last time. Accepts NULL. */
void publisher_free(struct publisher *publisher);

/* Something has changed that no event tells of. It never waits. */
void publisher_poke(struct publisher *publisher);
