#include "engine/conditions.h"

#include "engine/answers.h"
#include "engine/batch.h"
#include "engine/ending.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/timers.h"
#include "engine/turn.h"

void run_trigger(struct run *run)
{
    /* A submitted run is stored as its command. */
    if (run->is_stored && !run->batch) {
        records_save_run(run, SAVED_OWED);
        records_require(run->task->engine, COMMIT_WRITTEN);
    }
    run_proceed(run);

    /* Otherwise its pool answers, since the run may yet be rejected. */
    if (run->state != RUN_READY)
        run_answer(run, NULL);
}

static void skip_for_dependency(struct run *run)
{
    run_skip(run, "dependency", NULL, run->spec.after & ~AFTER_HAS_FAILED);
}

void run_proceed(struct run *run)
{
    struct engine *engine = run->task->engine;
    if (run->spec.after && !may_yet_succeed(engine, run->spec.after)) {
        skip_for_dependency(run);
    } else if (run->spec.after) {
        dependency_add(engine, run->spec.after, run->spec.id);
        run_move(run, ON_OTHER_RUN_UNFINISHED);
    } else if (run->spec.not_before > engine->now_wall) {
        run_move(run, ON_TOO_EARLY);
        run->due = to_elapsed(engine, run->spec.not_before);
        run_wake_at(run, run->due);
    } else {
        turn_await(run);
    }
}

static void on_delay_over(void *arg)
{
    struct run *run = arg;
    run->timer = 0;
    run->spec.not_before = 0;
    run_proceed(run);
}

void run_wake_at(struct run *run, usec_t deadline)
{
    timer_set(run->task->engine, &run->timer, deadline, on_delay_over, run);
}

bool may_yet_succeed(struct engine *engine, uint64_t id)
{
    const struct batch *batch = batch_find(engine, id);
    return !(batch && batch->failed) && unfinished_count(engine, id);
}

void dependency_add(struct engine *engine, uint64_t after, uint64_t waiter)
{
    GArray *ids = g_hash_table_lookup(engine->dependents, &after);
    if (!ids) {
        ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        g_hash_table_insert(engine->dependents, g_memdup2(&after, sizeof after), ids);
    }
    g_array_append_val(ids, waiter);
}

static void tell_batch(struct batch *batch, bool succeeded)
{
    batch->saved.after = succeeded ? 0 : batch->saved.after | AFTER_HAS_FAILED;
    records_save_batch(batch);
}

static void tell_run(struct run *run, bool succeeded)
{
    if (!succeeded) {
        skip_for_dependency(run);
        return;
    }
    run->due = run->task->engine->now;
    run->spec.after = 0;
    records_save_run(run, SAVED_OWED);
    run_proceed(run);
}

void dependency_resolve(struct engine *engine, uint64_t id, bool succeeded)
{
    const GArray *ids = g_hash_table_lookup(engine->dependents, &id);
    if (!ids)
        return;
    for (unsigned i = 0; i < ids->len; i++) {
        uint64_t waiter = g_array_index(ids, uint64_t, i);
        struct batch *batch = batch_find(engine, waiter);
        struct run *run = run_find(engine, waiter);
        if (batch && batch->saved.after == id)
            tell_batch(batch, succeeded);
        if (run && run->state == RUN_AFTER && run->spec.after == id)
            tell_run(run, succeeded);
    }
    g_hash_table_remove(engine->dependents, &id);
}
