#include "engine/cancel.h"

#include "engine/batch.h"
#include "engine/ending.h"
#include "engine/fleet_runs.h"
#include "engine/place.h"
#include "engine/records.h"
#include "engine/run.h"

void run_stop(struct run *run, enum run_result reason, enum stop_level level)
{
    struct runner *runner = run->task->engine->options.runner;
    runner->stop(runner, &run->attempt->job, reason, level);
}

void run_cancel(struct run *run, const char *origin)
{
    if (run->state == RUN_ENDED)
        return;
    run->cancelled = true;
    if (run->state == RUN_RUNNING) {
        records_save_run(run, started_state(run));
        records_require(run->task->engine, COMMIT_WRITTEN);
        run_stop(run, RESULT_CANCELLED, STOP_TERM);
    } else if (run->is_handed_off && fleet_step_update(run)) {
        return; /* it ends when its host has stopped it */
    } else if (run->state == RUN_CLAIMING) {
        /* It ends with the fleet's answer, which may bring a lease to give back. */
        if (run_is_owed(run))
            records_save_run(run, SAVED_OWED);
    } else if (run->state != RUN_QUEUED || run->step.worker || place_withdraw(run)) {
        g_autofree char *text = origin ? g_strconcat("cancelled by ", origin, NULL) : NULL;
        run_finish_unstarted(run, RESULT_CANCELLED, text);
    }
}

void flow_cancel(struct flow *flow, const char *origin)
{
    for (GList *link = flow->runs.tail; link; link = link->prev)
        run_cancel(link->data, origin);
}

void cancel_id(struct engine *engine, uint64_t id, const char *origin)
{
    struct run *run = run_find(engine, id);
    struct command_place place = run ? (struct command_place){ 0 } : command_find(engine, id);
    if (place.batch) {
        struct run_spec spec = command_take(place);
        run = run_new_submitted(place.batch, &spec);
    }
    if (run)
        run_cancel(run, origin);
}

void batch_cancel(struct batch *batch, const char *origin)
{
    char *who = g_strdup(origin ? origin : "request");
    g_free(batch->saved.cancelled_by);
    batch->saved.cancelled_by = who;
    batch->failed = true; /* so that fail-fast does not start on the same work */
    batch->cancel_from = batch->saved.last_run;
    records_save_batch(batch);
    records_require(batch->engine, COMMIT_WRITTEN);
    batch_changed(batch);

    unsigned left = batch->runs[RUN_RUNNING];
    for (GList *link = batch->engine->running.head; link && left; link = link->next) {
        if (((struct run *)link->data)->batch == batch) {
            run_cancel(link->data, who);
            left--;
        }
    }
}

/* Newest first, so that cancelling one does not make room for the next. */
void batch_cancel_next(struct batch *batch)
{
    cancel_id(batch->engine, batch->cancel_from, batch->saved.cancelled_by);
    if (--batch->cancel_from > batch->id)
        return;
    batch->cancel_from = 0;
    g_clear_pointer(&batch->saved.cancelled_by, g_free);
    records_save_batch(batch);
}
