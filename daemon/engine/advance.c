#include "engine/advance.h"

#include "engine/admission.h"
#include "engine/aftermath.h"
#include "engine/answers.h"
#include "engine/attempt.h"
#include "engine/cancel.h"
#include "engine/conditions.h"
#include "engine/feeding.h"
#include "engine/gate.h"
#include "engine/intake.h"
#include "engine/lease.h"
#include "engine/locks.h"
#include "engine/messages.h"
#include "engine/place.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/stop.h"
#include "engine/timers.h"
#include "engine/turn.h"

static void ask_for_locks_again(struct run *run)
{
    place_give_back(run);
    locks_await(run);
}

/* A thousand may be queued. They must not all fail after `stop_after_failures`, nor run on into a
 * quiet time. */
static bool file_must_wait(struct run *run)
{
    const struct task *task = run->task;
    if (run->spec.cause != CAUSE_FILE || run_is_retrying(run))
        return false;
    const struct schedule *schedule = &task->conf->schedule;
    usec_t now = task->engine->now_wall, end = quiet_end(schedule->quiet, schedule->zone, now);
    run->spec.not_before = end == now ? 0 : end == USEC_NEVER ? now + USEC_DAY : end;
    return run->spec.not_before || task->record.health.paused != PAUSE_NONE;
}

static void wait_again(struct run *run)
{
    place_give_back(run);
    turn_give_back(run);
    run_proceed(run);
}

/* The run has left its pool's queue. */
static void take_up(struct run *run)
{
    const char *batch_cancelled_by = run->batch ? run->batch->saved.cancelled_by : NULL;
    if (run->cancelled || batch_cancelled_by)
        run_cancel(run, batch_cancelled_by);
    else if (is_too_late_for(run))
        stop_turn_away(run);
    else if (file_must_wait(run))
        wait_again(run);
    else if (!locks_are_current(run))
        ask_for_locks_again(run);
    else if (lease_is_needed(run))
        lease_claim(run);
    else
        gate_enter(run);
}

static void pool_step(struct pool *pool)
{
    if (admit_blocked(pool))
        return;
    struct run *run = place_take_next(pool);
    if (run) {
        take_up(run);
        return;
    }
    g_queue_unlink(&pool->engine->changed_pools, &pool->changed_link);
    pool->changed_link.data = NULL;
    intake_update(pool);
    pool_retire_if_drained(pool);
}

static void start(struct run *run)
{
    struct engine *engine = run->task->engine;
    attempt_start(run);
    if (engine->phase >= PHASE_TERM && !engine->restart && run->state == RUN_RUNNING)
        run_stop(run, RESULT_INTERRUPTED, engine->phase == PHASE_TERM ? STOP_TERM : STOP_KILL);
}

/* The order matters: a run's successor is offered the place that it has freed before those that
 * wait for room, and all that is due at one moment is admitted before any of it starts. */
static bool step(struct engine *engine)
{
    struct run *run;
    if ((run = g_queue_peek_head(&engine->ended)))
        aftermath(run);
    else if ((run = gate_next(engine)))
        start(run);
    else if ((run = g_queue_peek_head(&engine->ready)))
        (is_too_late_for(run) ? stop_turn_away : admit)(run);
    else if (engine->changed_batches.length)
        batch_step(g_queue_peek_head(&engine->changed_batches));
    else if (engine->changed_pools.length)
        pool_step(g_queue_peek_head(&engine->changed_pools));
    else if (engine->alerts.is_due && engine->phase == PHASE_RUNNING)
        tell_news(engine);
    else
        return stop_advance(engine);
    return true;
}

static void on_committed(void *arg, const char *error)
{
    struct engine *engine = arg;
    engine_lock(engine);
    engine->commits_answered++;
    if (engine->commits_answered == engine->end_commit && !error) {
        engine->forgotten_end = engine->committed_end;
        engine->options.runner->forget(engine->options.runner, engine->forgotten_end);
    }
    answers_send_written(engine);
    storing_continue(engine, error);
    engine_leave(engine);
}

/* The runner keeps the records of ended attempts until it hears that the store has them. */
static void await_ends(struct engine *engine)
{
    bool is_free =
        records_are_written(engine, engine->end_commit) || engine->phase == PHASE_STOPPED;
    if (!is_free || engine->marks.last_end == engine->forgotten_end)
        return;
    engine->committed_end = engine->marks.last_end;
    engine->end_commit = records_await(engine, COMMIT_BEHIND);
}

static void commit_staged(struct engine *engine)
{
    struct store *store = engine->options.store;
    if (!engine->staged)
        return;
    engine->commits_sent += engine->staged_is_awaited;
    store->commit(store, engine->next_id, engine->durability,
                  engine->staged_is_awaited ? on_committed : NULL, engine);
    engine->staged = engine->staged_is_awaited = false;
    engine->durability = COMMIT_BEHIND;
}

void engine_advance(struct engine *engine)
{
    if (engine->has_said_stopped)
        return;
    while (engine->phase != PHASE_STOPPED && step(engine))
        continue;
    await_ends(engine);
    commit_staged(engine);

    usec_t next = tpool_timers_next(engine->timers);
    if (next != engine->wake_at) {
        engine->wake_at = next;
        engine->options.clock->wake_at(engine->options.clock, next);
    }
    engine->has_said_stopped = engine->phase == PHASE_STOPPED;
    if (engine->has_said_stopped && engine->options.stopped)
        engine->options.stopped(engine->options.context);
}

void engine_leave(struct engine *engine)
{
    engine_advance(engine);
    engine_unlock(engine);
}

/* An end that comes too late is the next daemon's, which finds it in the record. */
void engine_job_ended(struct job *job)
{
    struct attempt *attempt = (struct attempt *)job;
    struct engine *engine = attempt->engine;
    engine_lock(engine);
    (engine->phase == PHASE_STOPPED ? attempt_free : attempt_finish)(attempt);
    engine_leave(engine);
}
