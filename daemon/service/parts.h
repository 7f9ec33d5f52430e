/* The daemon's parts, shared by service.c, which assembles them, and loop.c, which drives them. */
#pragma once

#include "control/server.h"
#include "service/notifier.h"
#include "service/service.h"

/* Time enough to write the state and the log once the engine has stopped. */
#define TEARDOWN_ALLOWANCE USEC_MIN

struct service {
    const struct options *options;
    const char *program;

    /* In the order that they are made. */
    struct event_bus *events;
    struct control_server *control;
    struct runner *runner;
    struct log *log;
    struct notifier *notifier;
    sd_event *loop;
    int wake_fd;
    struct database *database;
    struct ticker *ticker;
    struct fleet_link *fleet;
    struct engine *engine;
    struct publisher *publisher;
    struct reloader *reloader;

    /* Set from any thread, followed by loop_wake(). */
    atomic_bool engine_stopped;
    _Atomic(gid_t) control_group;

    /* The main thread's own */
    usec_t watchdog_interval;
    bool engine_started, stopping;
    struct service_end end;
};

/* Call before any thread starts. */
void loop_block_signals(void);
bool loop_stop_is_pending(void);

/* Sets up signals, wake-ups and the watchdog. The loop runs until the engine has stopped. */
bool loop_open(struct service *service, char **error);
void loop_close(struct service *service);
void loop_wake(struct service *service);

/* Fit control_options, with the service as their context. */
void loop_request_reload(void *context, bool dry_run, reload_done *done, void *request);
bool loop_request_restart(void *context, const char *origin, char **error);
