/* A worker's forks: the deque of Chase and Lev, of fixed size.
 *
 * The owner pushes and pops at the bottom, and thieves take from the top. The owner lowers the
 * bottom before it reads the top, and a thief reads the top before the bottom, all in sequentially
 * consistent order. So only the last item can be wanted by both, and a compare-and-swap on the top
 * settles that. The store that raises the bottom publishes the item. */
#ifndef TPOOL_DEQUE_H
#define TPOOL_DEQUE_H

#include "sync.h"

enum { DEQUE_SIZE = 1024 };

struct deque {
    _Alignas(CACHE_LINE) _Atomic int64_t top;
    _Atomic int64_t bottom;
    _Atomic(struct tpool_subtask *) items[DEQUE_SIZE];
};

static inline _Atomic(struct tpool_subtask *) *deque_item(struct deque *deque, int64_t index)
{
    return &deque->items[(uint64_t)index % DEQUE_SIZE];
}

/* False if it is full. */
static inline bool deque_push(struct deque *deque, struct tpool_subtask *subtask)
{
    int64_t bottom = load_relaxed(&deque->bottom);
    if (UNLIKELY(bottom - load_acquire(&deque->top) >= DEQUE_SIZE))
        return false;
    store_relaxed(deque_item(deque, bottom), subtask);
    atomic_store(&deque->bottom, bottom + 1);
    return true;
}

static inline struct tpool_subtask *deque_pop(struct deque *deque)
{
    int64_t last = load_relaxed(&deque->bottom) - 1;
    atomic_store(&deque->bottom, last);
    int64_t top = atomic_load(&deque->top);
    if (LIKELY(top < last))
        return load_relaxed(deque_item(deque, last));

    bool won = top == last && atomic_compare_exchange_strong(&deque->top, &top, last + 1);
    store_release(&deque->bottom, last + 1);
    return won ? load_relaxed(deque_item(deque, last)) : NULL;
}

/* NULL only if the deque was empty at some moment of the call. */
static inline struct tpool_subtask *deque_steal(struct deque *deque)
{
    int64_t top = atomic_load(&deque->top);
    while (top < atomic_load(&deque->bottom)) {
        struct tpool_subtask *subtask = load_relaxed(deque_item(deque, top));
        if (atomic_compare_exchange_strong(&deque->top, &top, top + 1))
            return subtask;
    }
    return NULL;
}

#endif
