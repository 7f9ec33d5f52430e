#include "engine/firing.h"

#include "base/text.h"
#include "engine/alerts.h"
#include "engine/conditions.h"
#include "engine/due.h"
#include "engine/duty.h"
#include "engine/run.h"
#include "engine/stuck.h"
#include "engine/tally.h"
#include "engine/timers.h"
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

static usec_t quiet_end_for(const struct task *task, usec_t wall)
{
    return quiet_end(task->conf->schedule.quiet, task->conf->schedule.zone, wall);
}

/* The wall time before which a due time's run is not to start, or 0. Tasks that all make up for a
 * missed time at one moment are spread by their jitter, as they would have been. */
static usec_t put_off_until(const struct task *task, usec_t due)
{
    usec_t now = task->engine->now_wall, start = quiet_end_for(task, now);
    usec_t jitter = task->conf->schedule.jitter;
    if (jitter && start != USEC_NEVER &&
        (start > now || now - due_as_wall(task, due) >= MISSED_AGE)) {
        usec_t own_start = follows_wall(task) ? start : to_elapsed(task->engine, start);
        usec_t next = next_after(task, latest_until(task, own_start));
        start = quiet_end_for(task, start + jitter % MAX(next - own_start, 1));
    }
    return start > now ? start : 0;
}

static void trigger_run(struct task *task, enum run_cause cause, usec_t due)
{
    struct engine *engine = task->engine;
    struct run_spec spec = { .cause = cause, .scheduled = due_as_wall(task, due) };
    struct run *run = run_new(task, &spec);
    run->due = follows_wall(task) ? engine->now - (engine->now_wall - due) : due;
    run->spec.not_before = put_off_until(task, due);
    if (run->spec.not_before) {
        due_run_is_stored(run);
        run_make_owed(run);
    }
    run_trigger(run);
}

/* A due time's run that waits for a quiet time to end stands for the later ones too; or 0. */
static uint64_t run_put_off(const struct task *task)
{
    usec_t now = task->engine->now_wall;
    const struct run *run = task->runs.tail ? task->runs.tail->data : NULL;
    bool is_put_off = run && run->state == RUN_DELAYED && run_is_due_time(run);
    return is_put_off && quiet_end_for(task, now) > now ? run->spec.id : 0;
}

/* Of the due times in one quiet time only the last is put off, and not onto the next. */
static bool is_skipped_as_quiet(const struct task *task, usec_t due)
{
    usec_t wall = due_as_wall(task, due), end = quiet_end_for(task, wall);
    if (end == wall || task->conf->when_quiet == QUIET_SKIP || end == USEC_NEVER)
        return end != wall;
    usec_t next = next_after(task, due);
    return next != USEC_NEVER && due_as_wall(task, next) <= end + task->conf->schedule.jitter;
}

/* Returns whether a run was made. */
static bool run_or_skip(struct task *task, usec_t due)
{
    if (is_skipped_as_quiet(task, due)) {
        pass_over(task, EVENT_SKIPPED, "quiet", 1, due, 0);
        return false;
    }
    uint64_t blocked_by = run_put_off(task);
    const char *reason = "overlap";
    if (!blocked_by)
        blocked_by = overlap_clear_way(task);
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

/* A stretch of quiet time, on the schedule's own clock. The end is not part of it. */
struct quiet_span {
    usec_t start, end;
};

/* From the first due time on. Those that are to be put off count as any other. */
static GArray *find_quiet_spans(const struct task *task, usec_t now)
{
    const struct schedule *schedule = &task->conf->schedule;
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(struct quiet_span));
    usec_t offset = due_as_wall(task, now) - now;
    for (usec_t time = task->due, until;
         schedule->quiet && task->conf->when_quiet == QUIET_SKIP && time <= now;
         time = until - offset)
        if (quiet_covers(schedule->quiet, schedule->zone, time + offset, &until))
            g_array_append_val(spans, ((struct quiet_span){ time, until - offset }));
    return spans;
}

static uint64_t count_quiet(const struct task *task, const GArray *spans, usec_t until)
{
    uint64_t count = 0;
    for (unsigned i = 0; i < spans->len; i++) {
        const struct quiet_span *span = &g_array_index(spans, struct quiet_span, i);
        usec_t last = MIN(span->end - 1, until);
        if (follows_wall(task))
            count += schedule_count(&task->conf->schedule, span->start - 1, last);
        else if (last >= span->start)
            count += count_until(task, last) - count_until(task, span->start - 1);
    }
    return count;
}

/* The cursor, if there is none. */
static usec_t latest_outside(const struct task *task, const GArray *spans, usec_t until)
{
    for (unsigned i = spans->len; until >= task->due;) {
        until = latest_until(task, until);
        while (i > 0 && g_array_index(spans, struct quiet_span, i - 1).start > until)
            i--;
        if (i == 0 || g_array_index(spans, struct quiet_span, i - 1).end <= until)
            return until;
        until = g_array_index(spans, struct quiet_span, i - 1).start - 1;
    }
    return task->cursor;
}

/* Returns whether any run was made. */
static bool catch_up(struct task *task, usec_t now)
{
    g_autoptr(GArray) spans = find_quiet_spans(task, now);
    uint64_t quiet = count_quiet(task, spans, now);
    if (quiet)
        pass_over(task, EVENT_SKIPPED, "quiet", quiet, latest_until(task, now), 0);
    uint64_t total = count_until(task, now);
    if (total <= quiet)
        return false;
    total -= quiet;
    usec_t latest = latest_outside(task, spans, now);
    uint64_t missed =
        count_until(task, now - MISSED_AGE) - count_quiet(task, spans, now - MISSED_AGE);
    uint64_t wanted = runs_wanted(task, total, missed);

    usec_t kept[BACKLOG_LIMIT];
    usec_t before = latest; /* ends as the latest due time that gets no run */
    for (uint64_t i = wanted; i-- > 0;) {
        kept[i] = before;
        before = latest_outside(task, spans, before - 1);
    }

    uint64_t passed = total - wanted;
    missed = MIN(missed, passed);
    if (missed)
        pass_over(task, EVENT_MISSED, "down", missed,
                  MIN(before, latest_outside(task, spans, now - MISSED_AGE)), 0);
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

/* A paused pool keeps one run of each task waiting, so that a resume lets no pile of them loose. */
static bool is_paused(const struct task *task)
{
    return task->record.health.paused != PAUSE_NONE ||
           (task->pool->record.paused && task->runs.length > task->running);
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
    if (is_paused(task))
        pass_over(task, EVENT_SKIPPED, "paused", count_until(task, now), latest, 0);
    else if (on_time)
        made_run = run_or_skip(task, latest);
    else
        made_run = catch_up(task, now);

    task->cursor = latest;
    due_arm(task, next);
    if (made_run) {
        task->last_due = due_as_wall(task, latest);
    } else {
        due_settle(task);
        due_restart_delay(task);
    }
}
