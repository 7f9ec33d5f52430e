/* Sleeping until a pool has done something.
 *
 * A worker that sleeps like this is listed in its pool. Once all are, nothing that they wait for
 * can happen, so the pool starts a spare worker. */
#include "pool.h"

enum { MAX_SPARES = 256 };
#define SPARE_RETRY_TIME (10 * TPOOL_MSEC)

/* Blocked submitters are woken one by one, so a change of their futex may be meant for another. */
static bool will_wake(struct tpool *pool, const struct awaited *awaited)
{
    if (awaited->word != &pool->room_signal)
        return (atomic_load(awaited->word) ^ awaited->seen) & awaited->bits;
    struct load load = pool_load(pool);
    return pool_state(pool) != POOL_RUNNING || pool_has_room(pool, &load);
}

bool tpool_all_sleep_but(struct tpool *pool, unsigned awake)
{
    if (pool->sleeper_count + awake != pool->worker_count)
        return false;
    for (struct link *link = pool->sleepers.next; link != &pool->sleepers; link = link->next)
        if (will_wake(pool, &worker_in_queue(link)->awaited))
            return false;
    return true;
}

int tpool_add_spare_if_stalled(struct tpool *pool)
{
    if (pool->paused || pool_state(pool) >= POOL_STOPPING ||
        pool->worker_count >= MIN(pool->settings.max + MAX_SPARES, TPOOL_MAX_THREADS) ||
        !tpool_all_sleep_but(pool, 0))
        return 0;
    bool has_work = pool_load(pool).waiting > 0 || pool->blocked > 0 || pool->timers.pending > 0 ||
                    tpool_deques_offer(pool) != 0;
    return has_work ? tpool_worker_add(pool, NULL) : 0;
}

static bool sleep_as_worker(struct tpool_worker *worker, struct awaited awaited, int64_t deadline)
{
    struct tpool *pool = worker->pool;
    pool_lock(pool);
    worker->awaited = awaited;
    list_append(&pool->sleepers, &worker->queue);
    pool->sleeper_count++;
    bool refused = tpool_add_spare_if_stalled(pool) < 0;
    tpool_pool_unlock(pool);

    int64_t until = refused ? deadline_in(SPARE_RETRY_TIME) : TPOOL_FOREVER;
    bool in_time =
        tpool_futex_wait(awaited.word, awaited.seen, MIN(until, deadline)) || until < deadline;

    pool_lock(pool);
    list_remove(&worker->queue);
    pool->sleeper_count--;
    tpool_pool_unlock(pool);
    return in_time;
}

bool tpool_sleep_on(struct tpool *pool, struct awaited awaited, int64_t deadline)
{
    for (struct run *run = tpool_current_run; run; run = run->outer)
        if (run->guest)
            tpool_guest_leave(run->pool);
    bool in_time = pool_is_my_thread(pool) ? sleep_as_worker(current_worker(), awaited, deadline)
                                           : tpool_futex_wait(awaited.word, awaited.seen, deadline);
    for (struct run *run = tpool_current_run; run; run = run->outer)
        if (run->guest)
            guest_arrive(run->pool);
    return in_time;
}

bool tpool_would_wait_for_itself(const struct tpool *pool)
{
    for (const struct run *run = tpool_current_run; run; run = run->outer)
        if ((run->worker && run->worker->pool == pool) || (run->guest && run->pool == pool))
            return true;
    return false;
}

/* A worker that is still awake may be about to publish its last job, and so queue what follows. */
bool tpool_pool_is_idle(struct tpool *pool)
{
    return load_relaxed(&pool->parked_count) == pool->worker_count &&
           pool->holds == (pool->stepped ? 0 : pool->worker_count) &&
           pool_load(pool).waiting == 0 && tpool_deques_count_tasks(pool) == 0 &&
           (pool->timers.pending == 0 || tpool_timers_next(&pool->timers) > pool_now(pool));
}

int tpool_wait_idle(struct tpool *pool, int64_t timeout)
{
    if (tpool_would_wait_for_itself(pool))
        return -EDEADLK;
    int64_t deadline = deadline_in(timeout);
    pool_lock(pool);
    uint32_t seen = load_relaxed(&pool->idle_signal);
    pool->idle_awaited = true;
    tpool_pool_unlock(pool);

    while (atomic_load(&pool->idle_signal) == seen) {
        if (deadline_passed(deadline))
            return -ETIMEDOUT;
        tpool_sleep_on(pool, any_change(&pool->idle_signal, seen), deadline);
    }
    tsan_acquire(&pool->idle_signal);
    return 0;
}
