/* A pool's delayed and periodic tasks. A timer is held in the heap while its task runs, so a
 * periodic task cannot overlap itself, and its handle stays good from run to run. */
#include "pool.h"

enum { DEFAULT_TIMER_LIMIT = 1 << 20 };

static bool is_valid(const struct tpool_timing *timing)
{
    return timing->repeat == TPOOL_ONCE ||
           ((unsigned)timing->repeat <= TPOOL_FIXED_DELAY && timing->period > 0);
}

static int ensure_worker(struct tpool *pool)
{
    if (pool->worker_count >= MAX(pool->settings.core, 1))
        return 0;
    int r = tpool_crew_add(pool, NULL);
    return pool->worker_count > 0 ? 0 : r;
}

static int add(struct tpool *pool, const struct entry *entry, int64_t delay, tpool_timer *timer)
{
    size_t limit = pool->settings.timer_limit ? pool->settings.timer_limit : DEFAULT_TIMER_LIMIT;
    if (pool_state(pool) != POOL_RUNNING)
        return -ESHUTDOWN;
    if (pool->timers.pending + pool->timers.held >= limit)
        return -EAGAIN;
    int64_t due = time_after(pool_now(pool), delay);
    int r = ensure_worker(pool);
    if (r < 0)
        return r;

    *timer = tpool_heap_add(&pool->timers, due, entry);
    return *timer ? 0 : -ENOMEM;
}

int tpool_schedule_from(const char *origin, struct tpool *pool, const struct tpool_task *task,
                        const struct tpool_timing *timing, tpool_timer *timer,
                        struct tpool_future **future)
{
    if (!task->fn || !is_valid(timing))
        return -EINVAL;
    struct entry entry = { task->fn, task->arg, task->origin ? task->origin : origin, thread_id() };
    struct tpool_future *job = NULL;
    if (future || task->done || task->priority || timing->repeat != TPOOL_ONCE) {
        job = tpool_job_new_timed(pool, task, origin, future != NULL, timing);
        if (!job)
            return -ENOMEM;
        entry = job_entry(job);
    }

    tpool_timer added;
    pool_lock(pool);
    int r = add(pool, &entry, timing->delay, &added);
    if (r == 0) { /* still under the lock, so that the task can read its own handles */
        if (job)
            job_timed(job)->timer = added;
        if (timer)
            *timer = added;
        if (future)
            *future = job;
    }
    tpool_pool_unlock(pool);
    if (r < 0)
        tpool_job_free(job);
    return r;
}

bool tpool_schedule_take(struct tpool *pool, struct work *work)
{
    if (pool->timers.pending == 0)
        return false;
    int64_t now = pool_now(pool);
    work->timer = tpool_heap_hold_due(&pool->timers, now);
    if (!work->timer)
        return false;
    work->entry = tpool_heap_entry(&pool->timers, work->timer);
    pool->last_fired = now;
    pool->starts++;
    return true;
}

void tpool_schedule_remove(struct tpool *pool, tpool_timer timer)
{
    tpool_heap_remove(&pool->timers, timer);
    if (pool->timer_waiters > 0)
        futex_broadcast(&pool->timer_ends);
}

static int64_t next_due(struct tpool *pool, const struct tpool_timing *timing, int64_t last_due)
{
    if (timing->repeat == TPOOL_FIXED_DELAY)
        return time_after(pool_now(pool), timing->period);
    int64_t due = time_after(last_due, timing->period);
    int64_t now = timing->merge_overdue ? pool_now(pool) : due;
    return now > due ? now - (now - due) % timing->period : due;
}

/* The worker is idle from here on, or unlocking would wake another to watch the timers. */
static void end_run(struct tpool_worker *worker)
{
    worker->work.timer = 0;
    tpool_crew_set_searching(worker, true);
    tpool_pool_unlock(worker->pool);
}

/* After a run of a periodic task. If there will be no other, leaves *outcome as the final one. */
static bool repeat(struct tpool_worker *worker, struct tpool_future *job,
                   struct tpool_outcome *outcome)
{
    struct tpool *pool = worker->pool;
    const struct timed_job *timed = job_timed(job);
    if (outcome->state == TPOOL_FAILED) {
        if (!timed->timing.keep_going)
            return false;
        tpool_run_report(pool, &job->task, outcome);
    }

    pool_lock(pool);
    if (pool_state(pool) != POOL_RUNNING || !job_move(job, TPOOL_WAITING)) {
        tpool_pool_unlock(pool);
        *outcome = outcome_of(TPOOL_CANCELLED, 0, outcome->origin, outcome->thread);
        return false;
    }
    int64_t last_due = tpool_heap_deadline(&pool->timers, timed->timer);
    tpool_heap_rearm(&pool->timers, timed->timer, next_due(pool, &timed->timing, last_due));
    end_run(worker);
    return true;
}

void tpool_schedule_conclude(struct tpool_worker *worker, struct tpool_outcome *outcome)
{
    struct tpool *pool = worker->pool;
    struct tpool_future *job = entry_job(&worker->work.entry);
    if (job_is_periodic(job) && repeat(worker, job, outcome))
        return;
    tpool_run_conclude(pool, &worker->work.entry, outcome);

    /* Under one lock, so that the handle and the future end together. */
    pool_lock(pool);
    tpool_schedule_remove(pool, worker->work.timer);
    if (job)
        tpool_job_publish(job);
    end_run(worker);
}

bool tpool_timer_cancel(struct tpool *pool, tpool_timer timer)
{
    pool_lock(pool);
    unsigned status = tpool_heap_status(&pool->timers, timer);
    bool pending = status && !(status & TIMER_HELD), cancelled = pending;
    /* Reading the task is a cache miss, so it is done only if someone has to be told. */
    bool concerns_owner = status & TIMER_IS_JOB || (pending && pool->hooks.dropped);
    struct entry entry =
        concerns_owner ? tpool_heap_entry(&pool->timers, timer) : (struct entry){ 0 };
    if (status & TIMER_IS_JOB && (pending || job_is_periodic(entry_job(&entry))))
        cancelled = tpool_job_cancel(entry_job(&entry), false) != TPOOL_CANCELLED;
    if (pending)
        tpool_schedule_remove(pool, timer);
    tpool_pool_unlock(pool);

    if (pending && concerns_owner)
        tpool_run_drop(pool, &entry, TPOOL_CANCELLED);
    return cancelled;
}

int tpool_timer_left(struct tpool *pool, tpool_timer timer, int64_t *left)
{
    lock_acquire(&pool->lock);
    bool exists = tpool_heap_status(&pool->timers, timer);
    if (exists &&
        __builtin_sub_overflow(tpool_heap_deadline(&pool->timers, timer), pool_now(pool), left))
        *left = TPOOL_FOREVER;
    lock_release(&pool->lock);
    return exists ? 0 : -ENOENT;
}

int tpool_timer_wait(struct tpool *pool, tpool_timer timer, int64_t timeout)
{
    int64_t deadline = deadline_in(timeout);
    bool exists;
    lock_acquire(&pool->lock);
    while ((exists = tpool_heap_status(&pool->timers, timer)) && !deadline_passed(deadline)) {
        uint32_t seen = load_relaxed(&pool->timer_ends);
        pool->timer_waiters++;
        lock_release(&pool->lock);
        tpool_futex_wait(&pool->timer_ends, seen, deadline);
        lock_acquire(&pool->lock);
        pool->timer_waiters--;
    }
    lock_release(&pool->lock);
    return exists ? -ETIMEDOUT : 0;
}
