#include "engine/ending.h"

#include "engine/admission.h"
#include "engine/cancel.h"
#include "engine/chain.h"
#include "engine/due.h"
#include "engine/health.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/task.h"
#include "engine/waits.h"
#include "report/format.h"

static void report_end(struct run *run, struct event *last, enum run_result result, GBytes *output)
{
    struct task *task = run->task;
    last->ends_run = true;
    tally(task->engine, task, last);
    if (run->answer) {
        g_autofree char *message = event_message(last);
        run_answer(run, message);
    }

    if (run->spec.submission && result != RESULT_OK)
        records_save_run(run, SAVED_FAILED);
    else
        records_forget_run(run);
    if (run->owed && last->kind != EVENT_FINISHED)
        records_require(task->engine, COMMIT_WRITTEN);

    due_run_ends(run);
    if (result != RESULT_NONE) {
        health_note_result(task, last, result);
        chain_follow(task, last, result, output);
    }
    dependency_resolve(task->engine, run->spec.id, result == RESULT_OK);
}

/* Returns the batch's id if the rest of it must now be cancelled, else 0. */
static uint64_t report_to_batch(struct run *run, enum run_result result)
{
    struct batch *batch = run->batch;
    if (!batch)
        return 0;
    bool first_failure = result != RESULT_OK && !batch->failed;
    batch->failed |= result != RESULT_OK;
    if (batch->failed || batch->unfinished == 1)
        dependency_resolve(run->task->engine, batch->id, !batch->failed);
    return first_failure && run->spec.submission->fail_fast ? batch->id : 0;
}

void run_end_with_output(struct run *run, struct event *last, enum run_result result,
                         GBytes *output)
{
    struct task *task = run->task;
    struct engine *engine = task->engine;

    run_unlist(run);
    if (run->source != SOURCE_SURVIVOR)
        report_end(run, last, result, output);
    uint64_t failed_batch = report_to_batch(run, result);

    admission_leave(run);
    line_leave(run);
    run_free(run);
    task_free_if_done(task);
    if (failed_batch)
        batch_cancel(engine, failed_batch, "--fail-fast");
}

void run_end(struct run *run, struct event *last, enum run_result result)
{
    run_end_with_output(run, last, result, NULL);
}

void run_skip(struct run *run, const char *reason, uint64_t blocked_by)
{
    struct event event = run_event(run, EVENT_SKIPPED);
    event.reason = reason;
    event.blocked_by = blocked_by;
    run_end(run, &event, RESULT_NONE);
}

void run_finish_unstarted(struct run *run, enum run_result result, const char *text)
{
    struct event event = run_event(run, EVENT_FINISHED);
    event.result = result;
    event.text = text;
    if (result == RESULT_LOST)
        event.started = run->started_wall;
    records_require(run->task->engine, COMMIT_WRITTEN);
    run_end(run, &event, result);
}
