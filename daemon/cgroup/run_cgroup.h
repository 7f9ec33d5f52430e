/* The cgroup of one attempt, below its pool's. Its supervisor makes it, and stays outside, so that
 * no limit of the run's can reach the supervisor. This needs only libc. */
#pragma once

#include "config/run_limits.h"

#include <sys/types.h>

#define POOL_PREFIX "pool-"

struct run_cgroup {
    int pool, budget, own; /* their folders; -1 while there is none */
    char name[64];
    struct tree_limits limits;
    uint64_t pool_ooms, pool_refused_forks; /* as at the start */
};

#define RUN_CGROUP_NONE ((struct run_cgroup){ .pool = -1, .budget = -1, .own = -1 })

/* Makes it, with its limits. Sets errno on failure. Remove it whatever this returns. */
bool run_cgroup_make(struct run_cgroup *cgroup, const char *pool_folder, uint64_t run,
                     unsigned attempt, const struct tree_limits *limits);

/* Opens the cgroup that has a pool's budget: its folder or, if that is a scope, the slice above. */
int budget_cgroup_open(const char *pool_folder);

/* Opens the one that a supervisor has made. Returns its folder, or -1. */
int run_cgroup_open(const char *pool_folder, uint64_t run, unsigned attempt, pid_t supervisor);

/* A pool's limit on processes is blamed only for a run that has failed, since newer kernels do not
 * say whose fork they refused. */
struct run_usage run_cgroup_usage(const struct run_cgroup *cgroup, bool has_failed);

/* Call it when the run's processes have gone. Harmless without a cgroup. */
void run_cgroup_remove(struct run_cgroup *cgroup);

/* The supervisor that made the cgroup of this name, or 0 if it is no run's. */
pid_t run_cgroup_maker(const char *name);
