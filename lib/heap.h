/* The timer heap. It reads no clock and takes no lock.
 *
 * A timer has a slot, which holds its task, and a mark in a 4-ary heap, which holds its deadline.
 * Its handle is a serial number, which also orders equal deadlines, and the slot's index.
 *
 *   free --add--> pending --hold--> held --rearm--> pending;   pending, held --remove--> free
 *
 * Removing frees only the slot. The stale mark goes when it reaches the top, or in a sweep that
 * moves a little with each removal. Putting a timer off changes only the slot too: its mark is
 * moved when it reaches the top, or in a sweep. Bringing it forward adds a mark of a new
 * generation, which makes the old one stale. Both arrays grow by chunks, so no call takes long. */
#pragma once

#include "entry.h"

/* What tpool_heap_status() says. 0 is a timer that has ended. */
enum { TIMER_HELD = 1, TIMER_IS_JOB = 2, TIMER_EXISTS = 4 };

struct chunks {
    void **table;
    size_t count;
};

/* All zero is an empty heap. */
struct tpool_timers {
    struct chunks slots, marks;
    size_t pending, held;
    size_t mark_count;
    struct slots *with_free; /* a stack of the chunks that have a free slot */
    uint64_t last_serial;
    size_t sweep_at;  /* the marks below it are still to be swept */
    unsigned unswept; /* removals since the sweep last moved */
};

/* Returns 0 if memory ran out. */
tpool_timer tpool_heap_add(struct tpool_timers *heap, int64_t deadline, const struct entry *entry);

unsigned tpool_heap_status(const struct tpool_timers *heap, tpool_timer timer);

/* The first pending timer in a slot from *index on, or 0. Moves *index past it. Its handle is not
 * the one it was given, but serves for everything except rearming. */
tpool_timer tpool_heap_next_pending(const struct tpool_timers *heap, size_t *index);

/* The first timer if it is due, else 0. The next call may hold it. */
tpool_timer tpool_heap_first_due(struct tpool_timers *heap, int64_t now);
void tpool_heap_hold_first(struct tpool_timers *heap);

/* For these four, the timer must not have ended. */
struct entry tpool_heap_entry(const struct tpool_timers *heap, tpool_timer timer);
int64_t tpool_heap_deadline(const struct tpool_timers *heap, tpool_timer timer);
void tpool_heap_rearm(struct tpool_timers *heap, tpool_timer timer, int64_t deadline);
void tpool_heap_remove(struct tpool_timers *heap, tpool_timer timer);

void tpool_heap_free(struct tpool_timers *heap);
