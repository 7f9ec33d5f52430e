/* A cgroup of version 2, by the descriptor of its folder. This needs only libc. */
#pragma once

#include "config/run_limits.h"

#include <stddef.h>
#include <sys/types.h>

/* Both return false, with errno set, on failure. */
bool cgroup_write(int folder, const char *file, const char *text);
bool cgroup_read(int folder, const char *file, char *text, size_t size);

/* The sum of the numbers that follow `key`, such as "oom " or "rbytes=", at the start of a word.
 * With "" it is the file's one number. It is 0 if the kernel has no such file. */
uint64_t cgroup_count(int folder, const char *file, const char *key);

/* Sets the limits of the chosen controllers; 0 lifts one. Sets errno on failure. */
bool cgroup_set_limits(int folder, const struct tree_limits *limits, unsigned controllers);

/* The cgroup of one attempt, below its pool's. Its supervisor makes it, and stays outside, so that
 * no limit of the run's can reach the supervisor. */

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
