#include "engine/due.h"

#include "engine/records.h"
#include "engine/run.h"
#include "engine/timers.h"

#include <stdlib.h>
#include <string.h>

/* When the clock is set back by up to this much, due times that have run are not repeated. A larger
 * step means that the old time was wrong, and waiting to catch up with it would silence the task.
 * The first covers any mix-up of zones; the second, a time service's correction. */
#define FIXED_TIME_MEMORY (25 * USEC_HOUR)
#define WILDCARD_MEMORY (5 * USEC_SEC)

static bool is_interval(const struct task *task)
{
    enum schedule_kind kind = task->conf->schedule.kind;
    return kind == SCHEDULE_FIXED_RATE || kind == SCHEDULE_FIXED_DELAY;
}

usec_t due_as_wall(const struct task *task, usec_t time)
{
    return follows_wall(task) ? time : to_wall(task->engine, time);
}

static void on_due_timer(void *arg)
{
    struct task *task = arg;
    task->due_timer = 0;
    g_ptr_array_add(task->engine->fallen_due, task);
}

void due_arm(struct task *task, usec_t due)
{
    struct engine *engine = task->engine;
    task->due = engine->phase == PHASE_RUNNING ? due : USEC_NEVER;
    task->deadline = follows_wall(task) ? to_elapsed(engine, task->due) : task->due;
    timer_set(engine, &task->due_timer, task->deadline, on_due_timer, task);
}

/* A clock that was once far ahead leaves a high mark that says nothing about today. So the last due
 * time before each of the latest jumps of the clock is remembered too. */
static void mark_as_run(struct task_record *record, usec_t due_time)
{
    usec_t *ends = record->stretch_ends;
    record->high_mark = MAX(record->high_mark, due_time);
    if (llabs(due_time - ends[0]) > FIXED_TIME_MEMORY) {
        memmove(ends + 1, ends, sizeof record->stretch_ends - sizeof *ends);
        ends[0] = due_time;
    }
    ends[0] = MAX(ends[0], due_time);
}

/* The latest due time that is known to have run, up to `limit`; or 0. */
static usec_t latest_mark(const struct task *task, usec_t limit)
{
    const usec_t *ends = task->record.stretch_ends;
    const usec_t marks[] = { task->record.high_mark, task->last_due, ends[0], ends[1], ends[2] };
    usec_t latest = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
        if (marks[i] <= limit)
            latest = MAX(latest, marks[i]);
    return latest;
}

static void save_position(struct task *task, usec_t position, usec_t due_time)
{
    if (!follows_wall(task) && !is_interval(task))
        return;
    task->record.position = position;
    if (follows_wall(task) && due_time)
        mark_as_run(&task->record, due_time);
    records_save_task(task);
}

void due_settle(struct task *task)
{
    /* A run that a stop has dropped stays before the position, so the next daemon finds it due. */
    if (task->unstarted == 0 && task->engine->phase <= PHASE_LEAVE)
        save_position(task, due_as_wall(task, task->cursor), task->last_due);
}

/* Where a wall-clock schedule goes on from, given a position that may now lie in the future. */
static usec_t resume_point(const struct task *task, usec_t position)
{
    const struct schedule *schedule = &task->conf->schedule;
    usec_t now = task->engine->now_wall;
    usec_t memory = schedule_is_fixed_time(schedule) ? FIXED_TIME_MEMORY : WILDCARD_MEMORY;
    usec_t mark = latest_mark(task, schedule->kind == SCHEDULE_AT ? USEC_NEVER : now + memory);

    /* A clock that was far behind has come back to times that have been dealt with. */
    if (now - position > FIXED_TIME_MEMORY && latest_mark(task, now + FIXED_TIME_MEMORY) > now)
        position = now;

    if (mark)
        return MAX(mark, MIN(position, now));
    if (latest_mark(task, USEC_NEVER) && position - now <= memory)
        return position;
    return MIN(position, now);
}

static void resume_wall_schedule(struct task *task, usec_t position)
{
    task->cursor = resume_point(task, position);
    due_arm(task, schedule_next(&task->conf->schedule, task->cursor));
}

static usec_t first_wait(const struct schedule *schedule)
{
    return schedule->initial_delay + schedule->jitter;
}

static void resume_interval(struct task *task, usec_t due)
{
    task->cursor = due - task->conf->schedule.period;
    due_arm(task, due);
}

static void begin_anew(struct task *task)
{
    struct engine *engine = task->engine;
    task->record.high_mark = task->last_due = 0;
    memset(task->record.stretch_ends, 0, sizeof task->record.stretch_ends);
    usec_t handed_over = task->conf->other_cron_ended;
    if (follows_wall(task))
        resume_wall_schedule(task, MIN(handed_over ? handed_over : USEC_NEVER, engine->now_wall));
    else
        resume_interval(task, engine->now + first_wait(&task->conf->schedule));
    save_position(task, due_as_wall(task, task->cursor), 0);
}

static void resume_saved(struct task *task)
{
    struct engine *engine = task->engine;
    const struct schedule *schedule = &task->conf->schedule;
    if (follows_wall(task)) {
        resume_wall_schedule(task, task->record.position);
        return;
    }
    /* The clock may have been set back while the daemon was down. */
    usec_t latest = engine->now + MAX(schedule->period, first_wait(schedule));
    usec_t due = task->record.position + schedule->period - engine->wall_offset;
    resume_interval(task, MIN(due, latest));
}

static void load_reboot(struct task *task, bool daemon_is_starting)
{
    struct engine *engine = task->engine;
    if (task->record.boot == engine->options.boot)
        return;
    if (daemon_is_starting) {
        due_arm(task, engine->now + task->conf->schedule.jitter);
    } else {
        /* Added by a reload: as under cron, it waits for the next boot. */
        task->record.boot = engine->options.boot;
        records_save_task(task);
    }
}

void due_load(struct task *task, bool daemon_is_starting)
{
    const struct task_conf *conf = task->conf;
    bool scheduled = conf->enabled && conf->schedule.kind != SCHEDULE_NONE;
    uint64_t identity = scheduled ? schedule_identity(&conf->schedule) : 0;
    uint64_t saved = task->record.schedule;
    /* An import that the state knows has replaced its job already. */
    bool resumes = !daemon_is_starting || !conf->other_cron_ended || (conf->replaces && saved);
    task->record.schedule = identity;
    due_arm(task, USEC_NEVER);

    if (scheduled && (follows_wall(task) || is_interval(task))) {
        (identity == saved && resumes ? resume_saved : begin_anew)(task);
        return;
    }
    if (saved && saved != identity)
        records_save_task(task);
    if (scheduled && conf->schedule.kind == SCHEDULE_REBOOT)
        load_reboot(task, daemon_is_starting && resumes);
    else if (scheduled)
        due_arm(task, task->engine->now + first_wait(&conf->schedule));
}

void due_refresh(struct task *task)
{
    if (!task->conf->enabled || !follows_wall(task))
        return;
    usec_t due = schedule_next(&task->conf->schedule, task->cursor);
    if (due != task->due)
        due_arm(task, due);
}

void due_follow_clock(struct task *task, usec_t step)
{
    if (!task->conf->enabled)
        return;
    if (follows_wall(task)) {
        resume_wall_schedule(task, task->cursor);
        if (task->cursor < task->record.position)
            save_position(task, task->cursor, 0);
    } else if (step) {
        save_position(task, task->record.position + step, 0);
    }
}

bool flow_holds_delay(const struct flow *flow)
{
    return flow->has_after && (flow->cause == CAUSE_SCHEDULE || flow->cause == CAUSE_CATCH_UP);
}

bool due_delay_awaits_run(const struct task *task, const struct run *ending)
{
    if (task->conf->schedule.kind != SCHEDULE_FIXED_DELAY)
        return false;
    for (const GList *link = task->runs.head; link; link = link->next)
        if (link->data != ending && run_is_scheduled(link->data))
            return true;
    for (const GList *link = task->flows.head; link; link = link->next)
        if (flow_holds_delay(link->data))
            return true;
    return false;
}

void due_restart_delay(struct task *task)
{
    const struct task_conf *conf = task->conf;
    if (conf->schedule.kind != SCHEDULE_FIXED_DELAY || !conf->enabled || task->removed)
        return;
    resume_interval(task, task->engine->now + conf->schedule.period);
    save_position(task, due_as_wall(task, task->cursor), 0);
}

void due_run_is_stored(struct run *run)
{
    struct task *task = run->task;
    if (run_is_owed(run))
        return;

    if (task->conf->schedule.kind == SCHEDULE_REBOOT) {
        task->record.boot = task->engine->options.boot;
        records_save_task(task);
    } else if (task->unstarted == 0) {
        due_settle(task);
    } else {
        usec_t time = follows_wall(task) ? run->spec.scheduled : to_wall(task->engine, run->due);
        save_position(task, MAX(task->record.position, time), time);
    }
}

void due_run_is_found(struct task *task, usec_t scheduled)
{
    if (scheduled > task->record.position)
        save_position(task, scheduled, scheduled);
}

void due_run_ends(struct run *run, bool has_started)
{
    struct task *task = run->task;
    if (!has_started && !run_is_owed(run))
        due_settle(task);
    if (!run_is_scheduled(run) || due_delay_awaits_run(task, run))
        return;
    if (has_started || (task->engine->phase == PHASE_RUNNING && task->due == USEC_NEVER))
        due_restart_delay(task);
}
