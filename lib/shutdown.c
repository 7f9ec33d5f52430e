/* The way from running to terminated. */
#include "pool.h"

struct hand_back {
    enum tpool_state state;
    void (*each)(const struct tpool_task *task, void *context);
    void *context;
    size_t count;
};

void tpool_pool_unlock_and_tidy(struct tpool *pool)
{
    enum pool_state state = pool_state(pool);
    if (pool->stepped)
        tpool_crew_dismiss_parked(pool);
    bool last = (state == POOL_DRAINING || state == POOL_STOPPING) && pool->holds == 0 &&
                pool->worker_count == 0;
    if (last)
        atomic_store(&pool->state, POOL_TIDYING);
    tpool_pool_unlock(pool);
    if (!last)
        return;

    if (pool->hooks.terminated)
        pool->hooks.terminated(pool, pool->context);
    atomic_store(&pool->state, POOL_TERMINATED);
    tpool_futex_wake(&pool->state, INT_MAX);
}

/* Ends a task that has been taken out of the pool, letting go of the lock meanwhile. */
static void give_up(struct tpool *pool, const struct entry *entry, struct hand_back *back)
{
    tpool_pool_unlock(pool);
    struct tpool_future *job = entry_job(entry);
    struct tpool_outcome outcome = entry_outcome(entry, back->state, 0);
    struct tpool_task task = entry_task(entry);
    if (job)
        tpool_job_decide(job, &outcome);
    if (outcome.state == back->state) {
        back->count++;
        if (back->each)
            back->each(&task, back->context);
    }
    tpool_run_notify(pool, &task, &outcome);
    if (job)
        tpool_job_publish(job);
    pool_lock(pool);
}

/* Gives up the pending timers, but for one-shots that are due by `spared_until`. */
static void give_up_timers(struct tpool *pool, int64_t spared_until, struct hand_back *back)
{
    size_t index = 0;
    for (tpool_timer timer; (timer = tpool_heap_next_pending(&pool->timers, &index));) {
        struct entry entry = tpool_heap_entry(&pool->timers, timer);
        if (tpool_heap_deadline(&pool->timers, timer) > spared_until ||
            job_is_periodic(entry_job(&entry))) {
            tpool_schedule_remove(pool, timer);
            give_up(pool, &entry, back);
        }
    }
}

/* Takes the lock and a hold, so that the pool outlasts the callbacks. False if it is too late. */
static bool begin(struct tpool *pool, enum pool_state state)
{
    pool_lock(pool);
    if (pool_state(pool) >= state) {
        tpool_pool_unlock_and_tidy(pool);
        return false;
    }
    /* Guarded first, so that no worker takes a task without seeing the new state. */
    tpool_ring_set_flags(&pool->ring, RING_GUARDED);
    atomic_store(&pool->state, state);
    pool->paused = false;
    pool->holds++;
    return true;
}

static void end(struct tpool *pool)
{
    pool->holds--;
    tpool_pool_unlock_and_tidy(pool);
}

void tpool_shutdown(struct tpool *pool)
{
    if (!begin(pool, POOL_DRAINING))
        return;
    tpool_crew_staff(pool); /* a pause may have held threads back */
    give_up_timers(pool, pool_now(pool), &(struct hand_back){ .state = TPOOL_CANCELLED });
    end(pool);
}

size_t tpool_shutdown_now(struct tpool *pool,
                          void (*each)(const struct tpool_task *task, void *context), void *context)
{
    if (!begin(pool, POOL_STOPPING))
        return 0;
    atomic_store(&pool->stops_all, true);
    futex_broadcast(&pool->stop_requests);

    struct hand_back back = { TPOOL_HANDED_BACK, each, context, 0 };
    for (struct entry entry; tpool_queue_drain_one(pool, &entry);)
        give_up(pool, &entry, &back);
    give_up_timers(pool, INT64_MIN, &back);
    end(pool);
    return back.count;
}

int tpool_await(struct tpool *pool, int64_t timeout)
{
    if (pool_is_mine(pool))
        return -EDEADLK;
    int64_t deadline = deadline_in(timeout);
    for (uint32_t state; (state = atomic_load(&pool->state)) != POOL_TERMINATED;) {
        if (deadline_passed(deadline))
            return -ETIMEDOUT;
        tpool_futex_wait(&pool->state, state, deadline);
    }
    return 0;
}

bool tpool_is_shutdown(struct tpool *pool)
{
    return atomic_load(&pool->state) != POOL_RUNNING;
}

bool tpool_is_terminated(struct tpool *pool)
{
    return atomic_load(&pool->state) == POOL_TERMINATED;
}
