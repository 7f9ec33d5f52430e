/* A run waits for its conditions, then takes its resources in one order, then passes the gate. It
 * skips each wait that does not apply, and may end in any state.
 *
 *       conditions      its turn   its locks      a place in its pool     a lease    the gate
 *   NEW > AFTER > DELAYED > IN_LINE > LOCKING > READY > BLOCKED <> QUEUED > CLAIMING > STARTING
 *    |             ^   ^                                                       |        |   ^
 *    |             |   '---------------------- the fleet is busy --------------'        v only_if
 *    |             '-------------------------- a retry ------------------------------- RUNNING
 *    '---------------------------------------- adopted ---------------------------------^
 *
 * When the daemon leaves, a run that has not reached the gate ends, or is KEPT for the next one.
 *
 * A move only changes the state and the lists. engine_advance() does what is then to be done for
 * the runs that are READY, STARTING or ENDED. So one run's end can free the next, and that one be
 * rejected in turn, with no recursion. */
#include "engine/run.h"

#include "engine/batch.h"
#include "engine/tally.h"
#include "engine/timers.h"

#include <inttypes.h>

#define IN(state) (1U << RUN_##state)
#define UP_TO(state) (2 * IN(state) - 1)

static const struct {
    unsigned from;
    enum run_state to;
} moves[] = {
    [ON_OTHER_RUN_UNFINISHED] = { IN(NEW), RUN_AFTER },
    /* QUEUED, in these two: a file's run, in a quiet time or after its task was paused. */
    [ON_TOO_EARLY] = { UP_TO(AFTER) | IN(QUEUED), RUN_DELAYED },
    [ON_TASK_BUSY] = { UP_TO(DELAYED) | IN(QUEUED), RUN_IN_LINE },
    /* QUEUED: a reload has changed its locks. KEPT: a restart was called off. */
    [ON_LOCK_HELD] = { UP_TO(LOCKING) | IN(QUEUED) | IN(KEPT), RUN_LOCKING },
    [ON_READY] = { UP_TO(LOCKING) | IN(QUEUED) | IN(KEPT), RUN_READY },
    [ON_POOL_FULL] = { IN(READY) | IN(QUEUED), RUN_BLOCKED },
    [ON_ADMITTED] = { IN(READY) | IN(BLOCKED), RUN_QUEUED },
    [ON_FLEET_ASKED] = { IN(QUEUED), RUN_CLAIMING },
    [ON_FLEET_BUSY] = { IN(READY) | IN(CLAIMING), RUN_DELAYED },
    [ON_ALL_TAKEN] = { IN(QUEUED) | IN(CLAIMING), RUN_STARTING },
    [ON_START_RECORDED] = { IN(STARTING), RUN_RUNNING },
    [ON_ADOPTED] = { IN(NEW), RUN_RUNNING },
    [ON_CONDITION_MET] = { IN(RUNNING), RUN_STARTING },
    [ON_RETRY] = { IN(RUNNING) | IN(DELAYED), RUN_DELAYED },
    [ON_DAEMON_LEAVING] = { UP_TO(CLAIMING), RUN_KEPT },
    [ON_LAST_EVENT] = { UP_TO(KEPT), RUN_ENDED },
};

static GQueue *list_for(const struct run *run)
{
    struct engine *engine = run->task->engine;
    switch (run->state) {
    case RUN_AFTER:
        return run->batch ? &run->batch->held : NULL;
    case RUN_IN_LINE:
        return &run->task->line;
    case RUN_READY:
        return &engine->ready;
    case RUN_BLOCKED:
        return &run->pool->blocked;
    case RUN_QUEUED:
        return run->waits_for_room ? &run->placed_in->displaceable : NULL;
    case RUN_CLAIMING:
        return &engine->claiming;
    case RUN_STARTING:
        return &engine->starting;
    case RUN_RUNNING:
        return &engine->running;
    case RUN_ENDED:
        return &engine->ended;
    default:
        return NULL;
    }
}

static void count_state(const struct run *run, int change)
{
    struct task *task = run->task;
    bool is_unstarted = run->state < RUN_STARTING;
    task->running += run_is_active(run) ? change : 0;
    task->unstarted += is_unstarted && !run_is_owed(run) ? change : 0;
    if (run->spec.cause == CAUSE_CHAIN) {
        task->chained += is_unstarted && !run->spec.after && run->spec.attempt == 1 ? change : 0;
        task->steps_in_line += run->state == RUN_IN_LINE ? change : 0;
    }
    if (run->flow)
        run->flow->waiting += run->state == RUN_AFTER ? change : 0;
    if (run->batch)
        run->batch->runs[run->state] += change;
}

static void leave_state(struct run *run)
{
    count_state(run, -1);
    timer_clear(run->task->engine, &run->timer);
    if (run->list)
        g_queue_unlink(run->list, &run->link);
}

void run_move(struct run *run, enum run_event event)
{
    if (!(moves[event].from & 1U << run->state))
        g_error("run %" PRIu64 " had event %d in state %d", run->spec.id, event, run->state);
    leave_state(run);
    run->state = moves[event].to;
    count_state(run, 1);
    run->list = list_for(run);
    if (run->list)
        g_queue_push_tail_link(run->list, &run->link);
    if (run->batch)
        batch_changed(run->batch);
}

void run_make_owed(struct run *run)
{
    count_state(run, -1);
    run->is_stored = run->waits_for_room = true;
    count_state(run, 1);
}

void run_move_to_front(struct run *run)
{
    g_queue_unlink(run->list, &run->link);
    g_queue_push_head_link(run->list, &run->link);
}

static struct run *add_run(struct task *task, struct batch *batch, const struct run_spec *spec,
                           bool is_restored)
{
    struct engine *engine = task->engine;
    struct run *run = g_new(struct run, 1);
    *run = (struct run){
        .spec = *spec,
        .task = task,
        .batch = batch,
        .waits_for_room = is_restored || spec->after || spec->cause == CAUSE_RERUN ||
                          spec->cause == CAUSE_FILE || task->conf->sends_messages ||
                          (batch && spec->submission->is_batch),
        .state = RUN_NEW,
        .due = engine->now,
        .link.data = run,
        .task_link.data = run,
        .flow_link.data = run,
        .engine_link.data = run,
    };
    run->is_stored = is_restored || !run_is_scheduled(run);
    if (!run->spec.id)
        run->spec.id = engine->next_id++;
    run->spec.attempt = MAX(spec->attempt, 1);
    run->spec.first_attempt = MAX(spec->first_attempt, 1);
    if (!spec->flow && !spec->params)
        run->spec.params = g_strdupv((char **)task->conf->params);

    g_hash_table_insert(engine->runs, &run->spec.id, run);
    g_queue_push_tail_link(&task->runs, &run->task_link);
    g_queue_push_tail_link(&engine->unfinished, &run->engine_link);
    count_state(run, 1);
    return run;
}

struct run *run_new(struct task *task, const struct run_spec *spec)
{
    tally_new_runs(task, 1);
    return add_run(task, NULL, spec, false);
}

struct run *run_new_restored(struct task *task, const struct run_spec *spec)
{
    struct batch *batch = spec->submission ? batch_find(task->engine, spec->submission->id) : NULL;
    if (batch)
        batch->unfinished++;
    tally_new_runs(task, 1);
    return add_run(task, batch, spec, true);
}

struct run *run_new_submitted(struct batch *batch, const struct run_spec *spec)
{
    /* One that an earlier daemon accepted can no longer be rejected: its client has gone. */
    return add_run(batch->engine->submitted, batch, spec, !batch->client.done);
}

void run_free(struct run *run)
{
    struct engine *engine = run->task->engine;
    leave_state(run);
    g_queue_unlink(&run->task->runs, &run->task_link);
    g_queue_unlink(&engine->unfinished, &run->engine_link);
    if (run->flow)
        g_queue_unlink(&run->flow->runs, &run->flow_link);
    g_hash_table_remove(engine->runs, &run->spec.id);
    if (run->batch) {
        run->batch->unfinished--;
        batch_free_if_done(run->batch);
    }
    task_conf_unref(run->step_conf);
    run_spec_clear(&run->spec);
    g_free(run);
}

struct task *task_find(struct engine *engine, const char *name)
{
    struct task *task = g_hash_table_lookup(engine->tasks_by_name, name);
    return task && !task->removed ? task : NULL;
}

struct task *task_find_for_run(struct engine *engine, const char *name, uint64_t id)
{
    struct task *task = task_find(engine, name);
    if (!task || id >= task->record.tenure.first_run)
        return task;
    return task->conf->owner || task->record.tenure.follows_other_owner ? NULL : task;
}

struct task *task_find_as_target(struct engine *engine, const char *name)
{
    struct task *task = task_find(engine, name);
    return task && !task->conf->owner ? task : NULL;
}

struct run *run_find(struct engine *engine, uint64_t id)
{
    return g_hash_table_lookup(engine->runs, &id);
}

uint64_t unfinished_count(struct engine *engine, uint64_t id)
{
    const struct flow *flow = g_hash_table_lookup(engine->flows, &id);
    if (flow || run_find(engine, id))
        return flow ? flow->runs.length : 1;
    const struct batch *batch = batch_find(engine, id);
    return batch ? batch->unfinished : command_find(engine, id).batch != NULL;
}
