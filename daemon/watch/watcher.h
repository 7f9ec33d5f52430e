/* Follows the folders of the tasks with `watch`. Its threads start with the first of them. */
#pragma once

#include "engine/engine.h"
#include "store/database.h"

struct watcher;

/* Call it once the engine has started. */
struct watcher *watcher_new(struct engine *engine, struct database *database,
                            struct event_bus *events);

/* For each config that the engine has taken, one call at a time. Never waits. */
void watcher_follow(struct watcher *watcher, const struct config *config);

/* Before the database is closed. It does not wait for a file system that hangs. Accepts NULL. */
void watcher_free(struct watcher *watcher);
