#include "engine/turn.h"

#include "engine/cancel.h"
#include "engine/ending.h"
#include "engine/locks.h"
#include "engine/run.h"

uint64_t turn_holder(const struct task *task)
{
    for (const GList *link = task->flows.head; link && task->covered_flows; link = link->next)
        if (flow_keeps_turn(link->data))
            return ((const struct flow *)link->data)->id;
    return ((const struct run *)task->runs.head->data)->spec.id;
}

static void cancel_earlier(struct task *task)
{
    for (GList *link = task->runs.tail; link; link = link->prev) {
        struct run *run = link->data;
        enum run_cause cause = run->spec.cause;
        if (cause != CAUSE_FILE &&
            (run->has_turn || (cause != CAUSE_CHAIN && cause != CAUSE_RERUN)))
            run_cancel(run, NULL);
    }
    for (GList *link = task->flows.head; link; link = link->next)
        if (flow_keeps_turn(link->data))
            flow_cancel(link->data, NULL);
}

/* Otherwise the runs of a user who is at their limit would pile up without end. */
static uint64_t newest_if_locked_out(struct task *task)
{
    const struct run *newest = g_queue_peek_tail(&task->runs);
    return newest && newest->state == RUN_LOCKING ? newest->spec.id : 0;
}

uint64_t overlap_clear_way(struct task *task)
{
    if (!task_is_busy(task))
        return 0;
    switch (task->conf->overlap) {
    case OVERLAP_WAIT:
        return task->next_up ? turn_holder(task) : 0;
    case OVERLAP_SKIP:
        return turn_holder(task);
    case OVERLAP_REPLACE:
        cancel_earlier(task);
        return 0;
    default:
        return task->conf->owner ? newest_if_locked_out(task) : 0;
    }
}

void turn_take(struct run *run)
{
    struct task *task = run->task;
    task->turns += !run->has_turn;
    run->has_turn = true;
    if (goes_in_series(run->spec.cause))
        task->from_line = run->spec.id;
    if (task->next_up == run->spec.id)
        task->next_up = 0;
}

static bool follows_overlap(const struct run *run)
{
    return run->spec.cause == CAUSE_SCHEDULE || run->spec.cause == CAUSE_REQUEST;
}

/* Catch-ups and re-runs go one at a time whatever `overlap` says, and a pause holds back chained
 * runs. */
static bool may_go_at_once(const struct run *run)
{
    const struct task *task = run->task;
    bool may_overlap = task->conf->overlap == OVERLAP_ALLOW;
    if (follows_overlap(run))
        return may_overlap || !task_is_busy(task);
    return may_overlap && !goes_in_series(run->spec.cause) &&
           task->record.health.paused == PAUSE_NONE;
}

void turn_await(struct run *run)
{
    if (run->has_turn || may_go_at_once(run)) {
        turn_take(run);
        locks_await(run);
        return;
    }
    if (follows_overlap(run))
        run->task->next_up = run->spec.id;
    run_move(run, ON_TASK_BUSY);
    line_advance(run->task);
}

void turn_give_back(struct run *run)
{
    struct task *task = run->task;
    task->turns -= run->has_turn;
    run->has_turn = false;
    if (task->next_up == run->spec.id)
        task->next_up = 0;
    if (task->from_line == run->spec.id)
        task->from_line = 0;
    line_advance(task);
}

static struct run *first_step_in_line(const struct task *task)
{
    for (GList *link = task->line.head; link && task->steps_in_line; link = link->next)
        if (((struct run *)link->data)->spec.cause == CAUSE_CHAIN)
            return link->data;
    return NULL;
}

/* A pause holds back all but the run that someone asked for by hand. A flow of the task's own holds
 * back no step of another flow, since the two might then wait for each other. */
static struct run *next_in_line(struct task *task)
{
    bool is_paused = task->record.health.paused != PAUSE_NONE;
    if (task->conf->overlap == OVERLAP_ALLOW ? task->covered_series : task->covered_flows)
        return is_paused ? NULL : first_step_in_line(task);
    if (!is_paused)
        return g_queue_peek_head(&task->line);
    struct run *run = run_find(task->engine, task->next_up);
    return run && run->state == RUN_IN_LINE && run->spec.cause == CAUSE_REQUEST ? run : NULL;
}

/* They were held back only by a pause, and their pool limits how many run. */
static void release_files(struct task *task)
{
    if (task->conf->overlap != OVERLAP_ALLOW || task->record.health.paused != PAUSE_NONE)
        return;
    for (struct run *run;
         (run = g_queue_peek_head(&task->line)) && run->spec.cause == CAUSE_FILE;) {
        turn_take(run);
        locks_await(run);
    }
}

void line_advance(struct task *task)
{
    release_files(task);

    /* Where runs overlap there may never be a moment with none, so the line awaits only its own. */
    bool is_clear = task->conf->overlap == OVERLAP_ALLOW ? !task->from_line : task->turns == 0;
    struct run *run = is_clear ? next_in_line(task) : NULL;
    if (!run)
        return;
    task->from_line = run->spec.id;
    turn_take(run);
    locks_await(run);
}

void line_skip_scheduled(struct task *task, const char *reason)
{
    for (GList *link = task->line.head, *next; link; link = next) {
        next = link->next;
        if (run_is_scheduled(link->data))
            run_skip(link->data, reason, NULL, 0);
    }
}
