/* When an attempt is to get TERM and KILL. Whoever watches the attempt keeps these: its supervisor,
 * an in-process plugin's thread, or a simulation. Times are on the boot clock, or USEC_NEVER. */
#pragma once

#include "model/result.h"
#include "schedule/usec.h"

enum stop_level { STOP_NONE, STOP_TERM, STOP_KILL };

struct deadlines {
    usec_t timeout_at;
    usec_t lease_term_at, lease_kill_at;
    usec_t kill_after;

    enum stop_level level;      /* what it should have been sent by now */
    enum run_result stopped_as; /* from STOP_TERM on: the first reason */
    usec_t kill_at;             /* in STOP_TERM */
};

static inline usec_t usec_earlier(usec_t a, usec_t b)
{
    return a < b ? a : b;
}

static inline void deadlines_stop(struct deadlines *deadlines, enum run_result reason,
                                  enum stop_level level, usec_t now)
{
    if (deadlines->level == STOP_NONE) {
        deadlines->stopped_as = reason;
        deadlines->kill_at = usec_add(now, deadlines->kill_after);
    }
    if (level > deadlines->level)
        deadlines->level = level;
}

/* When the level will next rise by itself. */
static inline usec_t deadlines_next(const struct deadlines *deadlines)
{
    if (deadlines->level == STOP_NONE)
        return usec_earlier(deadlines->timeout_at, deadlines->lease_term_at);
    return deadlines->level == STOP_TERM
               ? usec_earlier(deadlines->kill_at, deadlines->lease_kill_at)
               : USEC_NEVER;
}

static inline void deadlines_pass(struct deadlines *deadlines, usec_t now)
{
    for (usec_t next; (next = deadlines_next(deadlines)) <= now;)
        deadlines_stop(deadlines, next == deadlines->timeout_at ? RESULT_TIMEOUT : RESULT_LOST,
                       deadlines->level + 1, now);
}
