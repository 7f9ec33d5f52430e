/* The control socket's server side. docs/protocol.md describes what travels over it.
 * Call everything here on the event loop's thread. Errors are messages, freed with g_free(). */
#pragma once

#include "engine/engine.h"

#include <sys/types.h>
#include <systemd/sd-event.h>

#define CONTROL_NO_GROUP ((gid_t)-1)

struct control_server;
struct database;
struct fleet_link;
struct outputs;
struct pool_cgroups;

/* The arrays may be NULL, and stay the caller's. */
struct reload_outcome {
    const char *error;            /* NULL if the config was taken (or, in a dry run, would be) */
    const GPtrArray *diagnostics; /* struct diagnostic */
    const GPtrArray *changes;     /* lines, from engine_reload() */
};

typedef void reload_done(void *request, const struct reload_outcome *outcome);

struct control_options {
    sd_event *loop;
    struct engine *engine;
    struct event_bus *events;
    struct database *database;
    struct fleet_link *fleet;
    struct outputs *outputs;
    struct pool_cgroups *cgroups; /* may be NULL */
    const char *config_path;      /* absolute */

    /* Must call done exactly once, from any thread, and before control_server_free(). */
    void (*reload)(void *context, bool dry_run, reload_done *done, void *request);
    /* Begins a restart, or says why not. origin says who asks. */
    bool (*restart)(void *context, const char *origin, char **error);
    /* Takes in the crontabs that have changed, and calls done as reload does. */
    void (*follow_crontabs)(void *context, reload_done *done, void *request);
    /* Whether the daemon runs the host's crontabs. Called from any thread. */
    bool (*is_cron)(void *context);
    void *context;
};

/* Makes the socket's folder and listens; clients wait until control_server_start(). Refuses a
 * socket that another daemon holds, and replaces one that a dead daemon left. */
struct control_server *control_server_new(const char *socket_path, char **error);

/* Begins to answer. Call it after engine_start(). */
bool control_server_start(struct control_server *server, const struct control_options *options,
                          char **error);

/* The group whose members may read, and whether other users may ask about their own tasks. Look the
 * name up off the loop: a directory service can be slow. */
void control_server_admit(struct control_server *server, gid_t group, bool admits_users);

/* Sends the answers that are ready, hangs up and removes the socket. Call it when the engine has
 * stopped, and before the engine, the database or the bus is freed. Accepts NULL. */
void control_server_free(struct control_server *server);
