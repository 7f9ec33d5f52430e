#include "engine/stop.h"

#include "base/text.h"
#include "engine/admission.h"
#include "engine/cancel.h"
#include "engine/due.h"
#include "engine/monitor.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/rejection.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "schedule/duration.h"

#include <inttypes.h>

/* After KILL only an in-process plugin, or a process stuck in the kernel, is still there. */
#define KILL_GRACE (5 * USEC_SEC)

static bool outlives_daemon(const struct run *run)
{
    return run->owed && run->stored;
}

static void set_aside(struct run *run)
{
    admission_leave(run);
    run->state = RUN_DELAYED;
    run_answer(run, NULL);
}

/* Logs that `count` runs, this one or others of its batch, are left for the next daemon. */
static void log_kept(struct run *run, uint64_t count)
{
    struct event event = rejection_event(run, "shutdown", count);
    if (count > 1) {
        event.run = 0;
        event.argv = NULL;
    }
    tally(run->task->engine, run->task, &event);
}

void stop_shelve(struct run *run)
{
    if (outlives_daemon(run)) {
        log_kept(run, 1);
        set_aside(run);
    } else {
        struct event event = rejection_event(run, "shutdown", 1);
        rejection_drop(run, &event, RESULT_NONE);
    }
}

static bool waits_to_start(const struct run *run)
{
    if (run->state == RUN_DELAYED || run->state == RUN_AFTER)
        return !outlives_daemon(run);
    return run->state != RUN_STORING && !run_has_worker(run) && !run->doomed;
}

/* A batch's runs stand together, and get one entry between them. */
static void shelve_waiting_runs(struct engine *engine)
{
    g_autoptr(GArray) ids = run_ids(&engine->unfinished);
    struct run *first_of_batch = NULL;
    uint64_t in_batch = 0;
    for (unsigned i = 0; i < ids->len; i++) {
        struct run *run = run_find(engine, g_array_index(ids, uint64_t, i));
        if (!run || !waits_to_start(run) || !admission_withdraw(run))
            continue;
        if (first_of_batch && first_of_batch->batch != run->batch)
            log_kept(g_steal_pointer(&first_of_batch), in_batch);
        if (!run->batch || !outlives_daemon(run)) {
            stop_shelve(run);
            continue;
        }
        in_batch = first_of_batch ? in_batch + 1 : 1;
        first_of_batch = first_of_batch ? first_of_batch : run;
        set_aside(run);
    }
    if (first_of_batch)
        log_kept(first_of_batch, in_batch);
}

/* Returns the longest kill_after among the runs that have a worker. visit may be NULL. */
static usec_t each_running(struct engine *engine, void (*visit)(struct run *run))
{
    usec_t longest = 0;
    for (GList *link = engine->working.head; link; link = link->next) {
        struct run *run = link->data;
        longest = MAX(longest, run->conf->kill_after);
        if (visit)
            visit(run);
    }
    return longest;
}

static void interrupt(struct run *run)
{
    run_stop(run, RESULT_INTERRUPTED);
}

static void give_up_on(struct run *run)
{
    tally_say(run->task->engine, EVENT_TROUBLE, run->pool->name, NULL,
              "%s (run %" PRIu64 ") will not stop; the next start reports it as lost",
              run->task->name, run->spec.id);
}

/* Or the rest of a cancelled batch would be left for the next daemon to run. */
static void finish_sweeps(struct engine *engine)
{
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    GHashTableIter batches;
    g_hash_table_iter_init(&batches, engine->batches);
    for (void *id; g_hash_table_iter_next(&batches, &id, NULL);)
        g_array_append_vals(ids, id, 1);
    for (unsigned i = 0; i < ids->len; i++)
        while (batch_sweep(engine, g_array_index(ids, uint64_t, i)))
            continue;
}

static void begin(struct engine *engine)
{
    g_autofree char *timeout = duration_format(engine->config->stop_timeout);
    if (engine->working.length)
        tally_say(engine, EVENT_STOPPING, NULL, NULL,
                  "stopping: waiting up to %s for %u running task%s", timeout,
                  engine->working.length, plural(engine->working.length));
    else
        tally_say(engine, EVENT_STOPPING, NULL, NULL, "stopping");

    for (unsigned i = 0; i < engine->tasks->len; i++)
        due_arm(engine->tasks->pdata[i], USEC_NEVER);
    finish_sweeps(engine);
    shelve_waiting_runs(engine);
}

static void complete(struct engine *engine)
{
    each_running(engine, give_up_on);
    for (unsigned i = 0; i < engine->pools->len; i++) {
        struct pool *pool = engine->pools->pdata[i];
        if (pool != engine->overflow && !pool->held)
            pool_announce_end(pool);
    }
    records_commit_staged(engine);
    engine->phase = PHASE_STOPPED;
    timer_clear(engine, &engine->stop_timer);
    if (engine->options.stopped)
        engine->options.stopped(engine->options.context);
}

static void next_phase(void *arg)
{
    struct engine *engine = arg;
    usec_t wait;
    switch (engine->phase) {
    case PHASE_RUNNING:
        engine->phase = PHASE_WAIT;
        begin(engine);
        wait = engine->config->stop_timeout;
        break;
    case PHASE_WAIT:
        engine->phase = PHASE_TERM;
        wait = each_running(engine, interrupt);
        break;
    case PHASE_TERM:
        engine->phase = PHASE_KILL;
        each_running(engine, run_kill);
        wait = KILL_GRACE;
        break;
    case PHASE_KILL:
        complete(engine);
        return;
    default:
        return;
    }
    timer_set(engine, &engine->stop_timer, engine->now + wait, next_phase, engine);
}

void engine_stop(struct engine *engine)
{
    engine_lock(engine);
    /* Cutting the last wait short would only turn an interrupted run into a lost one. */
    if (engine->phase != PHASE_KILL)
        next_phase(engine);
    engine_unlock(engine);
}

void engine_stop_when_idle(struct engine *engine)
{
    engine_lock(engine);
    engine->stop_when_idle = true;
    engine_unlock(engine);
}

usec_t engine_stop_limit(struct engine *engine)
{
    engine_lock(engine);
    usec_t limit = engine->config->stop_timeout + each_running(engine, NULL) + KILL_GRACE;
    engine_unlock(engine);
    return limit;
}

static bool workers_are_idle(const struct engine *engine)
{
    for (unsigned i = 0; i < engine->pools->len; i++) {
        const struct pool *pool = engine->pools->pdata[i];
        if (pool->held && (!pool->paused || engine->phase != PHASE_RUNNING))
            return false;
    }
    return !engine->working.length && !engine->storing;
}

static bool restart_would_lose(const struct run *run)
{
    const struct task *task = run->task;
    if (run->owed || run->source != SOURCE_SCHEDULE)
        return !run->owed && run->source == SOURCE_REQUEST;

    /* The next daemon finds it due, but may by then count it as missed. */
    usec_t age = task->engine->now_wall - due_as_wall(task, task->cursor);
    return task->conf->missed == MISSED_SKIP && age > MISSED_AGE / 2;
}

static bool a_ready_run_must_go_first(const struct engine *engine)
{
    for (const GList *link = engine->ready.head; link; link = link->next) {
        const struct run *run = link->data;
        if (restart_would_lose(run) && !pool_for(run)->paused)
            return true;
    }
    return false;
}

void stop_if_idle(struct engine *engine)
{
    if (engine->stop_when_idle && engine->phase == PHASE_RUNNING && workers_are_idle(engine) &&
        !a_ready_run_must_go_first(engine))
        next_phase(engine);
}

void stop_if_drained(struct engine *engine)
{
    if (engine->phase != PHASE_RUNNING && engine->phase != PHASE_STOPPED &&
        workers_are_idle(engine))
        complete(engine);
}
