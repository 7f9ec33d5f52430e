/* The small form in which a task waits in the ring, a deque or the timer heap. */
#pragma once

#include "tpool.h"

/* A plain task is all here. One with a future, a callback, a priority or a period is a job: then
 * fn is NULL, and arg points to it. */
struct entry {
    tpool_fn *fn;
    void *arg;
    const char *origin;
    int thread; /* the submitter */
};

/* What a thread has taken to run: a task from the queue or a deque, a timer's task, or a fork. */
struct work {
    struct entry entry;
    struct tpool_group *group;
    tpool_timer timer;
    struct tpool_subtask *subtask;
};

static inline bool is_all_zero(void *const *pointers, size_t size)
{
    bool zero = true;
    for (size_t i = 0; i < size / sizeof *pointers; i++)
        zero &= !pointers[i];
    return zero;
}

#define RESERVED_IS_ZERO(object) is_all_zero((object)->reserved, sizeof(object)->reserved)

static inline struct tpool_future *entry_job(const struct entry *entry)
{
    return entry->fn ? NULL : entry->arg;
}
