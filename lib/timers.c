/* The timer heap's public face, for callers that bring their own thread and clock. */
#include "heap.h"

#include <errno.h>
#include <stdlib.h>

int tpool_timers_create(struct tpool_timers **timers)
{
    struct tpool_timers *heap = calloc(1, sizeof *heap);
    if (!heap)
        return -ENOMEM;
    *timers = heap;
    return 0;
}

void tpool_timers_destroy(struct tpool_timers *timers)
{
    if (timers)
        tpool_heap_free(timers);
    free(timers);
}

/* An entry carries the callback as a task's type. Casts between the two go by way of this one. */
typedef void any_fn(void);

int tpool_timers_add(struct tpool_timers *timers, int64_t deadline, tpool_timer_fn *fn, void *arg,
                     tpool_timer *timer)
{
    if (!fn)
        return -EINVAL;
    struct entry entry = { .fn = (tpool_fn *)(any_fn *)fn, .arg = arg };
    tpool_timer added = tpool_heap_add(timers, deadline, &entry);
    if (!added)
        return -ENOMEM;
    if (timer)
        *timer = added;
    return 0;
}

bool tpool_timers_cancel(struct tpool_timers *timers, tpool_timer timer)
{
    if (!tpool_heap_status(timers, timer))
        return false;
    tpool_heap_remove(timers, timer);
    return true;
}

size_t tpool_timers_count(const struct tpool_timers *timers)
{
    return timers->pending;
}

size_t tpool_timers_run(struct tpool_timers *timers, int64_t now, size_t limit)
{
    size_t fired = 0;
    while (fired < limit && timers->pending > 0 && tpool_timers_next(timers) <= now) {
        tpool_timer timer = tpool_heap_first_due(timers, now);
        if (!timer)
            continue;
        tpool_heap_hold_first(timers);
        struct entry due = tpool_heap_entry(timers, timer);
        tpool_heap_remove(timers, timer);
        ((tpool_timer_fn *)(any_fn *)due.fn)(due.arg);
        fired++;
    }
    return fired;
}
