/* Keeps systemd's status line and metrics_file up to date, from a thread of its own. Events wake
 * it, so an idle daemon leaves it asleep. */
#pragma once

#include "cgroup/pool_cgroups.h"
#include "engine/engine.h"
#include "service/notifier.h"

struct publisher;

struct publisher *publisher_new(struct engine *engine, struct pool_cgroups *cgroups,
                                struct event_bus *events, struct notifier *notifier, char **error);

/* For a restart: gives a write that is under way a moment to end. Frees nothing. */
void publisher_leave(struct publisher *publisher);

/* Publishes one last time. Accepts NULL. */
void publisher_free(struct publisher *publisher);

/* Something has changed that no event tells of. It never waits. */
void publisher_poke(struct publisher *publisher);
