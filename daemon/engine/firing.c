#include "engine/firing.h"

#include "base/text.h"
#include "engine/alerts.h"
#include "engine/conditions.h"
#include "engine/due.h"
#include "engine/duty.h"
#include "engine/run.h"
#include "engine/stuck.h"
#include "engine/tally.h"
#include "engine/turn.h"

#include <inttypes.h>

/* Times below are on the schedule's own clock, and count from task.due, the first not dealt with.
 */

static uint64_t count_until(const struct task *task, usec_t until)
{
    const struct schedule *schedule = &task->conf->schedule;
    if (until < task->due)
        return 0;
    if (follows_wall(task))
        return 1 + schedule_count(schedule, task->due, until);
    if (schedule->kind == SCHEDULE_FIXED_RATE)
        return 1 + (uint64_t)((until - task->due) / schedule->period);
    return 1;
}

static usec_t latest_until(const struct task *task, usec_t until)
{
    const struct schedule *schedule = &task->conf->schedule;
    if (follows_wall(task))
        return schedule_previous(schedule, until);
    if (schedule->kind == SCHEDULE_FIXED_RATE)
        return until - (until - task->due) % schedule->period;
    return task->due;
}

/* A fixed delay has none until its run ends. */
static usec_t next_after(const struct task *task, usec_t due)
{
    const struct schedule *schedule = &task->conf->schedule;
    if (follows_wall(task))
        return schedule_next(schedule, due);
    return schedule->kind == SCHEDULE_FIXED_RATE ? due + schedule->period : USEC_NEVER;
}

static void pass_over(struct task *task, enum event_kind kind, const char *reason, uint64_t count,
                      usec_t latest, uint64_t blocked_by)
{
    struct event event = task_event(task, kind);
    event.reason = reason;
    event.count = count;
    event.scheduled = due_as_wall(task, latest);
    event.blocked_by = blocked_by;
    tally(task->engine, task, &event);
}

static void trigger_run(struct task *task, enum run_cause cause, usec_t due)
{
    struct engine *engine = task->engine;
    struct run_spec spec = { .cause = cause, .scheduled = due_as_wall(task, due) };
    struct run *run = run_new(task, &spec);
    run->due = follows_wall(task) ? engine->now - (engine->now_wall - due) : due;
    run_trigger(run);
}

/* Returns whether a run was made. */
static bool run_or_skip(struct task *task, usec_t due)
{
    uint64_t blocked_by = overlap_clear_way(task);
    const char *reason = "overlap";
    if (!blocked_by && task->conf->overlap == OVERLAP_ALLOW) {
        blocked_by = task->held_back;
        reason = "held_back";
    }
    if (blocked_by)
        pass_over(task, EVENT_SKIPPED, reason, 1, due, blocked_by);
    else
        trigger_run(task, CAUSE_SCHEDULE, due);
    return !blocked_by;
}

/* A restart loses no due time, however short the period, unless `overlap` would have skipped it. */
static enum missed_policy missed_policy_of(const struct task *task)
{
    const struct engine *engine = task->engine;
    const struct task_conf *conf = task->conf;
    bool fell_in_restart = engine->follows_restart &&
                           engine->now_wall - engine->started < USEC_SEC &&
                           due_as_wall(task, task->due) > engine->started - MISSED_AGE;
    bool would_run = !task_is_busy(task) || conf->overlap == OVERLAP_ALLOW ||
                     (conf->overlap == OVERLAP_WAIT && !task->next_up);
    return fell_in_restart && would_run ? MISSED_RUN_ALL : conf->missed;
}

/* How many of the latest due times get a run, of `total` that have come, `missed` of them long ago.
 */
static uint64_t runs_wanted(const struct task *task, uint64_t total, uint64_t missed)
{
    switch (missed_policy_of(task)) {
    case MISSED_RUN_ALL:
        return MIN(total, BACKLOG_LIMIT - MIN(task->unstarted, (unsigned)BACKLOG_LIMIT));
    case MISSED_RUN_ONCE:
        return 1;
    default:
        return missed < total;
    }
}

static void alert_missed(struct task *task, uint64_t count, usec_t latest)
{
    g_autofree char *time = zone_format_time(task->conf->schedule.zone, due_as_wall(task, latest));
    char *text = g_strdup_printf("%s has missed %" PRIu64 " due time%s, up to %s, while the daemon "
                                 "was down or the host asleep",
                                 task->name, count, plural(count), time);
    alert_raise(task->engine, task->name, task->conf, ALERT_MISSED, text, &(struct event){ 0 });
}

/* Returns whether any run was made. */
static bool catch_up(struct task *task, usec_t now, usec_t latest)
{
    uint64_t total = count_until(task, now);
    uint64_t missed = count_until(task, now - MISSED_AGE);
    uint64_t wanted = runs_wanted(task, total, missed);

    usec_t kept[BACKLOG_LIMIT];
    usec_t before = latest; /* ends as the latest due time that gets no run */
    for (uint64_t i = wanted; i-- > 0;) {
        kept[i] = before;
        before = before > task->due ? latest_until(task, before - 1) : task->cursor;
    }

    uint64_t passed = total - wanted;
    missed = MIN(missed, passed);
    if (missed)
        pass_over(task, EVENT_MISSED, "down", missed,
                  MIN(before, latest_until(task, now - MISSED_AGE)), 0);
    /* One run makes up for any number, unless each is to have its own. */
    if (missed && (!wanted || missed_policy_of(task) == MISSED_RUN_ALL))
        alert_missed(task, missed, before);
    if (passed > missed)
        pass_over(task, EVENT_SKIPPED, "late", passed - missed, before, 0);
    if (passed) {
        task->cursor = before;
        due_settle(task);
    }

    if (missed_policy_of(task) != MISSED_RUN_ALL)
        return wanted && run_or_skip(task, latest);
    for (uint64_t i = 0; i < wanted; i++)
        trigger_run(task, CAUSE_CATCH_UP, kept[i]);
    return wanted > 0;
}

void fire(struct task *task)
{
    struct engine *engine = task->engine;
    usec_t now = follows_wall(task) ? engine->now_wall : engine->now;
    if (task->due > now) {
        due_arm(task, task->due);
        return;
    }
    if (due_delay_awaits_run(task, NULL)) {
        due_arm(task, USEC_NEVER);
        return;
    }

    usec_t latest = task->due;
    usec_t next = next_after(task, latest);
    if (next <= now) {
        latest = latest_until(task, now);
        next = next_after(task, latest);
    }

    bool on_time = latest == task->due && now - latest < MISSED_AGE;
    if (duty_holds_schedule(task, on_time))
        return;

    if (task->record.health.paused == PAUSE_NONE)
        stuck_check(task, next == USEC_NEVER ? next : next - latest);

    bool made_run = false;
    if (task->record.health.paused != PAUSE_NONE)
        pass_over(task, EVENT_SKIPPED, "paused", count_until(task, now), latest, 0);
    else if (on_time)
        made_run = run_or_skip(task, latest);
    else
        made_run = catch_up(task, now, latest);

    task->cursor = latest;
    due_arm(task, next);
    if (made_run) {
        task->last_due = due_as_wall(task, latest);
    } else {
        due_settle(task);
        due_restart_delay(task);
    }
}
