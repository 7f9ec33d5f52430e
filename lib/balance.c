/* What happens each time the pool's lock is given up: the lock-free side is told what it may do,
 * and sleepers are woken. Everything is worked out from the pool's state, so no other file has to
 * know whom its changes concern. */
#include "pool.h"

static bool has_timers(const struct tpool *pool)
{
    return pool->timers.pending > 0 && !pool->paused;
}

static unsigned ring_flags(struct tpool *pool, const struct load *load)
{
    unsigned flags = 0;
    if (pool_dismisses(pool, load) || (pool->backlog.count > 0 && !pool->paused))
        flags = RING_GUARDED | RING_CALLED;
    if (pool->paused || pool->room_armed || pool->blocked > 0 || pool->timers.pending > 0 ||
        pool->outdated_count > 0 || pool_state(pool) != POOL_RUNNING)
        flags |= RING_GUARDED;
    if (load_relaxed(&pool->forks_announced))
        flags |= RING_CALLED;
    return flags;
}

/* Tasks that admission would put straight in the ring, one after another. */
static size_t credits(struct tpool *pool, const struct load *load)
{
    const struct tpool_settings *settings = &pool->settings;
    if (pool_state(pool) != POOL_RUNNING || pool->paused ||
        settings->queue == TPOOL_QUEUE_PRIORITY || pool->worker_count < MAX(settings->core, 1) ||
        pool->worker_count > settings->max)
        return 0;
    if (settings->grow_first && pool_can_grow(pool))
        return load->takers - MIN(load->takers, load->waiting);
    return pool_free_places(pool, load);
}

static bool all_idle_are_parked(struct tpool *pool, uint64_t head)
{
    return ring_searchers(head) == 0 && load_relaxed(&pool->parked_count) > 0;
}

/* With no searcher about: the parked worker that has to become one, if any. */
static struct tpool_worker *needed_worker(struct tpool *pool, const struct load *load)
{
    if (load->head & RING_CALLED || (load->waiting > 0 && !pool->paused))
        return worker_in_queue(pool->parked.previous);
    return has_timers(pool) ? tpool_watch_needs(pool) : NULL;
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
            tpool_crew_unpark(worker);
            wake = &worker->awake;
        }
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
    if (has_timers(pool) && pool->worker_count < pool_eager_limit(pool) &&
        pool_state(pool) < POOL_STOPPING && pool_load(pool).idle == 0)
        tpool_crew_add(pool, NULL); /* to watch the timers */
    struct load load = pool_load(pool);
    if (UNLIKELY(pool->expiry_deferred) && load.waiting == 0 &&
        pool->timers.pending + pool->timers.held == 0) {
        pool->expiry_deferred = false;
        tpool_crew_rouse_all(pool);
    }
    tpool_ring_set_flags(&pool->ring, ring_flags(pool, &load));

    int submitters = 0;
    if (UNLIKELY(pool->blocked > 0)) {
        load = pool_load(pool); /* room may have appeared before the head was guarded */
        submitters = release_submitters(pool, &load);
    }
    futex_t *wake = NULL;
    if (UNLIKELY(pool->stepped))
        tpool_crew_dismiss_parked(pool);
    else
        wake = balance_workers(pool);

    lock_release(&pool->lock);
    if (wake)
        tpool_futex_wake(wake, 1);
    if (submitters)
        tpool_futex_wake(&pool->room_signal, submitters);
}
