/* Stepped pools: the caller makes the moves that worker_loop.c makes for a thread. */
#include "pool.h"

static void unlock_and_notify(struct tpool *pool)
{
    if (tpool_room_hook_is_due(pool)) {
        tpool_pool_unlock(pool);
        pool->hooks.room(pool, pool->context);
        pool_lock(pool);
    }
    tpool_pool_unlock_and_tidy(pool);
}

static struct tpool_worker *take_parked(struct tpool *pool)
{
    if (list_is_empty(&pool->parked))
        return NULL;
    struct tpool_worker *worker = worker_in_queue(pool->parked.previous);
    tpool_worker_unpark(worker);
    if (tpool_worker_take(worker))
        return worker;
    tpool_worker_park(worker, worker->idle_since);
    return NULL;
}

/* Of a new worker's first task and one handed to an idle worker, the earlier goes first. */
static struct tpool_worker *take_next(struct tpool *pool)
{
    if (list_is_empty(&pool->starters))
        return take_parked(pool);
    struct tpool_worker *starter = worker_in_queue(pool->starters.next);
    struct node *queued = tpool_backlog_first(&pool->backlog);
    struct tpool_worker *worker =
        queued && queued->place.serial < starter->serial ? take_parked(pool) : NULL;
    if (worker)
        return worker;
    list_remove(&starter->queue);
    return starter;
}

static void finish(struct tpool_worker *worker, int code)
{
    struct tpool *pool = worker->pool;
    struct tpool_future *job = tpool_worker_conclude(worker, code);
    pool_lock(pool);
    tpool_worker_park(worker, pool_now(pool));
    if (worker->outdated)
        tpool_worker_replace(worker);
    tpool_workers_remove_surplus(pool);
    tpool_job_publish_locked(pool, job);
    unlock_and_notify(pool);
}

/* False if the worker's task has been cancelled, or is to be skipped. */
static bool begin(struct tpool_worker *worker, struct tpool_step *step)
{
    if (!run_start(&worker->run, &worker->work.entry))
        return false;
    *step = (struct tpool_step){ .task = entry_task(&worker->work.entry),
                                 .worker = worker,
                                 .name = worker->name,
                                 .number = worker->number };
    return true;
}

bool tpool_step_take(struct tpool *pool, struct tpool_step *step)
{
    while (pool->stepped) {
        pool_lock(pool);
        struct tpool_worker *worker = take_next(pool);
        unlock_and_notify(pool);
        if (!worker)
            break;

        if (begin(worker, step))
            return true;
        finish(worker, code_without_call(worker->run.job));
    }
    return false;
}

int tpool_step_adopt(struct tpool *pool, const struct tpool_task *task, struct tpool_step *step)
{
    struct entry entry;
    int r = pool->stepped ? tpool_job_new_entry(pool, task, &entry) : -EINVAL;
    if (r < 0)
        return r;

    pool_lock(pool);
    r = pool_state(pool) == POOL_RUNNING ? tpool_worker_add(pool, &entry) : -ESHUTDOWN;
    struct tpool_worker *worker = r == 0 ? worker_in_queue(pool->starters.previous) : NULL;
    if (worker)
        list_remove(&worker->queue);
    tpool_pool_unlock(pool);

    if (worker)
        begin(worker, step);
    else
        tpool_job_free(entry_job(&entry));
    return r;
}

int tpool_step_run(const struct tpool_step *step)
{
    struct run *outer = tpool_current_run;
    tpool_current_run = &step->worker->run;
    int code = tpool_run_with_hooks(&step->worker->run, &step->worker->work.entry);
    tpool_current_run = outer;
    return code;
}

void tpool_step_finish(const struct tpool_step *step, int code)
{
    finish(step->worker, code);
}

/* The longest idle is first in the list. Returns when the next one expires. */
static int64_t expire_parked(struct tpool *pool, int64_t now)
{
    while (!list_is_empty(&pool->parked)) {
        struct tpool_worker *worker = worker_in_queue(pool->parked.next);
        struct load load = pool_load(pool);
        int64_t expiry = tpool_worker_expiry(worker, &load, now);
        if (expiry > now || expiry == TPOOL_FOREVER)
            return expiry;
        tpool_worker_remove(worker);
    }
    return TPOOL_FOREVER;
}

int64_t tpool_step_expire(struct tpool *pool)
{
    if (!pool->stepped)
        return TPOOL_FOREVER;
    pool_lock(pool);
    int64_t next = expire_parked(pool, pool_now(pool));
    if (pool_load(pool).takers > 0) {
        int64_t due = tpool_timers_next(&pool->timers);
        next = MIN(next, due);
    }
    unlock_and_notify(pool);
    return next;
}

size_t tpool_step_all(struct tpool *pool)
{
    size_t count = 0;
    tpool_step_expire(pool);
    for (struct tpool_step step; tpool_step_take(pool, &step); count++)
        tpool_step_finish(&step, tpool_step_run(&step));
    return count;
}

void tpool_step_abandon(struct tpool *pool)
{
    pool_lock(pool);
    while (!list_is_empty(&pool->workers)) {
        struct tpool_worker *worker = worker_in_pool(pool->workers.next);
        struct work work = worker->work;
        if (work.timer)
            tpool_schedule_remove(pool, work.timer);
        list_remove(&worker->queue);
        tpool_worker_remove(worker);
        tpool_pool_unlock(pool);
        tpool_run_drop(pool, &work.entry, TPOOL_CANCELLED);
        pool_lock(pool);
    }
    tpool_pool_unlock_and_tidy(pool);
}
