#include "engine/cancel.h"

#include "engine/admission.h"
#include "engine/ending.h"
#include "engine/monitor.h"
#include "engine/run.h"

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

    if (run_has_worker(run)) {
        run_stop(run, RESULT_CANCELLED);
    } else if (run->state != RUN_STORING && admission_withdraw(run)) {
        g_autofree char *text = origin ? g_strconcat("cancelled by ", origin, NULL) : NULL;
        run_finish_unstarted(run, RESULT_CANCELLED, text);
    }
}

void batch_cancel(struct engine *engine, uint64_t id, const char *origin)
{
    /* Newest first, so that cancelling one does not make room for the next. */
    g_autoptr(GArray) ids = run_ids(&engine->submitted->runs);
    for (unsigned i = ids->len; i-- > 0;) {
        struct run *run = run_find(engine, g_array_index(ids, uint64_t, i));
        if (run && run->batch && run->batch->id == id) {
            run->batch->failed = true; /* so that fail-fast does not start on the same work */
            run_cancel(run, origin);
        }
    }
}
