#include "engine/conditions.h"

#include "base/text.h"
#include "engine/answers.h"
#include "engine/batch.h"
#include "engine/ending.h"
#include "engine/flow.h"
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

static void run_skip_for_parent(struct run *run, const char *parent)
{
    const struct step *step = flow_step(run->flow, parent);
    g_autofree char *text = g_strconcat(
        parent, step->has_ended ? " did not succeed" : " does not run in this flow", NULL);
    run_skip(run, "dependency", text, step->run);
}

/* These two return true if the run has nothing to wait for. */

static bool await_steps(struct run *run)
{
    run->parents_left = 0;
    FOR_EACH_STRING (parent, run->spec.after) {
        struct step *step = flow_step(run->flow, *parent);
        if (step->has_succeeded)
            continue;
        if (step->has_ended) {
            run_skip_for_parent(run, *parent);
            return false;
        }
        if (!step->waiters)
            step->waiters = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        g_array_append_val(step->waiters, run->spec.id);
        run->parents_left++;
    }
    if (run->parents_left)
        run_move(run, ON_OTHER_RUN_UNFINISHED);
    else if (!run->task->conf->enabled && !run_is_retrying(run))
        run_skip(run, "disabled", NULL, 0);
    else
        return true;
    return false;
}

static bool await_submitted(struct run *run)
{
    const struct batch *batch = run->batch;
    if (batch->saved.failed_parent)
        run_skip(run, "dependency", NULL, batch->saved.failed_parent);
    else if (batch->parents_left)
        run_move(run, ON_OTHER_RUN_UNFINISHED);
    return !batch->saved.failed_parent && !batch->parents_left;
}

void run_proceed(struct run *run)
{
    struct engine *engine = run->task->engine;
    if ((run->spec.after && !await_steps(run)) || (run->batch && !await_submitted(run)))
        return;
    if (run->spec.not_before > engine->now_wall) {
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
    if (run_is_due_time(run) && run->task->record.health.paused != PAUSE_NONE)
        run_skip(run, "paused", NULL, 0);
    else
        run_proceed(run);
}

void run_wake_at(struct run *run, usec_t deadline)
{
    timer_set(run->task->engine, &run->timer, deadline, on_delay_over, run);
}

void waits_follow_clock(struct engine *engine, usec_t step)
{
    for (GTreeNode *node = g_tree_node_first(engine->batches); node && step;
         node = g_tree_node_next(node)) {
        struct batch *batch = g_tree_node_value(node);
        if (batch->saved.submission->delay && batch->saved.not_before) {
            batch->saved.not_before += step;
            batch->saved.scheduled += step;
            records_save_batch(batch);
        }
    }
    for (GList *link = engine->unfinished.head; link; link = link->next) {
        struct run *run = link->data;
        if (run->state > RUN_DELAYED || !run->spec.not_before)
            continue;
        bool is_delay = run_is_retrying(run) || (run->batch && run->spec.submission->delay);
        if (is_delay && step) {
            run->spec.not_before += step;
            run->spec.scheduled += run_is_retrying(run) ? 0 : step;
            records_save_run(run, SAVED_OWED);
        } else if (!is_delay && run->state == RUN_DELAYED) {
            run->due = to_elapsed(engine, run->spec.not_before);
            run_wake_at(run, run->due);
        }
    }
}

static void stop_waiting(struct run *run)
{
    run->due = run->task->engine->now;
    run_proceed(run);
}

void step_resolve(struct flow *flow, const char *task)
{
    struct step *step = flow_step(flow, task);
    g_autoptr(GArray) ids = g_steal_pointer(&step->waiters);
    for (unsigned i = 0; ids && i < ids->len; i++) {
        struct run *run = run_find(flow->engine, g_array_index(ids, uint64_t, i));
        if (!run || run->state != RUN_AFTER)
            continue;
        if (!step->has_succeeded)
            run_skip_for_parent(run, task);
        else if (!--run->parents_left)
            stop_waiting(run);
    }
}

void flow_skip_if_stuck(struct flow *flow)
{
    struct run *first = g_queue_peek_head(&flow->runs);
    if (first && flow->waiting == flow->runs.length)
        run_skip_for_parent(first, flow_unmet_parent(first));
}

bool may_yet_succeed(struct engine *engine, uint64_t id)
{
    const struct batch *batch = batch_find(engine, id);
    const struct flow *flow = flow_find(engine, id);
    return !(batch && batch->failed) && !(flow && flow->failed) && unfinished_count(engine, id);
}

void dependencies_add(struct batch *batch)
{
    struct engine *engine = batch->engine;
    FOR_EACH_STRING (item, batch->saved.submission->after) {
        uint64_t parent = submission_parent(*item);
        if (!unfinished_count(engine, parent))
            continue;
        GHashTable *waiters = g_hash_table_lookup(engine->dependents, &parent);
        if (!waiters) {
            waiters = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
            g_hash_table_insert(engine->dependents, g_memdup2(&parent, sizeof parent), waiters);
        }
        g_hash_table_add(waiters, g_memdup2(&batch->id, sizeof batch->id));
        batch->parents_left++;
    }
}

static void tell_batch(struct batch *batch, uint64_t parent, bool succeeded)
{
    batch->parents_left = succeeded ? batch->parents_left - 1 : 0;
    if (!succeeded) {
        batch->saved.failed_parent = parent;
        records_save_batch(batch);
    }
    while (!batch->parents_left && batch->held.length)
        stop_waiting(g_queue_peek_head(&batch->held));
}

void dependency_resolve(struct engine *engine, uint64_t id, bool succeeded)
{
    GHashTable *waiters = g_hash_table_lookup(engine->dependents, &id);
    if (!waiters)
        return;
    g_autoptr(GList) ids = g_list_sort(g_hash_table_get_keys(waiters), compare_ids);
    for (const GList *link = ids; link; link = link->next) {
        struct batch *batch = batch_find(engine, *(uint64_t *)link->data);
        if (batch && batch->parents_left)
            tell_batch(batch, id, succeeded);
    }
    g_hash_table_remove(engine->dependents, &id);
}
