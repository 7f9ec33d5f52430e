#include "engine/gate.h"

#include "engine/due.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/timers.h"

/* A schedule that comes round sooner is too frequent to wait for the disk. */
#define GATED_PERIOD USEC_MIN

/* A batch, flow or folder of short runs would spend its time waiting for syncs. So one sync also
 * records the runs that are likely to start in this time. A power cut makes them `lost`, started or
 * not, and so that is undone for any that has not started a little later. */
#define RECORD_AHEAD (50 * USEC_MS)
#define RECORD_AHEAD_UNDONE USEC_SEC
enum { RECORD_AHEAD_MOST = 256, RECORD_AHEAD_SEARCH = 4096 };

static bool comes_round_soon(const struct run *run)
{
    const struct schedule *schedule = &run->task->conf->schedule;
    usec_t due = run->spec.scheduled;
    if (follows_wall(run->task))
        return schedule_next(schedule, due) < due + GATED_PERIOD;
    return schedule->kind != SCHEDULE_REBOOT && schedule->period < GATED_PERIOD;
}

static enum durability gate_durability(const struct run *run)
{
    /* A task with no action ends in the commit that starts it, so only a client needs the wait. */
    const struct task_conf *conf = run->task->conf;
    if (conf->action == ACTION_NONE && !conf->only_if && run->spec.cause != CAUSE_REQUEST)
        return COMMIT_BEHIND;
    if (lease_is_gate(run))
        return COMMIT_BEHIND;
    if (run_is_owed(run) || !comes_round_soon(run))
        return COMMIT_SYNCED;

    /* Through a kill, a supervisor's record stands in for the write. */
    return follows_wall(run->task) && !run_is_supervised(run) ? COMMIT_WRITTEN : COMMIT_BEHIND;
}

static void record_start(struct run *run)
{
    enum durability durability = gate_durability(run);
    records_save_run(run, started_state(run));
    if (durability != COMMIT_BEHIND)
        run->start_commit = records_await(run->task->engine, durability);
}

void gate_undo_ahead(void *arg)
{
    struct engine *engine = arg;
    timer_clear(engine, &engine->recorded_ahead_timer);
    for (unsigned i = 0; i < engine->recorded_ahead->len; i++) {
        struct run *run = run_find(engine, g_array_index(engine->recorded_ahead, uint64_t, i));
        if (run && run->start_commit && run->state <= RUN_QUEUED) {
            run->start_commit = 0;
            records_save_run(run, SAVED_OWED);
            records_require(engine, COMMIT_SYNCED);
        }
    }
    g_array_set_size(engine->recorded_ahead, 0);
}

static bool belongs_with(const struct run *next, const struct run *run)
{
    return run->flow ? next->flow == run->flow
                     : next->batch == run->batch && next->task == run->task;
}

/* Of those that belong with it. Others in its pool say nothing of how long the next will take. */
static usec_t last_duration_of(const struct run *run)
{
    const struct task_health *health = &run->task->record.health;
    return run->batch                                               ? run->batch->last_duration
           : run->flow                                              ? run->flow->last_duration
           : run->spec.cause == CAUSE_FILE && health->last_finished ? health->last_duration
                                                                    : USEC_NEVER;
}

static bool may_be_recorded_ahead(const struct run *run)
{
    const struct task_conf *conf = run->task->conf;
    bool awaits_others = run->state == RUN_DELAYED || (run->state == RUN_AFTER && !run->flow);
    return !run->start_commit && run->state <= RUN_QUEUED && !awaits_others && !conf->locks &&
           !conf->shared_locks && run_is_supervised(run) && !is_fleet_task(run->task);
}

/* Records the runs that were made after this one and belong with it, as many as its pool will soon
 * have places for. */
static void record_ahead(const struct run *run)
{
    struct engine *engine = run->task->engine;
    int64_t count = RECORD_AHEAD / MAX(last_duration_of(run), 1);
    if (!count || engine->phase != PHASE_RUNNING)
        return;
    count *= tpool_get_stats(run->placed_in->places).active;
    count = MIN(count, RECORD_AHEAD_MOST);
    GList *link = run->engine_link.next;
    for (int seen = 0; link && count && seen < RECORD_AHEAD_SEARCH; link = link->next, seen++) {
        struct run *next = link->data;
        if (!belongs_with(next, run))
            continue;
        count--;
        if (may_be_recorded_ahead(next)) {
            record_start(next);
            g_array_append_val(engine->recorded_ahead, next->spec.id);
        }
    }
    if (engine->recorded_ahead->len && !engine->recorded_ahead_timer)
        timer_set(engine, &engine->recorded_ahead_timer, engine->now + RECORD_AHEAD_UNDONE,
                  gate_undo_ahead, engine);
}

void gate_enter(struct run *run)
{
    run_move(run, ON_ALL_TAKEN);
    due_run_is_stored(run);
    if (!run->start_commit || run->locks) { /* the store must know its locks */
        record_start(run);
        if (run->start_commit)
            record_ahead(run);
    }
    if (records_are_written(run->task->engine, run->start_commit))
        run_move_to_front(run);
}

struct run *gate_next(struct engine *engine)
{
    struct run *run = g_queue_peek_head(&engine->starting);
    return run && records_are_written(engine, run->start_commit) ? run : NULL;
}
