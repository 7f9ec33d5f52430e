/* The small form in which a task waits in the ring or the timer heap. */
#ifndef TPOOL_ENTRY_H
#define TPOOL_ENTRY_H

#include "tpool.h"

/* A plain task is all here. One with a future, a callback, a priority or a period is a job: then
 * fn is NULL, and arg points to it. */
struct entry {
    tpool_fn *fn;
    void *arg;
    const char *origin;
    int thread; /* the submitter */
};

static inline struct tpool_future *entry_job(const struct entry *entry)
{
    return entry->fn ? NULL : entry->arg;
}

#endif
