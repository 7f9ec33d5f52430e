#include "engine/stop.h"

#include "base/text.h"
#include "engine/admission.h"
#include "engine/answers.h"
#include "engine/batch.h"
#include "engine/cancel.h"
#include "engine/due.h"
#include "engine/ending.h"
#include "engine/feeding.h"
#include "engine/fleet_runs.h"
#include "engine/gate.h"
#include "engine/intake.h"
#include "engine/locks.h"
#include "engine/place.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/timers.h"
#include "schedule/duration.h"

#include <inttypes.h>

/* After KILL only an in-process plugin, or a process stuck in the kernel, is still there. */
#define KILL_GRACE (5 * USEC_SEC)

/* Nothing is scheduled while a restart waits for the fleet's answers. */
#define CLAIM_GRACE (100 * USEC_MS)

static void keep(struct run *run)
{
    bool is_saved = run_is_owed(run) && !run->start_commit;
    place_give_back(run);
    run_answer(run, NULL);
    run_move(run, ON_DAEMON_LEAVING);
    run->start_commit = 0;
    if (is_saved)
        return;
    due_run_is_stored(run);
    run->is_stored = true;
    records_save_run(run, SAVED_OWED);
    records_require(run->task->engine, COMMIT_WRITTEN);
}

/* A batch gets one entry for all its runs. */
static void log_kept(struct run *run)
{
    const struct batch *batch = run->batch;
    if (batch && (batch->runs[RUN_KEPT] || batch->cancel_from))
        return;
    uint64_t count = !batch ? 1
                            : batch->commands + batch->runs[RUN_READY] + batch->runs[RUN_BLOCKED] +
                                  batch->runs[RUN_QUEUED];
    struct event event = rejection_event(run, "shutdown", count);
    if (count > 1) {
        event.run = 0;
        event.argv = NULL;
    }
    tally(run->task->engine, run->task, &event);
}

void stop_turn_away(struct run *run)
{
    if (intake_give_back(run))
        return;
    run_release_lease(run, RESULT_NONE);
    if (run->task->engine->restart) {
        keep(run);
    } else if (run_is_owed(run)) {
        log_kept(run);
        keep(run);
    } else {
        struct event event = rejection_event(run, "shutdown", 1);
        rejection_drop(run, &event, RESULT_NONE);
    }
}

bool is_too_late_for(const struct run *run)
{
    const struct engine *engine = run->task->engine;
    return engine->phase != PHASE_RUNNING || (engine->restart && !run_is_supervised(run));
}

static void turn_waiting_runs_away(struct engine *engine)
{
    for (unsigned i = 0; i < engine->tasks->len; i++)
        due_arm(engine->tasks->pdata[i], USEC_NEVER);
    batches_wake(engine);
    gate_undo_ahead(engine);

    for (GList *link = engine->unfinished.head; link; link = link->next) {
        struct run *run = link->data;
        bool waits_on = run->state <= RUN_DELAYED && run_is_owed(run);
        if (run->state <= RUN_QUEUED && !waits_on &&
            (run->state != RUN_QUEUED || place_withdraw(run)))
            stop_turn_away(run);
    }
}

/* A restart leaves the supervised ones alone. */
static bool must_end(const struct run *run)
{
    return !run->task->engine->restart || !run_is_supervised(run);
}

/* Returns the longest kill_after among them. */
static usec_t stop_running(struct engine *engine, enum stop_level level)
{
    usec_t longest = 0;
    for (GList *link = engine->running.head; link; link = link->next) {
        struct run *run = link->data;
        if (!must_end(run))
            continue;
        longest = MAX(longest, run->attempt->job.deadlines.kill_after);
        if (level != STOP_NONE)
            run_stop(run, RESULT_INTERRUPTED, level);
    }
    return longest;
}

usec_t stop_limit(struct engine *engine)
{
    return engine->config->stop_timeout + stop_running(engine, STOP_NONE) + KILL_GRACE;
}

static void complete(struct engine *engine)
{
    for (GList *link = engine->running.head; link; link = link->next) {
        const struct run *run = link->data;
        if (must_end(run))
            tally_say(engine, EVENT_TROUBLE, run->pool->name, NULL,
                      "%s (run %" PRIu64 ") will not stop, and is left to the next start",
                      run->task->name, run->spec.id);
    }
    for (unsigned i = 0; !engine->restart && i < engine->pools->len; i++) {
        struct pool *pool = engine->pools->pdata[i];
        pool_keep_size(pool, false);
        if (!pool_stats(pool).active)
            pool_announce_end(pool);
    }

    engine->marks.restarted_at = engine->restart ? engine->now_wall : 0;
    records_save_marks(engine);
    records_require(engine, COMMIT_WRITTEN);
    timer_clear(engine, &engine->stop_timer);
    engine->phase = PHASE_STOPPED;
}

static void announce_stop(struct engine *engine)
{
    g_autofree char *timeout = duration_format(engine->config->stop_timeout);
    unsigned count = engine->claiming.length + engine->starting.length + engine->running.length;
    if (count)
        tally_say(engine, EVENT_STOPPING, NULL, NULL,
                  "stopping: waiting up to %s for %u running task%s", timeout, count,
                  plural(count));
    else
        tally_say(engine, EVENT_STOPPING, NULL, NULL, "stopping");
}

static void next_phase(void *arg)
{
    struct engine *engine = arg;
    usec_t wait;
    switch (engine->phase) {
    case PHASE_RUNNING:
    case PHASE_LEAVE:
        engine->phase = PHASE_WAIT;
        announce_stop(engine);
        turn_waiting_runs_away(engine);
        wait = engine->config->stop_timeout;
        break;
    case PHASE_WAIT:
        engine->phase = PHASE_TERM;
        wait = stop_running(engine, STOP_TERM);
        break;
    case PHASE_TERM:
        engine->phase = PHASE_KILL;
        stop_running(engine, STOP_KILL);
        wait = KILL_GRACE;
        break;
    case PHASE_KILL:
        complete(engine);
        return;
    default:
        return;
    }
    timer_set(engine, &engine->stop_timer, engine->now + wait, next_phase, engine);
}

void stop_request(struct engine *engine)
{
    if (engine->phase == PHASE_STOPPED)
        return;
    if (engine->restart)
        engine->phase = MIN(engine->phase, PHASE_LEAVE);
    engine->restart = RESTART_NONE;

    /* Cutting the last wait short would only turn an interrupted run into a lost one. */
    if (engine->phase != PHASE_KILL)
        next_phase(engine);
}

static void give_up_on_claims(void *arg)
{
    struct engine *engine = arg;
    while (engine->claiming.length)
        keep(g_queue_peek_head(&engine->claiming));
}

static void leave(struct engine *engine)
{
    unsigned count = engine->running.length + engine->starting.length - engine->unsupervised;
    engine->phase = PHASE_LEAVE;
    if (count)
        tally_say(engine, EVENT_STOPPING, NULL, NULL, "restarting, with %u run%s left running",
                  count, plural(count));
    else
        tally_say(engine, EVENT_STOPPING, NULL, NULL, "restarting");
    turn_waiting_runs_away(engine);
    timer_set(engine, &engine->stop_timer, engine->now + CLAIM_GRACE, give_up_on_claims, engine);
}

bool restart_prepare(struct engine *engine)
{
    if (engine->phase == PHASE_RUNNING && !engine->restart)
        engine->restart = engine->unsupervised ? RESTART_AWAITS_PLUGINS : RESTART_PREPARED;
    return !engine->unsupervised;
}

void restart_cancel(struct engine *engine)
{
    if (!engine->restart || engine->restart == RESTART_ORDERED)
        return;
    engine->restart = RESTART_NONE;
    for (GList *link = engine->unfinished.head; link; link = link->next)
        if (((struct run *)link->data)->state == RUN_KEPT)
            locks_await(link->data);
}

void restart_request(struct engine *engine, bool interrupt)
{
    if (engine->phase > PHASE_LEAVE)
        return;
    engine->restart = RESTART_ORDERED;
    if (!interrupt)
        return;
    if (engine->phase == PHASE_RUNNING)
        leave(engine);
    engine->phase = PHASE_WAIT;
    next_phase(engine);
}

bool stop_advance(struct engine *engine)
{
    if (engine->restart == RESTART_AWAITS_PLUGINS && !engine->unsupervised) {
        engine->restart = RESTART_PREPARED;
        if (engine->options.plugins_ended)
            engine->options.plugins_ended(engine->options.context);
    }
    bool is_leaving = engine->phase != PHASE_RUNNING || engine->restart == RESTART_ORDERED;
    bool awaits_runs = engine->restart ? engine->unsupervised : engine->running.length;
    if (!is_leaving || awaits_runs || engine->storing_batches.length)
        return false;
    if (engine->phase == PHASE_RUNNING)
        leave(engine);
    else if (!engine->claiming.length && !engine->starting.length && !engine->answers.length)
        complete(engine);
    else
        return false;
    return true;
}
