/* A group of tasks.
 *
 * Its word counts the unfinished tasks, and is never too low. A thread that runs the group's tasks
 * one after another keeps what it owes the count as credit, and pays for new tasks out of that, so
 * that threads do not fight over the word. It settles up before it does anything else. Whoever
 * takes the count to zero must not touch the group again. */
#ifndef TPOOL_GROUP_H
#define TPOOL_GROUP_H

#include "sync.h"

enum { GROUP_HAS_SLEEPERS = 1, GROUP_WANTS_TO_HELP = 2, GROUP_TASK = 4 };

struct tpool_group {
    struct tpool *pool;
    atomic_bool
        cancelled; /* whoever sets it fills in the outcome, which wait reads at count zero */
    atomic_bool has_outcome;
    atomic_bool seen; /* a wait has returned the outcome */
    struct tpool_outcome outcome;
    char message[TPOOL_MESSAGE_SIZE];
    futex_t word; /* the message keeps it off the first fields' cache line */
};

static inline bool group_is_cancelled(struct tpool_group *group)
{
    return atomic_load(&group->cancelled);
}

#endif
