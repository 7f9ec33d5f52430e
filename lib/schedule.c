/* A pool's delayed and periodic tasks. A timer is held in the heap while its task runs, so a
 * periodic task cannot overlap itself, and its handle stays good from run to run. */
#include "pool.h"

enum { DEFAULT_TIMER_LIMIT = 1 << 20 };

static bool is_valid(const struct tpool_timing *timing)
{
    return RESERVED_IS_ZERO(timing) &&
           (timing->repeat == TPOOL_ONCE ||
            ((unsigned)timing->repeat <= TPOOL_FIXED_DELAY && timing->period > 0));
}

/* Most changes to the timers concern no worker, and then the producers keep their credits. */
static void unlock_timers(struct tpool *pool, bool concerns_workers)
{
    if (concerns_workers) {
        ring_revoke(&pool->ring);
        tpool_pool_unlock(pool);
    } else {
        lock_release(&pool->lock);
    }
}

static int64_t due_in(struct tpool *pool, int64_t delay)
{
    pool->time_seen = pool_now(pool);
    return time_after(pool->time_seen, delay);
}

static bool changes_watch(const struct tpool *pool, int64_t due)
{
    return due < pool->next_due || due <= pool->time_seen || pool->next_due == TPOOL_FOREVER;
}

static bool is_short_of_workers(const struct tpool *pool)
{
    return pool->worker_count < MAX(pool->settings.core, 1);
}

static int ensure_worker(struct tpool *pool)
{
    if (!is_short_of_workers(pool))
        return 0;
    int r = tpool_worker_add(pool, NULL);
    return pool->worker_count > 0 ? 0 : r;
}

/* The tasks that wait now get serials, by which to tell when the last of them has gone. */
static int put_in_order(struct tpool *pool, struct timed_job *timed)
{
    ring_revoke(&pool->ring);
    if (tpool_queue_list_all(pool) < 0)
        return -ENOMEM;
    timed->in_order = true;
    timed->last_ahead = pool->last_serial;
    return 0;
}

static int add(struct tpool *pool, const struct entry *entry, int64_t due, tpool_timer *timer)
{
    size_t limit = pool->settings.timer_limit ? pool->settings.timer_limit : DEFAULT_TIMER_LIMIT;
    if (pool_state(pool) != POOL_RUNNING)
        return -ESHUTDOWN;
    if (pool->timers.pending + pool->timers.held >= limit)
        return -EAGAIN;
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
    if (!task_is_valid(task) || !is_valid(timing))
        return -EINVAL;
    struct entry entry = { task->fn, task->arg, task->origin ? task->origin : origin, thread_id() };
    struct tpool_future *job = NULL;
    if (future || !task_is_plain(task) || timing->repeat != TPOOL_ONCE || timing->delay <= 0) {
        job = tpool_job_new_timed(pool, task, origin, future != NULL, timing);
        if (!job)
            return -ENOMEM;
        entry = job_entry(job);
    }

    tpool_timer added;
    pool_notice_fork(pool);
    lock_acquire(&pool->lock);
    int64_t due = due_in(pool, timing->delay);
    bool concerns_workers = is_short_of_workers(pool) || changes_watch(pool, due);
    int r = timing->delay <= 0 ? put_in_order(pool, job_timed(job)) : 0;
    if (r == 0)
        r = add(pool, &entry, due, &added);
    if (r == 0) { /* still under the lock, so that the task can read its own handles */
        if (job)
            job_timed(job)->timer = added;
        if (timer)
            *timer = added;
        if (future)
            *future = job;
    }
    unlock_timers(pool, concerns_workers);
    if (r < 0)
        tpool_job_free(job);
    return r;
}

static bool waits_for_queue(struct tpool *pool, struct tpool_future *job, bool queue_has_turn)
{
    if (!job || !job_timed(job)->in_order)
        return queue_has_turn && pool_load(pool).waiting > 0;
    const struct node *first = tpool_backlog_first(&pool->backlog);
    job_timed(job)->in_order = first && first->place.serial <= job_timed(job)->last_ahead;
    return job_timed(job)->in_order;
}

bool tpool_schedule_take(struct tpool *pool, struct work *work, bool queue_has_turn)
{
    if (pool->timers.pending == 0)
        return false;
    int64_t now = pool->time_seen = pool_now(pool);
    tpool_timer timer = tpool_heap_first_due(&pool->timers, now);
    if (!timer)
        return false;
    work->entry = tpool_heap_entry(&pool->timers, timer);
    if (waits_for_queue(pool, entry_job(&work->entry), queue_has_turn))
        return false;
    tpool_heap_hold_first(&pool->timers);
    work->timer = timer;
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
    tpool_worker_set_role(worker, ROLE_SEARCHER);
    tpool_pool_unlock(worker->pool);
}

/* After a run of a periodic task. If there will be no other, leaves *outcome as the final one. */
static bool repeat(struct tpool_worker *worker, struct tpool_future *job,
                   struct tpool_outcome *outcome)
{
    struct tpool *pool = worker->pool;
    struct timed_job *timed = job_timed(job);
    if (outcome->state == TPOOL_FAILED) {
        if (!timed->timing.keep_going)
            return false;
        struct tpool_task task = entry_task(&worker->work.entry);
        tpool_run_report(pool, &task, outcome);
    }

    pool_lock(pool);
    if (pool_state(pool) != POOL_RUNNING || !job_move(job, TPOOL_WAITING)) {
        tpool_pool_unlock(pool);
        *outcome = outcome_of(TPOOL_CANCELLED, 0, outcome->origin, outcome->thread);
        return false;
    }
    int64_t last_due = tpool_heap_deadline(&pool->timers, timed->timer);
    tpool_heap_rearm(&pool->timers, timed->timer,
                     timed->is_reset ? timed->reset_to : next_due(pool, &timed->timing, last_due));
    timed->is_reset = false;
    end_run(worker);
    return true;
}

void tpool_schedule_conclude(struct tpool_worker *worker, struct tpool_outcome *outcome)
{
    struct tpool *pool = worker->pool;
    struct tpool_future *job = entry_job(&worker->work.entry);
    if (job_is_periodic(job) && repeat(worker, job, outcome))
        return;
    tpool_run_conclude(pool, &worker->work.entry, NULL, outcome);

    /* Under one lock, so that the handle and the future end together. */
    pool_lock(pool);
    tpool_schedule_remove(pool, worker->work.timer);
    tpool_job_publish_locked(pool, job);
    end_run(worker);
}

static int reset_running(struct tpool *pool, tpool_timer timer, int64_t due)
{
    struct entry entry = tpool_heap_entry(&pool->timers, timer);
    struct tpool_future *job = entry_job(&entry);
    if (!job_is_periodic(job) || job_is_final(atomic_load(&job->word)))
        return -ENOENT;
    job_timed(job)->is_reset = true;
    job_timed(job)->reset_to = due;
    return 0;
}

int tpool_timer_reset(struct tpool *pool, tpool_timer timer, int64_t delay)
{
    lock_acquire(&pool->lock);
    int64_t due = due_in(pool, delay);
    int r = -ENOENT;
    /* After shutdown only timers that are due are left, and they must not hold it up. */
    if (pool_state(pool) == POOL_RUNNING) {
        r = tpool_timers_reset(&pool->timers, timer, due);
        if (r == -ENOENT && tpool_heap_status(&pool->timers, timer))
            r = reset_running(pool, timer, due);
    }
    unlock_timers(pool, r == 0 && changes_watch(pool, due));
    return r;
}

bool tpool_timer_cancel(struct tpool *pool, tpool_timer timer)
{
    lock_acquire(&pool->lock);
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
    unlock_timers(pool, pending && (pool->timers.pending == 0 || pool->idle_awaited));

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

static bool is_my_timer(const struct tpool *pool, tpool_timer timer)
{
    for (const struct run *run = tpool_current_run; run; run = run->outer) {
        const struct tpool_worker *worker = run->root->worker;
        if (worker && run->root == &worker->run && worker->pool == pool && timer &&
            worker->work.timer == timer)
            return true;
    }
    return false;
}

int tpool_timer_wait(struct tpool *pool, tpool_timer timer, int64_t timeout)
{
    if (timeout > 0 && is_my_timer(pool, timer))
        return -EDEADLK;
    int64_t deadline = deadline_in(timeout);
    bool exists;
    lock_acquire(&pool->lock);
    while ((exists = tpool_heap_status(&pool->timers, timer)) && !deadline_passed(deadline)) {
        uint32_t seen = load_relaxed(&pool->timer_ends);
        pool->timer_waiters++;
        lock_release(&pool->lock);
        tpool_sleep_on(pool, any_change(&pool->timer_ends, seen), deadline);
        lock_acquire(&pool->lock);
        pool->timer_waiters--;
    }
    lock_release(&pool->lock);
    return exists ? -ETIMEDOUT : 0;
}
