#include "engine/aftermath.h"

#include "engine/cancel.h"
#include "engine/chain.h"
#include "engine/conditions.h"
#include "engine/due.h"
#include "engine/ending.h"
#include "engine/fleet_flows.h"
#include "engine/flow.h"
#include "engine/health.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/task.h"
#include "engine/turn.h"

static void tell_batch(struct batch *batch, const struct ending *ending)
{
    const struct submission *submission = batch->saved.submission;
    if (!submission->is_batch)
        return;
    bool is_first_failure = ending->result != RESULT_OK && !batch->failed;
    batch->failed |= ending->result != RESULT_OK;
    if (ending->has_started)
        batch->last_duration = ending->duration;
    if (batch->failed || batch->unfinished == 1)
        dependency_resolve(batch->engine, batch->id, !batch->failed);
    if (is_first_failure && submission->fail_fast && batch->unfinished > 1)
        batch_cancel(batch, "--fail-fast");
}

static void end_flow(struct flow *flow, const struct run *last)
{
    struct engine *engine = flow->engine;
    GHashTableIter ended;
    g_hash_table_iter_init(&ended, flow->ended);
    for (void *id; g_hash_table_iter_next(&ended, &id, NULL);)
        records_forget_run(engine, *(uint64_t *)id);

    struct task *first = flow->first;
    bool held_delay = flow_holds_delay(flow);
    fleet_flow_ends(flow);
    flow_free(flow);
    if (!first)
        return;
    if (held_delay && !due_delay_awaits_run(first, last))
        due_restart_delay(first);
    line_advance(first);
    task_free_if_done(first);
}

static void tell_flow(struct run *run)
{
    struct engine *engine = run->task->engine;
    struct saved_run ended = {
        .task = run->task->name,
        .state = SAVED_ENDED,
        .has_succeeded = run->ending->result == RESULT_OK,
        .fails_flow = run->ending->fails_flow,
        .printed = run->ending->printed,
        .spec = run->spec,
    };
    ended.spec.input = NULL;
    records_save_ended(engine, &ended);
    struct flow *flow = flow_add_ended(engine, run->task, &ended);
    g_queue_unlink(&g_steal_pointer(&run->flow)->runs, &run->flow_link);
    if (run->ending->has_started && run->task->conf->action != ACTION_NONE)
        flow->last_duration = run->ending->duration;

    step_resolve(flow, run->task->name);
    if (flow->failed || !flow->runs.length)
        dependency_resolve(engine, flow->id, !flow->failed);

    if (flow->runs.length)
        flow_skip_if_stuck(flow);
    else
        end_flow(flow, run);
}

void aftermath(struct run *run)
{
    struct task *task = run->task;
    const struct ending *ending = run->ending;

    if (ending->result != RESULT_NONE) {
        health_note_result(task, ending->result, ending->duration);
        chain_add_steps(run);
    }
    if (ending->result != RESULT_NONE && ending->last)
        chain_follow(task, ending->last, ending->result, ending->output);
    due_run_ends(run, ending->has_started);
    if (!run->flow || run->spec.flow)
        dependency_resolve(task->engine, run->spec.id, ending->result == RESULT_OK);
    if (run->flow)
        tell_flow(run);
    if (run->batch)
        tell_batch(run->batch, ending);

    turn_give_back(run);
    ending_free(run->ending);
    run_free(run);
    task_free_if_done(task);
}
