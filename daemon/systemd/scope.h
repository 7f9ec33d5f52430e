/* systemd kills all that is in a service's cgroup when the service ends. So the runs of
 * NAME.service live in a unit of their own, NAME-runs.scope, which lasts as long as it has a
 * process.
 *
 * The calls are safe from any thread, wait for systemd, and tell their troubles on the bus. */
#pragma once

#include "cgroup/pool_cgroups.h"

#include <sys/types.h>

struct runs_scope;

/* NULL unless systemd started this process. The calls below accept NULL. */
struct runs_scope *runs_scope_new(const char *socket_path, struct event_bus *events);
void runs_scope_free(struct runs_scope *scope);

/* Moves a process into the scope, which is made if need be, and gives that the service's limits.
 * Returns the folder of the scope's cgroup if runs can have cgroups below it, or else NULL. */
char *runs_scope_place(struct runs_scope *scope, pid_t pid);

/* For when the service's limits may have changed. */
void runs_scope_copy_limits(struct runs_scope *scope);

/* Gives a slice to each pool that has both a budget and sandboxes, for pool_cgroups_apply(). One
 * thread at a time may call it. */
GHashTable *runs_scope_make_slices(struct runs_scope *scope, const struct config *config);

/* After a SIGTERM: whether systemd is restarting the service, and will leave the runs alone. */
bool runs_scope_outlives_signal(struct runs_scope *scope);
