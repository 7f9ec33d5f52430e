/* The timer heap. It reads no clock and takes no lock.
 *
 * A timer has a slot, which holds its task, and a mark in a 4-ary heap, which holds its deadline.
 * Its serial number names it in both, orders equal deadlines, and makes up its handle along with
 * the slot's index.
 *
 *   free --add--> pending --hold--> held --rearm--> pending;   pending, held --remove--> free
 *
 * Removing frees only the slot. The stale mark goes when it reaches the top, or in a sweep that
 * moves a little with each removal. Both arrays grow by chunks, so no call takes long. */
#ifndef TPOOL_HEAP_H
#define TPOOL_HEAP_H

#include "entry.h"

struct slot {
    uint32_t serial; /* 0 while free */
    unsigned held : 1;
    unsigned thread : 31;
    union {
        int64_t deadline;
        uint32_t next_free;
    };
    union {
        tpool_fn *task;
        tpool_timer_fn *callback;
    } fn;
    void *arg;
    const char *origin;
};

static inline struct entry slot_entry(const struct slot *slot)
{
    return (struct entry){ slot->fn.task, slot->arg, slot->origin, slot->thread };
}

struct chunks {
    void **table;
    size_t count;
};

/* All zero is an empty heap. */
struct tpool_timers {
    struct chunks slots, marks;
    size_t pending, held;
    size_t mark_count;
    uint32_t slot_count; /* ever used */
    uint32_t first_free; /* an index plus one, as next_free is; 0 for none */
    uint32_t last_serial;
    size_t sweep_at;     /* the marks below it are still to be swept */
    unsigned sweep_debt; /* removals since the sweep last moved */
};

/* Returns the new timer's slot for the caller to fill, or NULL if memory ran out. */
struct slot *tpool_heap_add(struct tpool_timers *heap, int64_t deadline, tpool_timer *timer);

/* NULL if the timer has ended. */
struct slot *tpool_heap_find(struct tpool_timers *heap, tpool_timer timer);

/* The timer in a slot below slot_count, or 0. */
tpool_timer tpool_heap_timer_at(struct tpool_timers *heap, uint32_t index);

/* Holds the first timer and returns it, if it is due; else 0. */
tpool_timer tpool_heap_hold_due(struct tpool_timers *heap, int64_t now);

/* Makes a held timer pending again. It keeps its serial. */
void tpool_heap_rearm(struct tpool_timers *heap, tpool_timer timer, int64_t deadline);

/* The timer must not have ended. */
void tpool_heap_remove(struct tpool_timers *heap, tpool_timer timer);

void tpool_heap_free(struct tpool_timers *heap);

#endif
