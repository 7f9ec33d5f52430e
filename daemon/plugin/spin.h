/* Waking an idle CPU takes longer than a quick plugin run. So while messages follow each other
 * closely, a worker and its host each stay awake for a moment before they block. */
#pragma once

#include "base/fd.h"
#include "schedule/usec.h"

#include <glib.h>
#include <sched.h>

enum { SPIN_USEC = 50, SPIN_MAX_GAP_USEC = 200 };

/* *latest is the caller's memory of when it last came here. */
static inline void spin_until_readable(int fd, usec_t *latest)
{
    usec_t now = g_get_monotonic_time();
    bool is_busy = now - *latest < SPIN_MAX_GAP_USEC;
    *latest = now;
    while (is_busy && sched_yield() == 0 && !fd_wait_readable(fd, 0) &&
           g_get_monotonic_time() - now < SPIN_USEC)
        continue;
}
