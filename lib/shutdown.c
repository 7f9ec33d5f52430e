/* The way from running to terminated. */
#include "pool.h"

struct handed_back {
    enum tpool_state state;
    void (*each)(const struct tpool_task *task, void *context);
    void *context;
    size_t count;
};

static void hand_back(struct tpool *pool, const struct entry *entry, struct handed_back *back)
{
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
    tpool_job_publish(job);
}

/* Ends a task that has been taken out of the pool, letting go of the lock meanwhile. */
static void give_up(struct tpool *pool, const struct work *work, struct handed_back *back)
{
    pool_hold_and_unlock(pool);
    if (!tpool_run_drop_if_skipped(pool, &work->entry))
        hand_back(pool, &work->entry, back);
    if (work->group) {
        tpool_group_cancel(work->group);
        tpool_group_count_down(work->group, 1);
    }
    pool_lock_and_let_go(pool);
}

static bool give_up_local_task(struct tpool *pool, struct handed_back *back)
{
    struct work work;
    if (!tpool_deques_drain_one(pool, &work))
        return false;
    give_up(pool, &work, back);
    return true;
}

static bool give_up_follower(struct tpool *pool)
{
    struct tpool_future *job = tpool_followers_take_one(pool);
    if (job)
        give_up(pool, &(struct work){ .entry = job_entry(job) },
                &(struct handed_back){ .state = TPOOL_CANCELLED });
    return job;
}

void tpool_give_up_local_tasks(struct tpool *pool)
{
    pool_lock(pool);
    while (give_up_local_task(pool, &(struct handed_back){ .state = TPOOL_CANCELLED }))
        continue;
    tpool_pool_unlock_and_tidy(pool);
}

static bool may_terminate(struct tpool *pool)
{
    enum pool_state state = pool_state(pool);
    if (pool->stepped)
        tpool_workers_remove_surplus(pool);
    return (state == POOL_DRAINING || state == POOL_STOPPING) && pool->holds == 0 &&
           pool->worker_count == 0;
}

/* For a pool that may terminate: deals with a task that was accepted, and that no worker would now
 * come for. False if there is none. */
static bool clear_leftover(struct tpool *pool)
{
    if (tpool_deques_count_tasks(pool) == 0)
        return give_up_follower(pool);
    if (pool_state(pool) != POOL_DRAINING || tpool_worker_add(pool, NULL) < 0)
        give_up_local_task(pool, &(struct handed_back){ .state = TPOOL_CANCELLED });
    return true;
}

void tpool_pool_unlock_and_tidy(struct tpool *pool)
{
    bool last;
    while ((last = may_terminate(pool)) && clear_leftover(pool))
        continue;
    last &= list_is_empty(&pool->followers); /* whoever has claimed one will come here too */
    if (last)
        atomic_store(&pool->state, POOL_TIDYING);
    tpool_pool_unlock(pool);
    if (!last)
        return;

    if (pool->hooks.terminated)
        pool->hooks.terminated(pool, pool->context);
    tsan_release(&pool->state);
    atomic_store(&pool->state, POOL_TERMINATED);
    tpool_futex_wake(&pool->state, INT_MAX);
}

/* Gives up the pending timers, but for one-shots that are due by `spared_until`. */
static void give_up_timers(struct tpool *pool, int64_t spared_until, struct handed_back *back)
{
    size_t index = 0;
    for (tpool_timer timer; (timer = tpool_heap_next_pending(&pool->timers, &index));) {
        struct work work = { .entry = tpool_heap_entry(&pool->timers, timer) };
        if (tpool_heap_deadline(&pool->timers, timer) > spared_until ||
            job_is_periodic(entry_job(&work.entry))) {
            tpool_schedule_remove(pool, timer);
            give_up(pool, &work, back);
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
    lock_acquire(&pool->inbox_lock);
    atomic_store(&pool->state, state);
    lock_release(&pool->inbox_lock);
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
    tpool_workers_add_for_queue(pool); /* a pause may have held threads back */
    give_up_timers(pool, pool_now(pool), &(struct handed_back){ .state = TPOOL_CANCELLED });
    end(pool);
}

size_t tpool_shutdown_now(struct tpool *pool,
                          void (*each)(const struct tpool_task *task, void *context), void *context)
{
    if (!begin(pool, POOL_STOPPING))
        return 0;
    atomic_store(&pool->permits, 0);
    atomic_store(&pool->stops_all, true);
    tpool_wake_stopped(pool);

    struct handed_back back = { TPOOL_HANDED_BACK, each, context, 0 };
    for (struct work work = { 0 }; tpool_queue_drain_one(pool, &work.entry);)
        give_up(pool, &work, &back);
    while (give_up_local_task(pool, &back) || give_up_follower(pool))
        continue;
    give_up_timers(pool, INT64_MIN, &back);
    end(pool);
    return back.count;
}

int tpool_await(struct tpool *pool, int64_t timeout)
{
    if (tpool_would_wait_for_itself(pool))
        return -EDEADLK;
    int64_t deadline = deadline_in(timeout);
    for (uint32_t state; (state = pool_state(pool)) != POOL_TERMINATED;) {
        if (deadline_passed(deadline))
            return -ETIMEDOUT;
        tpool_futex_wait(&pool->state, state, deadline);
    }
    tsan_acquire(&pool->state);
    return 0;
}

bool tpool_is_shutdown(struct tpool *pool)
{
    return pool_state(pool) != POOL_RUNNING;
}

bool tpool_is_terminated(struct tpool *pool)
{
    bool terminated = pool_state(pool) == POOL_TERMINATED;
    tsan_acquire(&pool->state);
    return terminated;
}
