/* The work that one thread has made and others may steal: a deque of forks and a deque of tasks.
 * They are apart because a thread that waits in a join may run any fork, but not any task.
 *
 * Each is the deque of Chase and Lev. The owner pushes and pops at the bottom, and thieves take
 * from the top. The owner lowers the bottom before it reads the top, and a thief reads the top
 * before the bottom, all in sequentially consistent order. So only the item at the top can be
 * wanted by both, and a compare-and-swap on the top settles that. The store that raises the bottom
 * publishes the item. A thief may read an item that is being overwritten: the fields are atomic for
 * that reason, and its swap then fails. */
#pragma once

#include "entry.h"
#include "sync.h"

enum { MAX_FORKS = 1024 };

struct ends {
    _Atomic int64_t top, bottom;
};

struct task_slot {
    _Atomic(tpool_fn *) fn;
    _Atomic(void *) arg;
    _Atomic(const char *) origin;
    _Atomic(struct tpool_group *) group;
    atomic_int thread;
};

struct task_slots {
    struct task_slots *outgrown; /* kept, since a thief may still be reading it */
    int64_t count;               /* a power of two */
    struct task_slot slots[];
};

/* They last as long as the pool, and pass from one owner to the next. */
struct deques {
    /* All that a thief reads while there is nothing to steal. */
    _Alignas(CACHE_LINE) struct ends forks;
    struct ends tasks;
    _Atomic(struct task_slots *) task_slots;
    struct deques *next; /* constant */

    /* The owner's. */
    _Alignas(CACHE_LINE) struct tpool *pool;
    struct deques *next_unused;
    bool holds_pool;  /* the pool cannot terminate under the owner, so it may push tasks */
    bool is_guest;    /* the owner is not one of the pool's workers */
    unsigned helping; /* stolen forks on the owner's stack */

    _Alignas(CACHE_LINE) _Atomic(struct tpool_subtask *) fork_slots[MAX_FORKS];
};

static inline size_t deque_size(struct ends *ends)
{
    int64_t top = atomic_load(&ends->top), bottom = atomic_load(&ends->bottom);
    return MAX(bottom - top, 0);
}

static inline bool deque_claim_top(struct ends *ends, int64_t top)
{
    return atomic_compare_exchange_strong(&ends->top, &top, top + 1);
}

/* For the owner: takes the last item, which has this index, unless a thief does. */
static inline bool deque_claim_last(struct ends *ends, int64_t last)
{
    atomic_store(&ends->bottom, last);
    int64_t top = atomic_load(&ends->top);
    if (LIKELY(top < last))
        return true;
    bool won = top == last && deque_claim_top(ends, top);
    store_release(&ends->bottom, last + 1);
    return won;
}

static inline _Atomic(struct tpool_subtask *) *fork_slot(struct deques *deques, int64_t index)
{
    return &deques->fork_slots[(uint64_t)index % MAX_FORKS];
}

/* False if it is full. */
static inline bool forks_push(struct deques *deques, struct tpool_subtask *subtask)
{
    int64_t bottom = load_relaxed(&deques->forks.bottom);
    if (UNLIKELY(bottom - load_acquire(&deques->forks.top) >= MAX_FORKS))
        return false;
    store_relaxed(fork_slot(deques, bottom), subtask);
    atomic_store(&deques->forks.bottom, bottom + 1);
    return true;
}

static inline struct tpool_subtask *forks_pop(struct deques *deques)
{
    int64_t last = load_relaxed(&deques->forks.bottom) - 1;
    return deque_claim_last(&deques->forks, last) ? load_relaxed(fork_slot(deques, last)) : NULL;
}

/* NULL only if the deque was empty at some moment of the call. */
static inline struct tpool_subtask *forks_steal(struct deques *deques)
{
    for (int64_t top;
         (top = atomic_load(&deques->forks.top)) < atomic_load(&deques->forks.bottom);) {
        struct tpool_subtask *subtask = load_relaxed(fork_slot(deques, top));
        if (deque_claim_top(&deques->forks, top))
            return subtask;
    }
    return NULL;
}

static inline struct task_slot *task_slot(struct task_slots *slots, int64_t index)
{
    return &slots->slots[index & (slots->count - 1)];
}

static inline void task_slot_write(struct task_slot *slot, const struct entry *entry,
                                   struct tpool_group *group)
{
    store_relaxed(&slot->fn, entry->fn);
    store_relaxed(&slot->arg, entry->arg);
    store_relaxed(&slot->origin, entry->origin);
    store_relaxed(&slot->thread, entry->thread);
    store_relaxed(&slot->group, group);
}

static inline void task_slot_read(struct task_slot *slot, struct work *work)
{
    work->entry.fn = load_relaxed(&slot->fn);
    work->entry.arg = load_relaxed(&slot->arg);
    work->entry.origin = load_relaxed(&slot->origin);
    work->entry.thread = load_relaxed(&slot->thread);
    work->group = load_relaxed(&slot->group);
}

/* NULL if memory ran out. */
struct task_slots *tpool_tasks_grow(struct deques *deques);

/* For one more task. NULL if memory ran out. */
static inline struct task_slots *tasks_make_room(struct deques *deques)
{
    struct task_slots *slots = load_relaxed(&deques->task_slots);
    int64_t size = load_relaxed(&deques->tasks.bottom) - load_acquire(&deques->tasks.top);
    return LIKELY(slots && size < slots->count) ? slots : tpool_tasks_grow(deques);
}

/* False if memory ran out. */
static inline bool tasks_push(struct deques *deques, const struct entry *entry,
                              struct tpool_group *group)
{
    int64_t bottom = load_relaxed(&deques->tasks.bottom);
    struct task_slots *slots = tasks_make_room(deques);
    if (UNLIKELY(!slots))
        return false;
    task_slot_write(task_slot(slots, bottom), entry, group);
    tsan_release(&deques->tasks);
    atomic_store(&deques->tasks.bottom, bottom + 1);
    return true;
}

static inline bool tasks_pop(struct deques *deques, struct work *work)
{
    int64_t last = load_relaxed(&deques->tasks.bottom) - 1;
    if (last < load_relaxed(&deques->tasks.top) || !deque_claim_last(&deques->tasks, last))
        return false;
    task_slot_read(task_slot(load_relaxed(&deques->task_slots), last), work);
    tsan_acquire(&deques->tasks);
    return true;
}

/* Whether the task that tasks_pop() would give is the group's. */
static inline bool tasks_last_is_of(struct deques *deques, const struct tpool_group *group)
{
    int64_t last = load_relaxed(&deques->tasks.bottom) - 1;
    return last >= load_relaxed(&deques->tasks.top) &&
           load_relaxed(&task_slot(load_relaxed(&deques->task_slots), last)->group) == group;
}

/* Shows a thief the first task, and the index with which to claim it. False if there is none. */
static inline bool tasks_peek(struct deques *deques, struct work *work, int64_t *top)
{
    *top = atomic_load(&deques->tasks.top);
    if (*top >= atomic_load(&deques->tasks.bottom))
        return false;
    task_slot_read(task_slot(load_acquire(&deques->task_slots), *top), work);
    return true;
}

/* For the owner: takes the latest task of the group or, with no group, this job, wherever it lies.
 * The deque may seem empty meanwhile, so thieves have to be called afterwards, as after a push. */
bool tpool_tasks_extract(struct deques *deques, const struct tpool_group *group,
                         const struct tpool_future *job, struct work *work);

/* How many slots the deque of tasks has. Freeing them needs it empty, and nobody looking. */
size_t tpool_tasks_capacity(struct deques *deques);
void tpool_tasks_free(struct deques *deques);
