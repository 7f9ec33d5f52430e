/* The table of deadlines that the daemon shares with tpoold-guard, a process that kills overdue
 * runs whatever state the daemon is in.
 *
 * A lease's deadline is LEASE_FREE, a time, or LEASE_EXPIRED. The daemon moves it from free to a
 * time, on to later times, and back to free. Only the guard expires it, by compare-and-swap.
 *
 * A run's process is named in the lease and then reads the deadline; the guard expires the deadline
 * and then reads the name. All is sequentially consistent, so either the process gives up or the
 * guard finds it. Whoever frees an expired lease kills the tree too, and reuses nothing of it. */
#pragma once

#include "base/clock.h"
#include "supervise/exec.h"

#include <stdatomic.h>

enum { LEASE_FREE = 0, LEASE_EXPIRED = -1, LEASE_COUNT = 65536 };

/* The guard's descriptors, beside FD_CHANNEL: a byte there announces a new lease, and its end
 * means that the daemon is gone. */
enum { FD_LEASES = FD_PLUGIN, FD_CGROUPS };

struct lease {
    _Atomic(usec_t) deadline;
    atomic_int leader;  /* 0: not started yet */
    atomic_uint cgroup; /* 0: none */
};

struct lease_table {
    atomic_uint used; /* the leases from here on were never handed out */
    struct lease leases[LEASE_COUNT];
};

/* Names the tree. Returns false if it is too late to begin. */
static inline bool lease_sign(struct lease *lease, int leader, unsigned cgroup)
{
    lease->cgroup = cgroup;
    lease->leader = leader;
    usec_t now = boot_time();
    return now < lease->deadline;
}
