/* Waking an idle CPU takes longer than a quick plugin run. So while messages follow each other
 * closely, whoever waits for the next stays awake for a moment before it blocks. */
#pragma once

#include "base/clock.h"

#include <poll.h>
#include <sched.h>
#include <stdbool.h>

enum { SPIN_USEC = 50, SPIN_MAX_GAP_USEC = 200 };

/* Returns what poll() last did, or 0. *latest is the caller's memory of when it last came here. */
static inline int spin_poll(struct pollfd *polled, nfds_t count, usec_t *latest)
{
    usec_t now = boot_time();
    bool is_busy = now - *latest < SPIN_MAX_GAP_USEC;
    *latest = now;
    int ready = 0;
    while (is_busy && sched_yield() == 0 && (ready = poll(polled, count, 0)) == 0 &&
           boot_time() - now < SPIN_USEC)
        continue;
    return ready;
}
