#include "engine/recovery.h"

#include "engine/attempt.h"
#include "engine/batch.h"
#include "engine/cancel.h"
#include "engine/conditions.h"
#include "engine/due.h"
#include "engine/ending.h"
#include "engine/flow.h"
#include "engine/locks.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/task.h"
#include "engine/timers.h"
#include "engine/turn.h"

#include <stdlib.h>

static void restore_saved_tasks(struct engine *engine, const struct saved *saved)
{
    for (unsigned i = 0; i < saved->tasks->len; i++) {
        const struct saved_task *entry = &g_array_index(saved->tasks, struct saved_task, i);
        struct task *task = task_find(engine, entry->name);
        if (!task) {
            records_forget_task(engine, entry->name);
            continue;
        }
        if (entry->record.tenure.owner != task->conf->owner) {
            task_begin_tenure(task, true);
            continue;
        }
        tally_health(task, entry->record.health);
        task->record = entry->record;
        task->record.tenure.first_run = MAX(entry->record.tenure.first_run, 1); /* 0 in format 1 */
    }
    for (unsigned i = 0; i < saved->pools->len; i++) {
        const struct saved_pool *entry = &g_array_index(saved->pools, struct saved_pool, i);
        struct pool *pool = pool_find(engine, entry->name);
        if (pool)
            pool_restore(pool, &entry->record);
        else
            records_save_pool(engine, entry->name, NULL);
    }
}

void recover_tasks(struct engine *engine, const struct saved *saved, const GArray *found)
{
    engine->next_id = MAX(engine->next_id, saved ? saved->next_id : 0);
    for (unsigned i = 0; found && i < found->len; i++) {
        uint64_t id = g_array_index(found, struct found_attempt, i).run;
        engine->next_id = MAX(engine->next_id, is_fleet_id(id) ? 0 : id + 1);
    }

    engine->marks.records = engine->options.records;
    if (saved) {
        engine->marks.last_end = engine->forgotten_end = saved->marks.last_end;
        engine->follows_restart = saved->marks.restarted_at != 0;
        restore_saved_tasks(engine, saved);
    }
    records_save_marks(engine);
    for (unsigned i = 0; i < engine->tasks->len; i++) {
        struct task *task = engine->tasks->pdata[i];
        if (!task->record.tenure.first_run)
            task_begin_tenure(task, false);
    }

    for (unsigned i = 0; found && i < found->len; i++) {
        const struct found_attempt *attempt = &g_array_index(found, struct found_attempt, i);
        struct task *task = task_find_for_run(engine, attempt->task, attempt->run);
        if (task && (attempt->cause == CAUSE_SCHEDULE || attempt->cause == CAUSE_CATCH_UP))
            due_run_is_found(task, attempt->scheduled);
    }
}

/* The clock may have been set back while the daemon was down. A delay of 0 is none. */
static usec_t within_delay(const struct engine *engine, usec_t not_before, usec_t delay)
{
    return delay ? MIN(not_before, engine->now_wall + delay) : not_before;
}

static void restore_batch(struct engine *engine, const struct saved_batch *saved)
{
    struct batch *batch = batch_new(engine, saved);
    batch->saved.not_before = within_delay(engine, saved->not_before, saved->submission->delay);
    batch->unfinished = batch->awaits_commands = !saved->commands;
    if (saved->commands && saved->commands->items->len)
        batch_add_portion(batch, portion_new(saved->commands));
}

static void restore_run(struct engine *engine, const struct saved_run *saved)
{
    if (saved->state == SAVED_ENDED) {
        flow_add_ended(engine, task_find_for_run(engine, saved->task, saved->spec.id), saved);
        return;
    }
    struct run_spec spec;
    run_spec_copy(&spec, &saved->spec);
    struct run *run = run_new_restored(task_for_found_run(engine, saved->task, spec.id), &spec);
    run->cancelled = saved->cancelled;
    run->is_handed_off = saved->is_handed_off;
    if (run_is_retrying(run) || run->is_handed_off)
        turn_take(run); /* it has not given up its turn */
    if (saved->state == SAVED_STARTING)
        locks_adopt(run, (const char *const *)saved->locks,
                    (const char *const *)saved->shared_locks);

    if (spec.flow)
        flow_enter(run);
}

/* A frequent schedule's start is written behind, so only the record may tell of it. The same goes
 * for any run while the disk is full. */
static struct run *make_unsaved_run(struct task *task, const struct found_attempt *found)
{
    struct command_place place = command_find(task->engine, found->run);
    struct run_spec spec = { .id = found->run,
                             .cause = found->cause,
                             .scheduled = found->scheduled };
    if (!place.batch)
        return run_new_restored(task, &spec);
    spec = command_take(place);
    return run_new_submitted(place.batch, &spec);
}

static void adopt_all(struct engine *engine, const GArray *found)
{
    g_autoptr(GHashTable) latest = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (unsigned i = 0; i < found->len; i++) {
        struct found_attempt *attempt = &g_array_index(found, struct found_attempt, i);
        g_hash_table_replace(latest, &attempt->run, attempt);
    }
    for (unsigned i = 0; i < found->len; i++) {
        const struct found_attempt *attempt = &g_array_index(found, struct found_attempt, i);
        struct task *task = is_fleet_id(attempt->run)
                                ? engine->submitted
                                : task_for_found_run(engine, attempt->task, attempt->run);
        struct run *saved = run_find(engine, attempt->run);
        struct run *run = saved ? saved : make_unsaved_run(task, attempt);
        if (attempt != g_hash_table_lookup(latest, &attempt->run) ||
            (attempt->attempt ? attempt->attempt < run->spec.attempt : run_is_retrying(run))) {
            attempt_adopt(task, NULL, attempt);
            if (!saved)
                records_save_run(run, SAVED_STARTING); /* for the later attempt */
            continue;
        }
        run->spec.attempt = MAX(attempt->attempt, run->spec.attempt);
        attempt_adopt(task, run, attempt);
        if (!saved && (!attempt->has_ended || !attempt->attempt))
            records_save_run(run, SAVED_STARTING);
        if (run->cancelled)
            run_stop(run, RESULT_CANCELLED, STOP_TERM);
    }
}

/* If the file of records has survived, a start with no record never reached a supervisor. A lease
 * that was won for it is too old to start on. */
static bool is_lost(const struct engine *engine, const struct saved *saved,
                    const struct saved_run *run)
{
    bool has_records = engine->options.records && saved->marks.records == engine->options.records;
    return run->state == SAVED_STARTED ||
           (run->state == SAVED_STARTING && (!has_records || run->lease));
}

static void report_lost(struct run *run, const struct saved_run *saved)
{
    struct event event = run_event(run, EVENT_FINISHED);
    event.result = RESULT_LOST;
    event.started = saved->started;
    event.text = saved->state == SAVED_STARTED ? "the daemon ended while it was running"
                 : !saved->started
                     ? "the host went down when it was next in line, and it may not have started"
                     : "the host went down, or its supervisor is gone";
    run->lease.id = saved->lease;
    turn_take(run);
    run_move(run, ON_ADOPTED);
    attempt_conclude(run, &event, NULL);
}

static void resume_run(struct run *run, const struct saved_run *saved)
{
    struct task *task = run->task;
    struct engine *engine = task->engine;
    locks_give_back(run);
    if (saved->state != SAVED_OWED)
        records_save_run(run, SAVED_OWED);
    if (run_is_due_time(run))
        run->due = MIN(to_elapsed(engine, run->spec.scheduled), engine->now);

    usec_t delay = run->batch ? run->spec.submission->delay : 0;
    if (run_is_retrying(run))
        delay = MAX(task->conf->retry_delay, MAX(task->conf->retry_max_delay, 1));
    run->spec.not_before = within_delay(engine, run->spec.not_before, delay);

    if (run->cancelled && !run->is_handed_off)
        run_finish_unstarted(run, RESULT_CANCELLED, NULL);
    else if (task->removed)
        run_skip(run, "removed", NULL, 0);
    else
        run_proceed(run);
}

static void settle_saved_runs(struct engine *engine, const struct saved *saved)
{
    for (unsigned i = 0; i < saved->batches->len; i++) {
        const struct saved_batch *entry = &g_array_index(saved->batches, struct saved_batch, i);
        if (!entry->failed_parent)
            dependencies_add(batch_find(engine, entry->submission->id));
    }
    for (unsigned i = 0; i < saved->runs->len; i++) {
        const struct saved_run *entry = &g_array_index(saved->runs, struct saved_run, i);
        struct run *run = run_find(engine, entry->spec.id);
        if (!run || run->state != RUN_NEW)
            continue;
        if (is_lost(engine, saved, entry))
            report_lost(run, entry);
        else
            resume_run(run, entry);
    }
    for (unsigned i = 0; i < saved->batches->len; i++) {
        const struct saved_batch *entry = &g_array_index(saved->batches, struct saved_batch, i);
        struct batch *batch = batch_find(engine, entry->submission->id);
        if (entry->cancelled_by)
            batch_cancel(batch, entry->cancelled_by);
        batch_free_if_done(batch);
    }
}

void recover_runs(struct engine *engine, const struct saved *saved, const GArray *found)
{
    for (unsigned i = 0; saved && i < saved->batches->len; i++)
        restore_batch(engine, &g_array_index(saved->batches, struct saved_batch, i));
    for (unsigned i = 0; saved && i < saved->runs->len; i++)
        restore_run(engine, &g_array_index(saved->runs, struct saved_run, i));
    if (found)
        adopt_all(engine, found);
    for (GList *link = engine->unfinished.head; link; link = link->next)
        if (flow_find(engine, ((struct run *)link->data)->spec.id))
            flow_enter(link->data); /* it is the first */
    if (saved)
        settle_saved_runs(engine, saved);

    /* A full disk may have kept a run that others wait for out of the store. */
    g_autoptr(GList) flows = g_hash_table_get_values(engine->flows);
    for (GList *link = flows; link; link = link->next)
        flow_skip_if_stuck(link->data);
}

void recover_commands(struct engine *engine, const struct saved *saved)
{
    for (unsigned i = 0; i < saved->batches->len; i++) {
        const struct saved_batch *entry = &g_array_index(saved->batches, struct saved_batch, i);
        struct batch *batch = batch_find(engine, entry->submission->id);
        if (!batch || !batch->awaits_commands)
            continue;
        batch->awaits_commands = false;
        batch->unfinished--;
        if (entry->commands->items->len)
            batch_add_portion(batch, portion_new(entry->commands));
        batch_free_if_done(batch);
    }
}

static int compare_with_saved_run(const void *id, const void *run)
{
    return compare_ids(id, &((const struct saved_run *)run)->spec.id);
}

/* A command is looked for by its id if a submission waits for it, or if it started unrecorded. */
bool engine_needs_commands(const struct saved *saved, const GArray *found)
{
    for (unsigned i = 0; i < saved->batches->len; i++)
        if (g_array_index(saved->batches, struct saved_batch, i).submission->after)
            return true;
    for (unsigned i = 0; i < found->len; i++) {
        const struct found_attempt *attempt = &g_array_index(found, struct found_attempt, i);
        if (g_str_equal(attempt->task, TASK_SUBMITTED) && !is_fleet_id(attempt->run) &&
            (!saved->runs->len || !bsearch(&attempt->run, saved->runs->data, saved->runs->len,
                                           sizeof(struct saved_run), compare_with_saved_run)))
            return true;
    }
    return false;
}
