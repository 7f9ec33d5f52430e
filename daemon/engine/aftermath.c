#include "engine/aftermath.h"

#include "engine/cancel.h"
#include "engine/chain.h"
#include "engine/conditions.h"
#include "engine/due.h"
#include "engine/ending.h"
#include "engine/health.h"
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

void aftermath(struct run *run)
{
    struct task *task = run->task;
    const struct ending *ending = run->ending;

    due_run_ends(run, ending->has_started);
    if (ending->result != RESULT_NONE)
        health_note_result(task, ending->result, ending->duration);
    if (ending->result != RESULT_NONE && ending->last)
        chain_follow(task, ending->last, ending->result, ending->output);
    dependency_resolve(task->engine, run->spec.id, ending->result == RESULT_OK);
    if (run->batch)
        tell_batch(run->batch, ending);

    turn_give_back(run);
    ending_free(run->ending);
    run_free(run);
    task_free_if_done(task);
}
