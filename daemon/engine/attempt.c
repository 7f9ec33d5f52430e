#include "engine/attempt.h"

#include "engine/admission.h"
#include "engine/cancel.h"
#include "engine/due.h"
#include "engine/ending.h"
#include "engine/lease.h"
#include "engine/monitor.h"
#include "engine/output.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/stop.h"
#include "engine/tally.h"
#include "engine/waits.h"

/* A shorter interval comes round again anyway, and is too frequent to wait for a write. */
#define GATED_PERIOD USEC_MIN

/* How durable the start must be before the run may go, so that no crash can make it start twice. */
static enum durability gate_of(const struct run *run)
{
    if (run->source == SOURCE_SURVIVOR || (run->lease.id && !run->owed))
        return COMMIT_BEHIND;
    if (run->source != SOURCE_SCHEDULE || run->owed)
        return COMMIT_WRITTEN;
    switch (run->conf->schedule.kind) {
    case SCHEDULE_AT:
        return COMMIT_SYNCED;
    case SCHEDULE_CRON:
    case SCHEDULE_REBOOT:
        return COMMIT_WRITTEN;
    default:
        return run->conf->schedule.period >= GATED_PERIOD ? COMMIT_WRITTEN : COMMIT_BEHIND;
    }
}

/* A worker has taken the run. False if it is not to start after all. */
static bool take_up(struct run *run, const char *thread)
{
    struct task *task = run->task;
    struct engine *engine = task->engine;
    bool is_cancelled = run->cancelled || (run->batch && run->batch->sweep_from);
    if (is_cancelled && run->source != SOURCE_SURVIVOR) {
        run_finish_unstarted(run, RESULT_CANCELLED, NULL);
        return false;
    }
    if (engine->phase != PHASE_RUNNING) {
        admission_unhost(run);
        stop_shelve(run);
        return false;
    }

    run_append(run, &engine->working, RUN_STARTING);
    run->conf = task_conf_ref(task->conf);
    run->thread = thread;
    run->started_wall = engine->now_wall;
    run->job.task = run->conf;
    run->job.spec = &run->spec;
    run->job.pool = run->pool->name;
    run->job.output = output_line;
    bool was_requested = run->source == SOURCE_REQUEST || run->source == SOURCE_SUBMISSION;
    run->job.tap = was_requested ? output_to_tap : NULL;
    run->job.outcome = (struct job_outcome){ .exit_status = -1 };
    atomic_init(&run->job.stop, STOP_NONE);
    atomic_init(&run->job.handle, NULL);
    run->job.lease = NULL;
    atomic_init(&run->returned, false);
    task->running++;
    run->host->working++;

    return true;
}

static void put_down(struct run *run)
{
    timer_clear(run->task->engine, &run->timer);
    task_conf_unref(g_steal_pointer(&run->conf));
    run->thread = NULL;
    run->stopped_as = RESULT_NONE;
    run->task->running--;
    run->host->working--;
    run_unlist(run);
}

/* The fleet's database is what reports a leased run as lost. */
static void record_start(struct run *run)
{
    if (run->source == SOURCE_SURVIVOR)
        return;
    due_run_starts(run);
    if (run->lease.id)
        records_forget_run(run);
    else
        records_save_run(run, SAVED_STARTED);
    records_require(run->task->engine, gate_of(run));
}

/* False if the run is not to start here and now. Lets go of the lock while it waits. */
static bool pass_fleet_gate(struct run *run)
{
    if (!is_fleet_task(run->task) || run->source == SOURCE_SURVIVOR)
        return true;
    struct claim_answer answer = lease_claim(run);
    if (run->task->engine->phase == PHASE_STOPPED)
        return false;
    if (answer.verdict != CLAIM_WON) {
        put_down(run);
        lease_defer(run, &answer);
    }
    return answer.verdict == CLAIM_WON;
}

static void on_timeout(void *run)
{
    run_stop(run, RESULT_TIMEOUT);
}

static void start(struct run *run)
{
    struct engine *engine = run->task->engine;
    run->state = RUN_RUNNING;
    run->started = engine->now;
    run->job.kill_at = run->lease.id ? run->lease.kill_at : 0;
    if (run->source == SOURCE_SURVIVOR) {
        run->started -= MAX(engine->now_wall - run->job.survivor->started, 0);
    } else {
        struct event event = run_event(run, EVENT_STARTED);
        event.thread = run->thread;
        event.late = run->late = run->task->last_late = MAX(engine->now - run->due, 0);
        tally(engine, run->task, &event);
    }
    run->started_wall = engine->now_wall - (engine->now - run->started);

    usec_t timeout = run->spec.submission ? run->spec.submission->timeout : run->conf->timeout;
    if (timeout)
        timer_set(engine, &run->timer, usec_add(run->started, timeout), on_timeout, run);
    if (run->cancelled)
        run_stop(run, RESULT_CANCELLED);
}

static struct event finished_event(const struct run *run)
{
    const struct job_outcome *outcome = &run->job.outcome;
    struct event event = run_event(run, EVENT_FINISHED);
    event.result = run->stopped_as != RESULT_NONE ? run->stopped_as
                   : outcome->ok                  ? RESULT_OK
                                                  : RESULT_FAILED;
    event.text = outcome->error;

    /* If the daemon was frozen, the run was killed behind its back. */
    if (event.result == RESULT_LOST || (event.result == RESULT_FAILED && lease_has_lapsed(run))) {
        event.result = RESULT_LOST;
        event.text = "it was stopped because its lease could not be renewed";
    }
    if (run->state != RUN_RUNNING)
        return event;
    event.exit_status = outcome->exit_status;
    event.signal = outcome->signal;
    event.cpu = outcome->cpu;
    event.max_rss_kb = outcome->max_rss_kb;
    event.started = run->started_wall;
    event.late = run->late;
    event.duration = run->task->engine->now - run->started;
    return event;
}

static bool deserves_retry(const struct run *run, enum run_result result)
{
    return (result == RESULT_FAILED || result == RESULT_TIMEOUT) && !run->cancelled &&
           run->source != SOURCE_SURVIVOR && !run->task->removed &&
           run->spec.attempt <= run->task->conf->retries;
}

static usec_t retry_delay(const struct task_conf *conf, unsigned failed_attempts)
{
    usec_t delay = conf->retry_delay;
    for (unsigned i = 1; i < failed_attempts && delay > 0 && delay < conf->retry_max_delay; i++)
        delay *= 2;
    return MIN(delay, MAX(conf->retry_max_delay, conf->retry_delay));
}

static void retry(struct run *run, struct event *finished)
{
    struct engine *engine = run->task->engine;
    finished->retry_in = retry_delay(run->task->conf, run->spec.attempt);
    tally(engine, run->task, finished);

    admission_leave(run);
    run->owed = true;
    run->spec.attempt++;
    run->spec.not_before = engine->now_wall + finished->retry_in;
    records_save_run(run, SAVED_OWED);
    records_require(engine, COMMIT_WRITTEN);
    run_delay(run, engine->now + finished->retry_in);
}

static void finish(struct run *run)
{
    struct engine *engine = run->task->engine;
    char *error = run->job.outcome.error;
    g_autoptr(GBytes) output = output_take(run);
    g_autoptr(GBytes) tail = output_tail(output);
    struct event event = finished_event(run);
    event.last_output = tail;

    /* Written at once, or a crash would report a finished run as lost. The gate of the next run in
     * a batch does that without a write of its own. */
    bool gate_follows = run->batch && !g_queue_is_empty(&run->host->yielding);
    if (gate_of(run) != COMMIT_BEHIND && !gate_follows)
        records_require(engine, COMMIT_WRITTEN);

    lease_release(run, event.result);
    put_down(run);
    if (deserves_retry(run, event.result))
        retry(run, &event);
    else
        run_end_with_output(run, &event, event.result, output);
    g_free(error);
}

/* Lets go of the lock while the job runs. */
static void work(struct run *run)
{
    struct engine *engine = run->task->engine;
    if (!pass_fleet_gate(run))
        return;
    record_start(run);

    /* If the store cannot write it says so itself, and runs go on. */
    if (gate_of(run) != COMMIT_BEHIND)
        records_write_through(engine, gate_of(run));
    if (engine->phase != PHASE_STOPPED && run->stopped_as == RESULT_NONE) {
        start(run);
        engine_unlock(engine);
        engine->options.runner->execute(engine->options.runner, &run->job);
        atomic_store(&run->returned, true);
        engine_lock(engine);
    }
    /* A stop that gave up on this run has left its record as started, and the store may be gone. */
    if (engine->phase != PHASE_STOPPED)
        finish(run);
}

int attempt_work(void *arg)
{
    struct run *run = arg;
    struct engine *engine = run->task->engine;
    engine_lock(engine);
    if (engine->phase != PHASE_STOPPED && take_up(run, tpool_worker_name()))
        work(run);
    engine_unlock(engine);
    return 0;
}

/* In stepped mode one thread makes every call, and a pool's step calls take the lock to report
 * room. So the two calls below read the engine, and step the pools, without it. */

static bool take_step(struct engine *engine, struct tpool_step *step)
{
    for (unsigned i = 0; i < engine->pools->len; i++) {
        struct pool *pool = engine->pools->pdata[i];
        if (pool->held > pool->working && tpool_step_take(pool->threads, step))
            return true;
    }
    return false;
}

struct job *engine_take(struct engine *engine)
{
    struct tpool_step step;
    while (take_step(engine, &step)) {
        struct run *run = step.task.arg;
        engine_lock(engine);
        bool starts = take_up(run, step.name);
        if (starts) {
            run->step = step;
            record_start(run);
            start(run);
        }
        engine_unlock(engine);
        if (starts)
            return &run->job;
        tpool_step_finish(&step, 0);
    }
    return NULL;
}

void engine_finish(struct engine *engine, struct job *job)
{
    struct run *run = run_of_job(job);
    struct tpool_step step = run->step;
    engine_lock(engine);
    finish(run);
    engine_unlock(engine);
    tpool_step_finish(&step, 0);
}
