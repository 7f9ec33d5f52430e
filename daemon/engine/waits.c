#include "engine/waits.h"

#include "engine/cancel.h"
#include "engine/ending.h"
#include "engine/monitor.h"
#include "engine/records.h"
#include "engine/run.h"

static void on_delay_over(void *arg)
{
    struct run *run = arg;
    run->timer = 0;
    run->spec.not_before = 0;
    run_proceed(run);
}

void run_delay(struct run *run, usec_t deadline)
{
    run->state = RUN_DELAYED;
    run->due = deadline;
    timer_set(run->task->engine, &run->timer, deadline, on_delay_over, run);
}

void run_proceed(struct run *run)
{
    struct task *task = run->task;
    struct engine *engine = task->engine;

    /* Admission skips a run that is doomed. */
    if (!run->doomed && run->spec.after) {
        run->state = RUN_AFTER;
    } else if (!run->doomed && run->spec.not_before > engine->now_wall) {
        run_delay(run, to_elapsed(engine, run->spec.not_before));
    } else if (run->doomed || run->has_turn) {
        run_make_ready(run);
    } else if (task->conf->overlap == OVERLAP_ALLOW && task->record.health.paused == PAUSE_NONE) {
        line_take_turn(run);
        run_make_ready(run);
    } else {
        line_join(run);
    }
}

static uint64_t oldest_run(const struct task *task)
{
    return ((const struct run *)task->runs.head->data)->spec.id;
}

static void cancel_all_but_chained(struct task *task)
{
    /* Newest first, so that cancelling one does not start the next. */
    g_autoptr(GArray) ids = run_ids(&task->runs);
    for (unsigned i = ids->len; i-- > 0;) {
        struct run *run = run_find(task->engine, g_array_index(ids, uint64_t, i));
        if (run && (run->has_turn || run->source != SOURCE_CHAIN))
            run_cancel(run, NULL);
    }
}

uint64_t overlap_clear_way(struct task *task)
{
    if (task->turns == 0)
        return 0;
    switch (task->conf->overlap) {
    case OVERLAP_WAIT:
        return task->next_up ? oldest_run(task) : 0;
    case OVERLAP_SKIP:
        return oldest_run(task);
    case OVERLAP_REPLACE:
        cancel_all_but_chained(task);
        return 0;
    default:
        return 0;
    }
}

void overlap_enter(struct run *run)
{
    struct task *task = run->task;
    if (task->turns == 0 || task->conf->overlap == OVERLAP_ALLOW) {
        line_take_turn(run);
        run_make_ready(run);
    } else {
        task->next_up = run->spec.id;
        line_join(run);
    }
}

void line_join(struct run *run)
{
    run_append(run, &run->task->line, RUN_IN_LINE);
    line_advance(run->task);
}

void line_take_turn(struct run *run)
{
    struct task *task = run->task;
    run->has_turn = true;
    task->turns++;
    if (task->next_up == run->spec.id)
        task->next_up = 0;
}

void line_leave(struct run *run)
{
    struct task *task = run->task;
    run_unlist(run);
    task->turns -= run->has_turn;
    run->has_turn = false;
    if (task->next_up == run->spec.id)
        task->next_up = 0;
    if (task->from_line == run->spec.id)
        task->from_line = 0;
    line_advance(task);
}

/* A pause holds back all but the run that someone asked for by hand. */
static struct run *next_in_line(struct task *task)
{
    if (task->record.health.paused == PAUSE_NONE)
        return g_queue_peek_head(&task->line);
    struct run *run = run_find(task->engine, task->next_up);
    return run && run->source == SOURCE_REQUEST ? run : NULL;
}

void line_advance(struct task *task)
{
    /* Where runs overlap there may never be a moment with none, so the line awaits only its own. */
    bool is_clear = task->conf->overlap == OVERLAP_ALLOW ? !task->from_line : task->turns == 0;
    struct run *run = is_clear ? next_in_line(task) : NULL;
    if (!run)
        return;
    task->from_line = run->spec.id;
    line_take_turn(run);
    run_make_ready(run);
}

void line_skip_scheduled(struct task *task, const char *reason)
{
    g_autoptr(GArray) ids = run_ids(&task->line);
    for (unsigned i = 0; i < ids->len; i++) {
        struct run *run = run_find(task->engine, g_array_index(ids, uint64_t, i));
        if (run && run->source == SOURCE_SCHEDULE)
            run_skip(run, reason, 0);
    }
}

void dependency_add(struct run *run)
{
    GHashTable *dependents = run->task->engine->dependents;
    GArray *ids = g_hash_table_lookup(dependents, &run->spec.after);
    if (!ids) {
        ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        g_hash_table_insert(dependents, g_memdup2(&run->spec.after, sizeof(uint64_t)), ids);
    }
    g_array_append_val(ids, run->spec.id);
}

void dependency_resolve(struct engine *engine, uint64_t id, bool succeeded)
{
    const GArray *ids = g_hash_table_lookup(engine->dependents, &id);
    if (!ids)
        return;
    for (unsigned i = 0; i < ids->len; i++) {
        struct run *run = run_find(engine, g_array_index(ids, uint64_t, i));
        if (!run || run->spec.after != id)
            continue;
        run->doomed = !succeeded;
        run->due = engine->now;
        if (succeeded) {
            run->spec.after = 0;
            records_save_run(run, SAVED_OWED);
        }
        if (run->state == RUN_AFTER)
            run_proceed(run);
    }
    g_hash_table_remove(engine->dependents, &id);
}
