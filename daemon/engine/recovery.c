#include "engine/recovery.h"

#include "engine/ending.h"
#include "engine/lease.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/task.h"
#include "engine/waits.h"

#include <inttypes.h>

void recover_tasks(struct engine *engine, const struct saved *saved)
{
    engine->next_id = MAX(engine->next_id, saved->next_id);
    for (unsigned i = 0; i < saved->tasks->len; i++) {
        const struct saved_task *entry = &g_array_index(saved->tasks, struct saved_task, i);
        struct task *task = task_find(engine, entry->name);
        if (!task) {
            records_forget_task(engine, entry->name);
            continue;
        }
        tally_health(task, entry->record.health);
        task->record = entry->record;
    }
    for (unsigned i = 0; i < saved->paused_pools->len; i++) {
        const char *name = saved->paused_pools->pdata[i];
        struct pool *pool = pool_find(engine, name);
        if (pool)
            pool_set_paused(pool, true);
        else
            records_save_pool(engine, name, false);
    }
}

/* A task that has left the config gets a stand-in, so that its runs are still accounted for. */
static struct task *task_named(struct engine *engine, const char *name)
{
    struct task *task = g_hash_table_lookup(engine->tasks_by_name, name);
    if (task)
        return task;
    struct task_conf *conf = task_conf_new(name, POOL_DEFAULT, (const char *[]){ "false", NULL });
    task = task_new(engine, conf);
    task_conf_unref(conf);
    task->removed = true;
    return task;
}

static void restore_run(struct engine *engine, const struct saved_run *saved)
{
    struct run_spec spec;
    run_spec_copy(&spec, &saved->spec);
    enum run_source source = spec.submission    ? SOURCE_SUBMISSION
                             : spec.parent_task ? SOURCE_CHAIN
                                                : SOURCE_RETRY;
    struct run *run = run_new(task_named(engine, saved->task), source, &spec);
    run->state = RUN_STORING; /* until every run is back, and the lost ones have ended */
    run->owed = run->stored = run->patient = true;
    run->started_wall = saved->started;
    if (saved->state != SAVED_OWED)
        return;
    if (spec.after)
        dependency_add(run);
    if (spec.attempt > 1 && !spec.submission)
        line_take_turn(run); /* a run that waits to retry has not given up its turn */
}

/* A short interval's start is written behind, so only its process may tell of it. One that survived
 * an earlier crash too was reported then. */
static void restore_unrecorded(struct engine *engine, const struct survivor *survivor, GArray *lost)
{
    struct task *task = task_find(engine, survivor->task);
    if (!task || is_fleet_task(task) || run_find(engine, survivor->run) ||
        survivor->started <= task->record.health.last_finished)
        return;
    struct run_spec spec = { .id = survivor->run, .scheduled = survivor->started };
    struct run *run = run_new(task, SOURCE_RETRY, &spec);
    run->state = RUN_STORING;
    run->started_wall = survivor->started;
    g_array_append_val(lost, spec.id);
}

/* Holds the survivor's place in its task and pool, so that no second copy starts beside it. */
static void stand_in_for(struct engine *engine, const struct survivor *survivor)
{
    struct run_spec spec = { .scheduled = survivor->started };
    const struct run *lost = run_find(engine, survivor->run);
    if (lost && lost->spec.submission) {
        /* Its pool and timeout, without making it part of a batch. */
        spec.submission = submission_new();
        spec.submission->pool = g_strdup(lost->spec.submission->pool);
        spec.submission->origin = g_strdup(lost->spec.submission->origin);
        spec.submission->timeout = lost->spec.submission->timeout;
        spec.argv = g_strdupv(lost->spec.argv);
    }
    spec.origin = g_strdup_printf("process %d, left by run %" PRIu64, survivor->pid, survivor->run);

    struct run *run = run_new(task_named(engine, survivor->task), SOURCE_SURVIVOR, &spec);
    struct survivor *copy = g_memdup2(survivor, sizeof *survivor);
    copy->task = g_strdup(survivor->task);
    run->job.survivor = copy;
    g_hash_table_insert(engine->survivors, &copy->run, run);
    run->patient = true;
    line_take_turn(run);
    run_make_ready(run);
    tally_say(engine, EVENT_NOTICE, NULL, NULL,
              "%s (run %" PRIu64 ") is still running as process %d; run %" PRIu64
              " holds its place until it ends",
              survivor->task, survivor->run, survivor->pid, run->spec.id);
}

static void resume_run(struct run *run)
{
    struct task *task = run->task;
    struct engine *engine = task->engine;
    uint64_t after = run->spec.after;
    if (run->cancelled) {
        run_finish_unstarted(run, RESULT_CANCELLED, NULL);
        return;
    }
    if (task->removed) {
        run_skip(run, "removed", 0);
        return;
    }

    if (after && !run_find(engine, after) && !batch_find(engine, after))
        run->doomed = true;
    if (run->spec.attempt > 1 && !run->spec.submission) {
        usec_t longest = MAX(task->conf->retry_delay, task->conf->retry_max_delay);
        run->spec.not_before = MIN(run->spec.not_before, engine->now_wall + longest);
    }
    run_proceed(run);
}

void recover_runs(struct engine *engine, const struct saved *saved, const GArray *survivors)
{
    g_autoptr(GArray) owed = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GArray) lost = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (unsigned i = 0; saved && i < saved->runs->len; i++) {
        const struct saved_run *entry = &g_array_index(saved->runs, struct saved_run, i);
        restore_run(engine, entry);
        g_array_append_val(entry->state == SAVED_OWED ? owed : lost, entry->spec.id);
    }
    for (unsigned i = 0; survivors && i < survivors->len; i++)
        engine->next_id =
            MAX(engine->next_id, g_array_index(survivors, struct survivor, i).run + 1);
    for (unsigned i = 0; survivors && i < survivors->len; i++) {
        const struct survivor *survivor = &g_array_index(survivors, struct survivor, i);
        restore_unrecorded(engine, survivor, lost);
        stand_in_for(engine, survivor);
    }

    /* The lost ones first, since what waits for them, or shares their batch, must not start. */
    for (unsigned i = 0; i < lost->len; i++)
        run_finish_unstarted(run_find(engine, g_array_index(lost, uint64_t, i)), RESULT_LOST,
                             "the daemon ended while it was running");
    for (unsigned i = 0; i < owed->len; i++)
        resume_run(run_find(engine, g_array_index(owed, uint64_t, i)));
}
