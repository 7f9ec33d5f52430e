#include "control/rows.h"

#include "report/format.h"

#define QUIET_SEARCHED (3660 * USEC_DAY)

static const char *const run_state_names[] = {
    [RUN_CLAIMING] = "starting",  [RUN_DELAYED] = "delayed",   [RUN_AFTER] = "after",
    [RUN_IN_LINE] = "in_line",    [RUN_BLOCKED] = "blocked",   [RUN_QUEUED] = "queued",
    [RUN_LOCKING] = "locked_out", [RUN_STARTING] = "starting", [RUN_RUNNING] = "running",
};

static void put_counts(GString *row, const struct run_counts *counts)
{
    wire_put_key(row, "counts");
    g_string_append_c(row, '{');
    wire_put_number(row, "due", counts->due);
    wire_put_number(row, "started", counts->started);
    for (size_t i = 0; i < FINISHED_RESULT_COUNT; i++)
        wire_put_number(row, run_result_names[i], counts->finished[i]);
    wire_put_number(row, "retried", counts->retried);
    wire_put_number(row, "rejected", counts->rejected);
    wire_put_number(row, "dropped", counts->dropped);
    wire_put_number(row, "skipped", counts->skipped);
    wire_put_number(row, "missed", counts->missed);
    wire_put_number(row, "unfinished", counts->unfinished);
    g_string_append_c(row, '}');
}

json_t *status_row(const struct status_view *status)
{
    g_autoptr(GString) row = g_string_new("{");
    wire_put_text(row, "state",
                  status->restart_pending ? "restarting"
                  : status->stopping      ? "stopping"
                                          : "running");
    wire_put_number(row, "started_usec", status->started);
    wire_put_number(row, "loaded_usec", status->loaded);
    wire_put_number(row, "pools", status->pool_count);
    wire_put_number(row, "tasks", status->task_count);
    wire_put_number(row, "paused_tasks", status->paused_tasks);
    wire_put_number(row, "overdue_tasks", status->overdue_tasks);
    wire_put_number(row, "failing_tasks", status->failing_tasks);
    wire_put_number(row, "alerts", status->alerts);
    wire_put_flag(row, "config_refused", status->config_is_refused);
    wire_put_number(row, "running", status->running);
    wire_put_number(row, "waiting", status->counts.unfinished - status->running);
    put_counts(row, &status->counts);
    return json_loads(g_string_append_c(row, '}')->str, 0, NULL);
}

json_t *pool_row(const struct pool_view *pool)
{
    json_t *row = json_object();
    wire_set_text(row, "name", pool->name);
    wire_set_text(row, "state",
                  pool->draining ? "draining"
                  : pool->paused ? "paused"
                  : pool->active ? "running"
                                 : "idle");
    wire_set_flag(row, "paused", pool->paused);
    wire_set_nonzero(row, "paused_until_usec", pool->paused_until);
    wire_set_flag(row, "work_stealing", pool->work_stealing);
    wire_set_number(row, "core", pool->core);
    wire_set_number(row, "max", pool->max);
    wire_set_text(row, "queue", queue_kind_names[pool->queue]);
    wire_set_number(row, "queue_size", pool->queue_size);
    wire_set_text(row, "on_reject", reject_policy_names[pool->on_reject]);
    wire_set_number(row, "pool_size", pool->size);
    wire_set_number(row, "largest_size", pool->largest_size);
    wire_set_number(row, "active", pool->active);
    wire_set_number(row, "queued", pool->queued);
    wire_set_number(row, "blocked", pool->blocked);
    wire_set_number(row, "completed", pool->completed);
    wire_set_number(row, "rejected", pool->rejected);
    wire_set_nonzero(row, "last_rejection_usec", pool->last_rejection);
    wire_set_nonzero(row, "memory_limit", pool->budget.memory);
    wire_set_nonzero(row, "cpu_limit", pool->budget.cpu);
    wire_set_nonzero(row, "processes_limit", pool->budget.processes);
    if (pool->is_measured) {
        wire_set_number(row, "memory", pool->use.memory);
        wire_set_number(row, "cpu", pool->use.cpu);
        wire_set_number(row, "processes", pool->use.processes);
    }
    return row;
}

static const char *task_state(const struct task_view *task)
{
    if (task->running)
        return "running";
    if (task->health.paused)
        return "paused";
    if (task->waiting)
        return "waiting";
    if (!task->conf->enabled)
        return "disabled";
    return task->health.overdue ? "overdue" : "idle";
}

static void add_task_brief(GString *row, const struct task_view *task)
{
    const struct schedule *schedule = &task->conf->schedule;
    g_autofree char *described = schedule->kind ? schedule_describe(schedule)
                                 : task->conf->watch
                                     ? g_strconcat("watch ", task->conf->watch, NULL)
                                     : NULL;
    wire_put_text(row, "pool", task->conf->pool);
    wire_put_text(row, "state", task_state(task));
    wire_put_text(row, "schedule", described);
    usec_t next = task->next_due;
    if (schedule->quiet && next && next != USEC_NEVER)
        next = task_due_after(task, next - 1);
    wire_put_nonzero(row, "next_usec", next == USEC_NEVER ? 0 : next);
    wire_put_nonzero(row, "last_finished_usec", task->health.last_finished);
    if (task->health.last_finished)
        wire_put_text(row, "last_result", run_result_names[task->health.last_result]);
}

static void add_task_rest(GString *row, const struct task_view *task)
{
    const struct task_health *health = &task->health;
    wire_put_nonzero(row, "last_duration_usec", health->last_duration);
    wire_put_nonzero(row, "last_late_usec", task->last_late);
    wire_put_nonzero(row, "last_success_usec", health->last_success);
    wire_put_text(row, "description", task->conf->description);
    wire_put_flag(row, "enabled", task->conf->enabled);
    wire_put_flag(row, "paused", health->paused != PAUSE_NONE);
    wire_put_nonzero(row, "paused_until_usec", health->paused_until);
    wire_put_flag(row, "overdue", health->overdue);
    wire_put_number(row, "failures_in_a_row", health->failures_in_a_row);
    wire_put_number(row, "running", task->running);
    wire_put_number(row, "waiting", task->waiting);
    put_counts(row, &task->counts);
}

void task_row_append(GString *row, const struct task_view *task, enum task_detail detail)
{
    g_string_append_c(row, '{');
    wire_put_text(row, "name", task->conf->name);
    if (detail >= DETAIL_BRIEF)
        add_task_brief(row, task);
    if (detail == DETAIL_FULL)
        add_task_rest(row, task);
    g_string_append(row, "}\n");
}

json_t *task_row(const struct task_view *task)
{
    g_autoptr(GString) row = g_string_new(NULL);
    task_row_append(row, task, DETAIL_FULL);
    return json_loads(row->str, 0, NULL);
}

json_t *alert_row(const struct alert_record *alert, bool with_text)
{
    json_t *row = json_object();
    wire_set_text(row, "task", alert->name);
    wire_set_text(row, "reason", alert_reason_names[alert->reason]);
    wire_set_nonzero(row, "run", alert->run);
    wire_set_number(row, "count", alert->count);
    wire_set_number(row, "since_usec", alert->since);
    wire_set_number(row, "time_usec", alert->last_wrong);
    wire_set_nonzero(row, "told_usec", alert->told_at);
    wire_set_text(row, "text", with_text ? alert->text : NULL);
    return row;
}

json_t *run_row(const struct run_view *run)
{
    json_t *row = json_object();
    g_autofree char *command = run->argv ? text_from_argv((const char *const *)run->argv) : NULL;
    g_autofree char *params = run->params ? text_from_argv((const char *const *)run->params) : NULL;
    wire_set_number(row, "run", run->id);
    wire_set_nonzero(row, "batch", run->batch);
    wire_set_nonzero(row, "flow", run->flow);
    wire_set_text(row, "name", run->name);
    wire_set_text(row, "params", params);
    wire_set_text(row, "lock", run->lock);
    wire_set_nonzero(row, "blocked_by", run->blocked_by);
    wire_set_text(row, "task", run->task);
    wire_set_text(row, "pool", run->pool);
    wire_set_text(row, "state", run->stopping ? "stopping" : run_state_names[run->state]);
    wire_set_number(row, "attempt", run->attempt);
    wire_set_number(row, "priority", run->priority);
    wire_set_nonzero(row, "scheduled_usec", run->scheduled);
    wire_set_nonzero(row, "not_before_usec", run->not_before);
    wire_set_nonzero(row, "started_usec", run->started);
    wire_set_text(row, "thread", run->thread);
    wire_set_text(row, "origin", run->origin);
    wire_set_text(row, "command", command);
    return row;
}

char *task_why_idle(const struct task_view *task)
{
    const struct task_conf *conf = task->conf;
    if (task->running)
        return NULL;
    if (task->pool_paused)
        return g_strdup_printf("its pool is paused (tpoolctl resume --pool %s)", conf->pool);
    if (task->waiting)
        return g_strdup("a run has yet to start (tpoolctl runs)");
    if (task->health.paused == PAUSE_FAILURES)
        return g_strdup_printf("by stop_after_failures (tpoolctl resume %s)", conf->name);
    if (task->health.paused_until) {
        g_autofree char *time = zone_format_time(conf->schedule.zone, task->health.paused_until);
        return g_strdup_printf("by request, until %s", time);
    }
    if (task->health.paused)
        return g_strdup_printf("by request (tpoolctl resume %s)", conf->name);
    if (!conf->enabled)
        return g_strdup("the config says enabled = false");
    if (conf->watch)
        return g_strdup_printf("it waits for a new file that matches %s", conf->watch);
    if (conf->schedule.kind == SCHEDULE_NONE && conf->after)
        return g_strdup("it runs in a flow, when those in its `after` have succeeded");
    if (conf->schedule.kind == SCHEDULE_NONE)
        return g_strdup("it has no schedule, and runs only by hand or in a chain");
    if (task->next_due && task->next_due != USEC_NEVER)
        return g_strdup("it is not due yet");
    return g_strdup("its schedule has no more times");
}

/* An interval's phase is known only to the engine, and a fixed delay's later times to nobody. */
static usec_t any_due_after(const struct task_view *task, usec_t after)
{
    const struct schedule *schedule = &task->conf->schedule;
    if (schedule_follows_wall_clock(schedule))
        return schedule_next(schedule, after);
    if (task->next_due > after)
        return task->next_due;
    if (!task->next_due || schedule->kind != SCHEDULE_FIXED_RATE)
        return USEC_NEVER;
    return usec_add(after, schedule->period - (after - task->next_due) % schedule->period);
}

usec_t task_due_after(const struct task_view *task, usec_t after)
{
    const struct schedule *schedule = &task->conf->schedule;
    usec_t due = any_due_after(task, after);
    while (schedule->quiet && task->conf->when_quiet == QUIET_SKIP && due <= WIRE_TIME_MAX) {
        usec_t end = quiet_end(schedule->quiet, schedule->zone, due);
        if (end == due)
            break;
        due = end - after < QUIET_SEARCHED ? any_due_after(task, end - 1) : USEC_NEVER;
    }
    return due;
}

json_t *task_next_times(const struct task_view *task, const struct zone *zone, usec_t after,
                        size_t count)
{
    json_t *times = json_array();
    while (count-- > 0 && (after = task_due_after(task, after)) <= WIRE_TIME_MAX) {
        g_autofree char *text = zone_format_time(zone, after);
        json_array_append_new(times,
                              json_pack("{ss? sI}", "time", text, "time_usec", (json_int_t)after));
    }
    return times;
}
