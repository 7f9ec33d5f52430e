/* The daemon's part of the cgroup tree. Only what has a limit gets a cgroup:
 *
 *     ROOT/supervisors            they, and the runs that have no limit
 *     ROOT/pool-NAME              the pool's budget, if it has one
 *     ROOT/pool-NAME/run-...      see run_cgroup.h
 *
 * A sandbox cannot join those. So a pool that has both a budget and sandboxes is a slice of
 * systemd's, which holds the sandboxes and a scope in the place of ROOT/pool-NAME.
 *
 * The calls are safe from any thread. Those that only look accept NULL, as a host with no root. */
#pragma once

#include "model/event.h"

struct pool_cgroups;

struct pool_slice {
    char *name;
    char *scope_folder;
};

void pool_slice_free(void *slice);

struct pool_cgroups *pool_cgroups_new(struct event_bus *events);
void pool_cgroups_free(struct pool_cgroups *cgroups);

/* The folder of a delegated cgroup, or NULL for none. It may be a new one of the same name. */
void pool_cgroups_set_root(struct pool_cgroups *cgroups, const char *root);

/* Sets each budget in place, and removes the cgroups that nothing needs. It takes `slices`, which
 * maps the names of pools to their struct pool_slice. */
void pool_cgroups_apply(struct pool_cgroups *cgroups, const struct config *config,
                        GHashTable *slices);

/* The name of the pool's slice, as a new string; or NULL. */
char *pool_cgroups_slice(struct pool_cgroups *cgroups, const char *pool);

/* The controllers that the root has. */
unsigned pool_cgroups_controllers(struct pool_cgroups *cgroups);

/* Those that a daemon of this user would have if systemd started it. */
unsigned controllers_on_offer(void);

/* Those that the config's limits need and the root lacks. */
unsigned pool_cgroups_lacking(struct pool_cgroups *cgroups);

/* Returns the pool's folder, which is made if need be; or NULL, with errno set. */
char *pool_cgroups_folder(struct pool_cgroups *cgroups, const struct pool_conf *conf);

/* Fills in the budget and its use for each struct pool_view, and returns the array. */
GArray *pool_cgroups_measure(struct pool_cgroups *cgroups, GArray *views);
