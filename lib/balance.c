/* What happens each time the pool's lock is given up: the lock-free side is told what it may do,
 * and sleepers are woken. Everything is worked out from the pool's state, so no other file has to
 * know whom its changes concern. */
#include "pool.h"

static bool has_timers(const struct tpool *pool)
{
    return pool->timers.pending > 0 && !pool->paused;
}

static bool can_add_watcher(struct tpool *pool)
{
    return pool->worker_count < pool_eager_limit(pool) && pool_state(pool) < POOL_STOPPING;
}

/* Whether a worker must take the lock before its next task: a timer is known to be due, or another
 * worker could watch the timers once this one is busy. */
static bool timers_need_lock(struct tpool *pool)
{
    if (pool->next_due <= pool->time_seen)
        return true;
    return list_is_empty(&pool->parked) ? can_add_watcher(pool) : tpool_watch_needs(pool) != NULL;
}

static unsigned ring_flags(struct tpool *pool, const struct load *load)
{
    if (idle_worker_must_exit(pool, load) || (pool->backlog.count > 0 && !pool->paused))
        return RING_GUARDED | RING_CALLED;
    /* ThreadSanitizer is told of the lock, and cannot see the ring. */
    bool guarded = pool->paused || pool->room_armed || pool->blocked > 0 ||
                   pool->outdated_count > 0 || pool_state(pool) != POOL_RUNNING ||
                   (has_timers(pool) && timers_need_lock(pool)) || tsan_needs_hints();
    return guarded ? RING_GUARDED : 0;
}

static unsigned permits(struct tpool *pool)
{
    if (pool->paused || pool_state(pool) >= POOL_STOPPING)
        return 0;
    unsigned granted = PERMIT_TASKS;
    if (pool->worker_count <= pool_limit(pool) && pool->outdated_count == 0)
        granted |= PERMIT_GOING_ON | (pool_is_eager(pool) ? 0 : PERMIT_SEARCHERS);
    if (pool->settings.keep_local && pool->settings.queue != TPOOL_QUEUE_PRIORITY &&
        pool_state(pool) == POOL_RUNNING)
        granted |= PERMIT_KEEP_LOCAL;
    return granted;
}

/* How many workers could be woken for a deque's work, or started, up to a limit. */
static unsigned thieves(struct tpool *pool, unsigned limit)
{
    if (pool->sleeper_count > 0 && pool->sleeper_count == pool->worker_count)
        return UINT_MAX; /* a spare, however many guests there are */
    bool may_start = pool->away_count == 0 && pool_state(pool) < POOL_STOPPING;
    return load_relaxed(&pool->parked_count) +
           (may_start ? limit - MIN(limit, pool->worker_count) : 0);
}

/* Others keep reading these, so they are written only when they change. */
#define UPDATE(object, value)                \
    do {                                     \
        __typeof__(value) updated = (value); \
        if (load_relaxed(object) != updated) \
            atomic_store((object), updated); \
    } while (0)

static void tell_lock_free_side(struct tpool *pool, const struct load *load)
{
    pool->next_due = has_timers(pool) ? tpool_timers_next(&pool->timers) : TPOOL_FOREVER;
    if (UNLIKELY(pool->stepped))
        return;
    UPDATE(&pool->permits, permits(pool));
    UPDATE(&pool->unwatched_due, tpool_watch_is_kept(pool) ? TPOOL_FOREVER : pool->next_due);
    tpool_ring_set_flags(&pool->ring, ring_flags(pool, load));
    if (load_relaxed(&pool->deques)) {
        unsigned limit = pool_eager_limit(pool);
        UPDATE(&pool->fork_thieves, thieves(pool, MIN(limit, pool_width(pool))));
        UPDATE(&pool->task_thieves, thieves(pool, MAX(limit, 1)));
    }
}

/* Tasks that admission would put straight in the ring, one after another. */
static size_t credits(struct tpool *pool, const struct load *load)
{
    const struct tpool_settings *settings = &pool->settings;
    if (pool_state(pool) != POOL_RUNNING || pool->paused ||
        settings->queue == TPOOL_QUEUE_PRIORITY || pool->worker_count < MAX(settings->core, 1) ||
        pool->worker_count > pool_limit(pool) || pool->worker_count == pool->sleeper_count ||
        tsan_needs_hints())
        return 0;
    if (settings->grow_first && pool_can_grow(pool))
        return load->takers - MIN(load->takers, load->waiting);
    return pool_free_places(pool, load);
}

static bool all_idle_are_parked(struct tpool *pool, uint64_t head)
{
    return ring_searchers(head) == 0 && load_relaxed(&pool->parked_count) > 0;
}

/* With every idle worker parked: the one that has to become a searcher, if any. */
static struct tpool_worker *needed_worker(struct tpool *pool, const struct load *load)
{
    if (load->head & RING_CALLED || (load->waiting > 0 && !pool->paused) ||
        tpool_thief_is_needed(pool))
        return worker_in_queue(pool->parked.previous);
    return has_timers(pool) ? tpool_watch_needs(pool) : NULL;
}

/* With no worker idle: whether to start one for something other than the queue. */
static bool needs_new_worker(struct tpool *pool)
{
    return (has_timers(pool) && can_add_watcher(pool)) ||
           (load_relaxed(&pool->deques) && pool->worker_count < pool->settings.max &&
            pool_state(pool) < POOL_STOPPING && tpool_thief_is_needed(pool));
}

/* Returns the futex of a worker to wake, if any. */
static futex_t *balance_workers(struct tpool *pool)
{
    futex_t *wake = NULL;
    for (;;) {
        struct load load = pool_load(pool);
        if (all_idle_are_parked(pool, load.head)) {
            struct tpool_worker *worker = needed_worker(pool, &load);
            if (!worker)
                return wake;
            if (wake)
                tpool_futex_wake(wake, 1);
            tpool_worker_unpark(worker);
            wake = &worker->awake;
            tell_lock_free_side(pool, &load);
            continue;
        }
        if (load.idle == 0 && needs_new_worker(pool) && tpool_worker_add(pool, NULL) == 0)
            tell_lock_free_side(pool, &load);
        if (!tpool_ring_grant(&pool->ring, credits(pool, &load)) ||
            !all_idle_are_parked(pool, atomic_load(&pool->ring.head)))
            return wake;
        ring_revoke(&pool->ring); /* the last searcher left, and may have missed the grant */
    }
}

/* Returns how many blocked submitters to wake. Each passes through here again, and wakes the next.
 */
static int release_submitters(struct tpool *pool, const struct load *load)
{
    bool running = pool_state(pool) == POOL_RUNNING;
    if (running && !pool_has_room(pool, load))
        return 0;
    pool->blocked = running ? pool->blocked - 1 : 0;
    atomic_fetch_add(&pool->room_signal, 1);
    return running ? 1 : INT_MAX;
}

void tpool_pool_unlock(struct tpool *pool)
{
    if (UNLIKELY(pool->sleeper_count > 0))
        tpool_add_spare_if_stalled(pool);
    if (pool->stepped && has_timers(pool) && can_add_watcher(pool) && pool_load(pool).idle == 0)
        tpool_worker_add(pool, NULL);
    struct load load = pool_load(pool);
    if (UNLIKELY(pool->expiry_deferred) && load.waiting == 0 &&
        pool->timers.pending + pool->timers.held == 0) {
        pool->expiry_deferred = false;
        tpool_workers_wake_all(pool);
    }
    tell_lock_free_side(pool, &load);

    int submitters = 0;
    if (UNLIKELY(pool->blocked > 0)) {
        load = pool_load(pool); /* room may have appeared before the head was guarded */
        submitters = release_submitters(pool, &load);
    }
    futex_t *wake = NULL;
    if (UNLIKELY(pool->stepped))
        tpool_workers_remove_surplus(pool);
    else
        wake = balance_workers(pool);
    if (UNLIKELY(pool->idle_awaited) && tpool_pool_is_idle(pool)) {
        pool->idle_awaited = false;
        tsan_release(&pool->idle_signal);
        futex_broadcast(&pool->idle_signal);
    }

    lock_release(&pool->lock);
    if (wake)
        tpool_futex_wake(wake, 1);
    if (submitters)
        tpool_futex_wake(&pool->room_signal, submitters);
}
