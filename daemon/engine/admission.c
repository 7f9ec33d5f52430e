#include "engine/admission.h"

#include "engine/attempt.h"
#include "engine/ending.h"
#include "engine/monitor.h"
#include "engine/pool.h"
#include "engine/rejection.h"
#include "engine/run.h"
#include "engine/stop.h"

#include <errno.h>

#define THREAD_RETRY USEC_SEC

struct pool *pool_for(const struct run *run)
{
    if (run->pool)
        return run->pool;

    struct engine *engine = run->task->engine;
    const struct submission *submission = run->spec.submission;
    struct pool *pool = submission ? pool_find(engine, submission->pool) : run->task->pool;

    /* A run that is owed outlives the pool that it named. */
    return pool ? pool : pool_find(engine, submission ? POOL_SUBMITTED : POOL_DEFAULT);
}

int priority_of(const struct run *run)
{
    return run->spec.submission ? run->spec.submission->priority : run->task->conf->priority;
}

static void release_schedule(struct run *run)
{
    if (run->task->held_back == run->spec.id)
        run->task->held_back = 0;
}

int admission_offer(struct run *run, struct pool *host)
{
    struct tpool_task task = { .fn = attempt_work, .arg = run, .priority = priority_of(run) };
    int r = tpool_offer(host->threads, &task, &run->ticket);
    if (r < 0)
        return r;

    run->host = host;
    host->held++;
    run->state = RUN_QUEUED;
    if (run->patient)
        run_append(run, &host->yielding, RUN_QUEUED);
    else
        run_unlist(run);
    if (host == run->pool)
        release_schedule(run);
    run_answer(run, NULL);
    return 0;
}

void admission_unhost(struct run *run)
{
    run_unlist(run);
    if (run->host)
        run->host->held--;
    run->host = NULL;
}

static void on_thread_retry(void *arg)
{
    admit_waiting(arg);
}

static void offer_blocked(struct pool *pool)
{
    struct engine *engine = pool->engine;
    struct run *run;
    while ((run = g_queue_peek_head(&pool->blocked))) {
        if (admission_offer(run, pool) == 0)
            continue;
        tpool_arm_room(pool->threads);
        int r = admission_offer(run, pool);
        if (r == 0)
            continue;
        /* With no thread there may be no worker to report room. */
        if (r != -EAGAIN)
            timer_set(engine, &pool->retry_timer, engine->now + THREAD_RETRY, on_thread_retry,
                      pool);
        return;
    }
}

void admit_waiting(struct pool *pool)
{
    if (pool->engine->phase != PHASE_RUNNING)
        return;
    struct run *run;
    while ((run = g_queue_peek_head(&pool->imminent)))
        if (admission_offer(run, pool) < 0)
            run_make_ready(run);
    offer_blocked(pool);
}

void admission_wait_for_room(struct run *run)
{
    run_append(run, &run->pool->blocked, RUN_BLOCKED);
    offer_blocked(run->pool);
}

bool admission_withdraw(struct run *run)
{
    struct pool *host = run->host;
    if (!host)
        return true;
    if (!tpool_withdraw(host->threads, run->ticket))
        return false;
    admission_unhost(run);
    admit_waiting(host);
    return true;
}

void admission_leave(struct run *run)
{
    struct pool *pool = g_steal_pointer(&run->pool);
    admission_unhost(run);
    release_schedule(run);
    if (pool) {
        pool->members--;
        pool_retire_if_drained(pool);
    }
}

/* A batch keeps its pool's queue full, which must not get the pool's other runs rejected. */
static bool take_back_patient_run(struct pool *pool)
{
    struct run *run;
    while ((run = g_queue_peek_tail(&pool->yielding))) {
        run_unlist(run);
        if (tpool_withdraw(pool->threads, run->ticket)) {
            admission_unhost(run);
            run_prepend(run, &pool->blocked, RUN_BLOCKED);
            return true;
        }
    }
    return false;
}

/* A run ends, and its successor is offered, a moment before its worker is free. */
static bool room_is_imminent(struct pool *pool)
{
    struct tpool_stats stats = tpool_get_stats(pool->threads);
    return !pool->paused && stats.active + stats.queued > pool->held + pool->imminent.length;
}

static void admit_to_full_pool(struct run *run)
{
    struct pool *pool = run->pool;
    tpool_arm_room(pool->threads);
    bool imminent = room_is_imminent(pool);

    int r = admission_offer(run, pool);
    while (r == -EAGAIN && take_back_patient_run(pool))
        r = admission_offer(run, pool);

    if (r == -EAGAIN && imminent)
        run_append(run, &pool->imminent, RUN_BLOCKED);
    else if (r < 0)
        reject(run, r);
}

static bool others_wait_first(struct pool *pool)
{
    const struct run *first = g_queue_peek_head(&pool->blocked);
    return first && !first->patient && pool->conf.on_reject == REJECT_BLOCK;
}

static void admit(struct run *run)
{
    if (!run->pool) {
        run->pool = pool_for(run);
        run->pool->members++;
    }
    if (run->patient)
        admission_wait_for_room(run);
    else if (others_wait_first(run->pool))
        reject(run, -EAGAIN);
    else if (admission_offer(run, run->pool) < 0)
        admit_to_full_pool(run);
}

void admit_ready(struct engine *engine)
{
    struct run *run;
    while ((run = g_queue_peek_head(&engine->ready))) {
        run_unlist(run);
        if (run->doomed)
            run_skip(run, "dependency", run->spec.after);
        else if (engine->phase != PHASE_RUNNING)
            stop_shelve(run);
        else
            admit(run);
    }
}
