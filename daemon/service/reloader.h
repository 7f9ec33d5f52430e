/* Reloads the config on a thread of its own, one reload at a time. Every request is answered by a
 * reading of the files that began after it; requests that waited together share one. */
#pragma once

#include "control/server.h"
#include "crontab/set.h"
#include "service/notifier.h"
#include "service/options.h"

#define RELOAD_TOO_LATE "the daemon is stopping"

struct reloader;

struct reloader_options {
    const struct options *command_line;
    struct crontab_set *crontabs; /* the reloader's thread alone uses it, once asked for anything */
    struct runner *runner;
    struct engine *engine;
    struct event_bus *events;
    struct notifier *notifier;

    /* Called on the reloader's thread when the engine has taken a config, before the answers. */
    void (*taken)(void *context, const struct config *config);
    void *context;
};

struct reloader *reloader_new(const struct reloader_options *options, char **error);

/* Never waits. done may be NULL; else it is called once, from another thread or from the free. */
void reloader_request(struct reloader *reloader, bool dry_run, reload_done *done, void *request);

/* The same for taking in the crontabs that have changed. */
void reloader_follow(struct reloader *reloader, reload_done *done, void *request);

/* Loads the running config again, for the time zones' new rules. Its files are not read. */
void reloader_follow_zones(struct reloader *reloader);

/* Waits for a reload under way, and refuses those not begun. Accepts NULL. */
void reloader_free(struct reloader *reloader);
