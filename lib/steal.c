/* Who owns which deques, and how work on them finds a thief.
 *
 * Searchers look in the deques without the lock. Whoever pushes then reads how many thieves the
 * pool could wake or start, and if none is searching, goes through the lock, which calls one. That
 * is the third case of the rule in pool.h.
 *
 * A guest is a thread from outside that runs a loop or waits for a group. While it is awake it
 * takes the place of one such thief, so that no more threads want a CPU than the pool has. */
#include "pool.h"

#include <stdlib.h>
#include <string.h>

enum { TASK_SLOTS_KEPT = 1024, LEAST_BATCH = 16, MAX_BATCH = 64 };

struct deques *tpool_deques_obtain(struct tpool *pool)
{
    struct deques *deques = pool->unused_deques;
    if (deques) {
        pool->unused_deques = deques->next_unused;
        return deques;
    }
    deques = aligned_alloc(_Alignof(struct deques), sizeof *deques);
    if (!deques)
        return NULL;
    memset(deques, 0, offsetof(struct deques, fork_slots));
    deques->pool = pool;
    deques->next = load_relaxed(&pool->deques);
    atomic_store(&pool->deques, deques);
    pool->tasks_make_tasks = true;
    return deques;
}

void tpool_deques_give_back(struct deques *deques)
{
    deques->next_unused = deques->pool->unused_deques;
    deques->pool->unused_deques = deques;
}

struct deques *tpool_worker_create_deques(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    if (pool->stepped)
        return NULL;
    pool_lock(pool);
    struct deques *deques = worker->deques = worker->run.deques = tpool_deques_obtain(pool);
    if (deques) {
        deques->is_guest = false;
        deques->holds_pool = true;
    }
    tpool_pool_unlock(pool);
    return deques;
}

size_t tpool_deques_count_tasks(struct tpool *pool)
{
    size_t count = 0;
    for (struct deques *deques = atomic_load(&pool->deques); deques; deques = deques->next)
        count += deque_size(&deques->tasks);
    return count;
}

unsigned tpool_deques_offer(struct tpool *pool)
{
    unsigned offer = 0;
    for (struct deques *deques = atomic_load(&pool->deques); deques; deques = deques->next)
        offer |= (deque_size(&deques->forks) ? OFFERS_FORKS : 0) |
                 (deque_size(&deques->tasks) ? OFFERS_TASKS : 0);
    return pool_permits(pool, PERMIT_TASKS) ? offer : offer & OFFERS_FORKS;
}

bool tpool_deques_have_grown(struct tpool *pool)
{
    for (struct deques *deques = atomic_load(&pool->deques); deques; deques = deques->next)
        if (tpool_tasks_capacity(deques) > TASK_SLOTS_KEPT)
            return true;
    return false;
}

void tpool_deques_trim(struct tpool *pool)
{
    lock_acquire(&pool->inbox_lock);
    for (struct deques *deques = atomic_load(&pool->deques); deques; deques = deques->next)
        if (deque_size(&deques->tasks) == 0)
            tpool_tasks_free(deques);
    lock_release(&pool->inbox_lock);
}

void tpool_deques_free(struct tpool *pool)
{
    for (struct deques *deques = load_relaxed(&pool->deques), *next; deques; deques = next) {
        next = deques->next;
        tpool_tasks_free(deques);
        free(deques);
    }
}

bool tpool_thief_is_needed(struct tpool *pool)
{
    unsigned offer = tpool_deques_offer(pool);
    return (offer & OFFERS_FORKS && thief_can_come(pool, &pool->fork_thieves)) ||
           (offer & OFFERS_TASKS && thief_can_come(pool, &pool->task_thieves));
}

void tpool_call_thief(struct tpool *pool)
{
    if (ring_searchers(atomic_load(&pool->ring.head)) == 0 && tpool_thief_is_needed(pool)) {
        pool_lock(pool);
        tpool_pool_unlock(pool);
    }
}

static bool steal_task(struct deques *victim, bool group_only, const struct tpool_group *group,
                       struct work *work)
{
    struct work first;
    int64_t top;
    do
        /* The permit is read last, so that a task pushed during a pause is not taken. */
        if (!tasks_peek(victim, &first, &top) || (group_only && first.group != group) ||
            !pool_permits(victim->pool, PERMIT_TASKS))
            return false;
    while (!deque_claim_top(&victim->tasks, top));
    work->entry = first.entry;
    work->group = first.group;
    tsan_acquire(&victim->tasks);
    return true;
}

bool tpool_steal_from(struct deques *victim, struct work *work)
{
    work->subtask = forks_steal(victim);
    return work->subtask || steal_task(victim, false, NULL, work);
}

bool tpool_steal(struct tpool_worker *thief)
{
    if (!atomic_load(&thief->pool->deques))
        return false;
    if (thief->deques && pool_permits(thief->pool, PERMIT_TASKS) &&
        tasks_pop(thief->deques, &thief->work))
        return true;
    /* The last victim comes first, as it tends to have more. */
    struct deques *first = thief->victim ? thief->victim : next_victim(thief), *victim = first;
    while (!tpool_steal_from(victim, &thief->work))
        if ((victim = next_victim(thief)) == first)
            return false;
    return true;
}

struct tpool_subtask *tpool_steal_fork(struct tpool *pool)
{
    for (struct deques *deques = atomic_load(&pool->deques); deques; deques = deques->next) {
        struct tpool_subtask *subtask = forks_steal(deques);
        if (subtask)
            return subtask;
    }
    return NULL;
}

/* Steals that come one after another find the deque's cache line still here. */
void tpool_steal_more(struct deques *victim, struct deques *own, struct tpool_group *group)
{
    size_t count = deque_size(&victim->tasks) / 2;
    if (count < LEAST_BATCH || !own || own == victim)
        return;
    struct work work;
    for (count = MIN(count, MAX_BATCH);
         count > 0 && tasks_make_room(own) && steal_task(victim, true, group, &work); count--)
        tasks_push(own, &work.entry, group);
    announce_tasks(own->pool);
}

bool tpool_steal_from_group(struct run *run, struct tpool_group *group, struct work *work)
{
    for (struct deques *victim = atomic_load(&run->pool->deques); victim; victim = victim->next) {
        if (steal_task(victim, true, group, work)) {
            tpool_steal_more(victim, run->deques, group);
            return true;
        }
    }
    return false;
}

bool tpool_deques_drain_one(struct tpool *pool, struct work *work)
{
    for (struct deques *deques = atomic_load(&pool->deques); deques; deques = deques->next) {
        for (int64_t top; tasks_peek(deques, work, &top);) {
            if (deque_claim_top(&deques->tasks, top)) {
                tsan_acquire(&deques->tasks);
                return true;
            }
        }
    }
    return false;
}

void tpool_guest_leave(struct tpool *pool)
{
    atomic_fetch_sub(&pool->guests, 1);
    if (tpool_deques_offer(pool))
        tpool_call_thief(pool);
}

/* One set of deques is kept for the next guest, so that a run of short loops needs no lock. A guest
 * can do without any, if memory has run out. */
static struct deques *obtain_for_guest(struct tpool *pool, bool holds_pool)
{
    struct deques *deques = atomic_exchange(&pool->guest_deques, NULL);
    if (!deques || holds_pool) {
        pool_lock(pool);
        deques = deques ? deques : tpool_deques_obtain(pool);
        pool->holds += holds_pool;
        tpool_pool_unlock(pool);
    }
    if (deques) {
        deques->is_guest = true;
        deques->holds_pool = holds_pool;
    }
    return deques;
}

void tpool_run_enter_pool(struct run *run, struct tpool *pool, bool runs_tasks)
{
    struct deques *deques = tpool_my_deques(pool);
    run_enter(run, pool);
    if (!pool->stepped && !pool_is_mine(pool) && (!deques || (runs_tasks && !deques->holds_pool))) {
        deques = obtain_for_guest(pool, runs_tasks);
        run->guest = runs_tasks ? GUEST_FOR_TASKS : GUEST_FOR_LOOP;
        guest_arrive(pool);
    }
    run->deques = deques;
}

void tpool_run_leave_pool(struct run *run)
{
    run_leave(run);
    if (!run->guest)
        return;
    struct tpool *pool = run->pool;
    bool held_pool = run->guest == GUEST_FOR_TASKS;
    /* With none of its own, a worker of another pool forks onto that pool's. */
    struct deques *own = run->deques && run->deques->pool == pool ? run->deques : NULL;
    struct deques *surplus = atomic_exchange(&pool->guest_deques, own);
    tpool_guest_leave(pool);
    if (surplus || held_pool) {
        pool_lock(pool);
        if (surplus)
            tpool_deques_give_back(surplus);
        pool->holds -= held_pool;
        tpool_pool_unlock_and_tidy(pool);
    }
}

struct deques *tpool_my_deques(struct tpool *pool)
{
    struct run *run = tpool_current_run;
    if (run && run->deques && run->deques->pool == pool)
        return run->deques;
    return pool_is_mine(pool) ? worker_deques(run->worker) : NULL;
}

void tpool_tasks_pushed(struct tpool *pool)
{
    if (atomic_load(&pool->stops_all))
        tpool_give_up_local_tasks(pool);
    else
        tpool_call_thief(pool);
}

bool tpool_local_extract(struct deques *deques, const struct tpool_group *group,
                         const struct tpool_future *job, struct work *work)
{
    if (!deques || !pool_permits(deques->pool, PERMIT_TASKS))
        return false;
    bool taken = tpool_tasks_extract(deques, group, job, work);
    announce_tasks(deques->pool);
    return taken;
}
