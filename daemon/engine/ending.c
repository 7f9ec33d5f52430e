#include "engine/ending.h"

#include "engine/answers.h"
#include "engine/fleet_runs.h"
#include "engine/place.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "report/format.h"

void ending_free(struct ending *ending)
{
    if (!ending)
        return;
    event_free(ending->last);
    g_clear_pointer(&ending->output, g_bytes_unref);
    g_free(ending);
}

static void record_end(struct run *run, enum run_result result)
{
    if (run->spec.submission && result != RESULT_OK)
        records_save_run(run, SAVED_FAILED);
    else if (run_is_owed(run) || run->ending->has_started)
        records_forget_run(run->task->engine, run->spec.id);

    /* No supervisor has a record of this end, so a crash would bring the run back. */
    if (run_is_owed(run) && run->state != RUN_RUNNING)
        records_require(run->task->engine, COMMIT_WRITTEN);
}

void run_end(struct run *run, struct event *last, enum run_result result, GBytes *output)
{
    const struct task_conf *conf = run->task->conf;
    last->ends_run = true;
    tally(run->task->engine, run->task, last);
    if (run->client.done) {
        g_autofree char *message = event_message(last);
        run_answer(run, message);
    }

    run->ending = g_new(struct ending, 1);
    *run->ending = (struct ending){
        .result = result,
        .has_started = run->state == RUN_STARTING || run->state == RUN_RUNNING,
        .fails_flow = event_fails_flow(last),
        .duration = last->duration,
        .printed = last->printed,
    };
    if (conf->on_success || conf->on_failure || conf->mail_to) {
        run->ending->last = event_copy(last);
        run->ending->output = output ? g_bytes_ref(output) : NULL;
    }

    fleet_run_ends(run, last, result);
    record_end(run, result);
    place_give_back(run);
    run_move(run, ON_LAST_EVENT);
}

void run_skip(struct run *run, const char *reason, const char *text, uint64_t blocked_by)
{
    struct event event = run_event(run, EVENT_SKIPPED);
    event.reason = reason;
    event.text = text;
    event.blocked_by = blocked_by;
    run_end(run, &event, RESULT_NONE, NULL);
}

void run_finish_unstarted(struct run *run, enum run_result result, const char *text)
{
    struct event event = run_event(run, EVENT_FINISHED);
    event.result = result;
    event.text = text;
    run_end(run, &event, result, NULL);
}
