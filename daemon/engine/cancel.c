#include "engine/cancel.h"

#include "engine/admission.h"
#include "engine/ending.h"
#include "engine/monitor.h"
#include "engine/run.h"

#define SWEEP_PAUSE (4 * USEC_MS)

static void signal_run(struct run *run, enum stop_level level)
{
    struct runner *runner = run->task->engine->options.runner;
    if (run->state == RUN_RUNNING)
        runner->stop(runner, &run->job, level);
}

void run_kill(struct run *run)
{
    if (run->stopped_as != RESULT_NONE)
        signal_run(run, STOP_KILL);
}

static void on_kill_due(void *run)
{
    run_kill(run);
}

void run_stop(struct run *run, enum run_result result)
{
    struct engine *engine = run->task->engine;
    if (run->stopped_as != RESULT_NONE || atomic_load(&run->returned))
        return;
    run->stopped_as = result;
    signal_run(run, STOP_TERM);
    timer_set(engine, &run->timer, engine->now + run->conf->kill_after, on_kill_due, run);
}

void run_cancel(struct run *run, const char *origin)
{
    /* Where the run is in other hands, the disk's or a worker's, this mark is seen on its return.
     */
    run->cancelled = true;

    /* Only a worker can signal a survivor, so its stand-in starts, and is stopped then. */
    if (run->source == SOURCE_SURVIVOR && run->state != RUN_RUNNING)
        return;

    if (run_has_worker(run)) {
        run_stop(run, RESULT_CANCELLED);
    } else if (run->state != RUN_STORING && admission_withdraw(run)) {
        g_autofree char *text = origin ? g_strconcat("cancelled by ", origin, NULL) : NULL;
        run_finish_unstarted(run, RESULT_CANCELLED, text);
    }
}

static void on_sweep_due(void *arg)
{
    const struct batch *batch = arg;
    batch_sweep(batch->engine, batch->id);
}

/* Newest first, so that cancelling one does not make room for the next. */
bool batch_sweep(struct engine *engine, uint64_t id)
{
    /* The batch goes with its last run. */
    struct batch *batch;
    for (int i = 0; (batch = batch_find(engine, id)) && batch->sweep_from; i++) {
        if (i == PAGE) {
            timer_set(engine, &batch->sweep_timer, engine->now + SWEEP_PAUSE, on_sweep_due, batch);
            return true;
        }
        struct run *run = run_find(engine, batch->sweep_from);
        batch->sweep_from = batch->sweep_from > id + 1 ? batch->sweep_from - 1 : 0;
        if (run)
            run_cancel(run, batch->cancelled_by);
    }
    return false;
}

void batch_cancel(struct engine *engine, uint64_t id, const char *origin)
{
    struct batch *batch = batch_find(engine, id);
    if (!batch)
        return;
    batch->failed = true; /* so that fail-fast does not start on the same work */
    batch->sweep_from = batch->last_run;
    g_free(batch->cancelled_by);
    batch->cancelled_by = g_strdup(origin);

    for (GList *link = engine->working.head; link; link = link->next)
        if (((struct run *)link->data)->batch == batch)
            run_cancel(link->data, origin);
    batch_sweep(engine, id);
}
