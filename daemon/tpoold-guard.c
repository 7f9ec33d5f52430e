/* Kills runs whose lease has expired, and all leased runs if the daemon dies. It has a session of
 * its own, so it works on while the daemon is stopped. See runner/lease.h. */
#include "base/clock.h"
#include "base/fd.h"
#include "supervise/lease.h"
#include "supervise/tree.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>

enum { KILL_ROUNDS = 5 };

struct victim {
    pid_t leader;
    unsigned cgroup;
};

/* Returns the lease's deadline, or USEC_NEVER if it has none any more. */
static usec_t expire(struct lease *lease, usec_t now, GArray *victims)
{
    usec_t deadline = lease->deadline;
    do {
        if (deadline == LEASE_FREE || deadline == LEASE_EXPIRED)
            return USEC_NEVER;
        if (deadline > now)
            return deadline;
    } while (!atomic_compare_exchange_strong(&lease->deadline, &deadline, LEASE_EXPIRED));

    /* If it is no longer expired, the name may be another run's already. */
    struct victim victim;
    victim.leader = lease->leader;
    victim.cgroup = lease->cgroup;
    if (victim.leader > 0 && lease->deadline == LEASE_EXPIRED)
        g_array_append_val(victims, victim);
    return USEC_NEVER;
}

static void finish_off(const struct victim *victim)
{
    struct tree tree = { victim->leader, cgroup_open(FD_CGROUPS, victim->cgroup) };
    for (int round = 0; round < KILL_ROUNDS; round++) {
        tree_kill(&tree);
        int member = tree_open_member(&tree);
        if (member == TREE_GONE)
            break;
        fd_close(&member);
    }
    cgroup_close(tree.cgroup);
}

/* Returns the next deadline. */
static usec_t enforce(struct lease_table *table, usec_t now)
{
    g_autoptr(GArray) victims = g_array_new(false, false, sizeof(struct victim));
    usec_t next = USEC_NEVER;
    for (unsigned place = 0; place < table->used; place++) {
        usec_t deadline = expire(&table->leases[place], now, victims);
        next = MIN(next, deadline);
    }

    /* Leases often expire together, so the quick part comes first for all of them. */
    for (guint i = 0; i < victims->len; i++)
        kill(-g_array_index(victims, struct victim, i).leader, SIGKILL);
    for (guint i = 0; i < victims->len; i++)
        finish_off(&g_array_index(victims, struct victim, i));
    return next;
}

/* Returns false when the daemon is gone. */
static bool sleep_until(int timer_fd, usec_t deadline)
{
    struct itimerspec when = { 0 };
    if (deadline != USEC_NEVER)
        when.it_value = timespec_of(deadline);
    timerfd_settime(timer_fd, TFD_TIMER_ABSTIME, &when, NULL);

    struct pollfd polled[] = { { .fd = FD_CHANNEL, .events = POLLIN },
                               { .fd = timer_fd, .events = POLLIN } };
    char announcements[512];
    return poll(polled, G_N_ELEMENTS(polled), -1) < 0 || !polled[0].revents ||
           read(FD_CHANNEL, announcements, sizeof announcements) > 0;
}

int main(void)
{
    struct lease_table *table =
        mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE, MAP_SHARED, FD_LEASES, 0);
    if (getsid(0) != getpid() || table == MAP_FAILED) {
        fputs("tpoold-guard is a part of tpoold, which starts it when needed\n", stderr);
        return 2;
    }
    prctl(PR_SET_NAME, "tpoold-guard");
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);

    int timer_fd = timerfd_create(CLOCK_BOOTTIME, 0);
    while (timer_fd >= 0 && sleep_until(timer_fd, enforce(table, boot_time())))
        continue;
    enforce(table, USEC_NEVER);
    return 0;
}
