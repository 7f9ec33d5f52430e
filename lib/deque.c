#include "deque.h"

#include <stdlib.h>

enum { FIRST_TASK_SLOTS = 64 };

static void copy_slot(struct task_slot *to, struct task_slot *from)
{
    struct work work;
    task_slot_read(from, &work);
    task_slot_write(to, &work.entry, work.group);
}

struct task_slots *tpool_tasks_grow(struct deques *deques)
{
    struct task_slots *old = load_relaxed(&deques->task_slots);
    size_t count = old ? 2 * old->count : FIRST_TASK_SLOTS, size;
    if (__builtin_mul_overflow(count + 1, sizeof *old->slots, &size))
        return NULL;
    struct task_slots *slots = malloc(size);
    if (!slots)
        return NULL;
    slots->outgrown = old;
    slots->count = count;
    int64_t bottom = load_relaxed(&deques->tasks.bottom);
    for (int64_t i = load_acquire(&deques->tasks.top); old && i < bottom; i++)
        copy_slot(task_slot(slots, i), task_slot(old, i));
    store_release(&deques->task_slots, slots);
    return slots;
}

/* Futures tend to be awaited in the order of submission, and this puts the next at the bottom. */
static void reverse(struct task_slots *slots, int64_t first, int64_t last)
{
    for (struct task_slot spare; first < last; first++, last--) {
        copy_slot(&spare, task_slot(slots, first));
        copy_slot(task_slot(slots, first), task_slot(slots, last));
        copy_slot(task_slot(slots, last), &spare);
    }
}

bool tpool_tasks_extract(struct deques *deques, const struct tpool_group *group,
                         const struct tpool_future *job, struct work *work)
{
    struct ends *ends = &deques->tasks;
    struct task_slots *slots = load_relaxed(&deques->task_slots);
    int64_t bottom = load_relaxed(&ends->bottom), index = bottom;
    do {
        if (--index < load_relaxed(&ends->top))
            return false;
        task_slot_read(task_slot(slots, index), work);
    } while (group ? work->group != group : entry_job(&work->entry) != job);

    /* As a pop, but of everything from the index on. */
    atomic_store(&ends->bottom, index);
    int64_t top = atomic_load(&ends->top);
    bool won = top < index || (top == index && deque_claim_top(ends, top));
    if (top < index)
        reverse(slots, index, --bottom);
    atomic_store(&ends->bottom, bottom);
    tsan_acquire(ends);
    return won;
}

size_t tpool_tasks_capacity(struct deques *deques)
{
    struct task_slots *slots = load_acquire(&deques->task_slots);
    return slots ? slots->count : 0;
}

void tpool_tasks_free(struct deques *deques)
{
    for (struct task_slots *slots = atomic_exchange(&deques->task_slots, NULL), *next; slots;
         slots = next) {
        next = slots->outgrown;
        free(slots);
    }
}
