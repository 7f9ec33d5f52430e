/* Starts a process without copying the daemon's memory, as posix_spawn() does, but with the umask,
 * limits, cgroup and pidfd that it has no options for. */
#pragma once

#include "config/model.h"
#include "supervise/exec.h"

#include <stdatomic.h>
#include <sys/resource.h>

struct spawn_plan {
    struct exec_plan exec;
    int fds[CHILD_FD_COUNT]; /* what becomes each of the child's; -1 for nothing */
    const char *ids;         /* if set, the launcher changes to these */
    int cgroup_fd;           /* -1: the daemon's cgroup */
    unsigned cgroup_number;
    struct lease *lease; /* if set, the child signs it or gives up */
    unsigned umask;
    bool has_nice;
    int nice;
    struct task_limits limits;
    struct rlimit open_files;   /* unless limits says otherwise */
    struct ledger_entry *entry; /* if set, the child signs it first of all */
    const struct ledger *ledger;
    _Atomic pid_t *starting; /* if set, holds the child's id for as long as the caller waits */
};

/* Returns when the child has executed its program or the launcher. On failure no child is left. */
struct start_failure spawn(const struct spawn_plan *plan, pid_t *pid, int *pidfd);
