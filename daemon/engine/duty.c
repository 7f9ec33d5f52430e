#include "engine/duty.h"

#include "engine/due.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/timers.h"

#define DELAY_PER_RANK (500 * USEC_MS)

/* Looks at marks are put off to the next multiple of this, to share a request. */
#define LOOK_GRID (100 * USEC_MS)

static bool claims_at_once(const struct task *task)
{
    return task->duty.rank == 0 || task->duty.stands_in;
}

static bool has_fleet_schedule(const struct task *task)
{
    return is_fleet_task(task) && task->conf->enabled && follows_wall(task);
}

void duty_await_mark(struct task *task)
{
    struct fleet *fleet = task->engine->options.fleet;
    due_arm(task, USEC_NEVER);
    fleet->ask_mark(fleet, task->name);
}

static void on_time_to_look(void *arg)
{
    struct task *task = arg;
    task->due_timer = 0;
    duty_await_mark(task);
}

static void look_later(struct task *task)
{
    struct engine *engine = task->engine;
    due_arm(task, USEC_NEVER);
    usec_t time = engine->now + task->duty.rank * DELAY_PER_RANK;
    timer_set(engine, &task->due_timer, (time + LOOK_GRID - 1) / LOOK_GRID * LOOK_GRID,
              on_time_to_look, task);
}

bool duty_holds_schedule(struct task *task, bool is_on_time)
{
    bool knows_mark = task->duty.knows_mark;
    task->duty.knows_mark = false;
    if (!is_fleet_task(task) || knows_mark ||
        (claims_at_once(task) && is_on_time && task->duty.is_known))
        return false;

    if (claims_at_once(task))
        duty_await_mark(task); /* what this host has not seen to, another may have */
    else if (task->duty.rank < RANK_OFF_DUTY)
        look_later(task);
    else
        due_arm(task, USEC_NEVER);
    return true;
}

/* Returns whether any due time lay before the mark. */
static bool pass_to_mark(struct task *task, usec_t mark)
{
    const struct schedule *schedule = &task->conf->schedule;
    usec_t until = MIN(mark, task->engine->now_wall);
    uint64_t count = schedule_count(schedule, task->cursor, until);
    if (!count)
        return false;
    task->cursor = task->last_due = schedule_previous(schedule, until);
    struct event event = task_event(task, EVENT_SKIPPED);
    event.reason = "elsewhere";
    event.text = "left to the other hosts";
    event.count = count;
    event.scheduled = task->cursor;
    tally(task->engine, task, &event);
    due_settle(task);
    return true;
}

void duty_follow_mark(struct task *task, usec_t mark)
{
    struct duty *duty = &task->duty;
    usec_t now = task->engine->now_wall;
    bool others_are_at_work = pass_to_mark(task, mark);
    due_arm(task, schedule_next(&task->conf->schedule, task->cursor));

    bool is_neglected =
        duty->rank < RANK_OFF_DUTY && task->due <= now - duty->rank * DELAY_PER_RANK;
    duty->stands_in = !others_are_at_work && (duty->stands_in || is_neglected);
    duty->knows_mark = claims_at_once(task) && task->due <= now;
}

void duty_set_rank(struct task *task, unsigned rank, bool is_last)
{
    task->duty.is_known = true;
    task->duty.is_last = is_last;
    if (rank == task->duty.rank)
        return;
    bool is_held = task->due == USEC_NEVER;
    task->duty = (struct duty){ .is_known = true, .rank = rank, .is_last = is_last };
    if (is_held && rank < RANK_OFF_DUTY && has_fleet_schedule(task))
        duty_await_mark(task);
}

usec_t duty_next_due(const struct task *task)
{
    const struct engine *engine = task->engine;
    usec_t due = task->due;
    if (due == USEC_NEVER && has_fleet_schedule(task) && engine->phase == PHASE_RUNNING)
        due = schedule_next(&task->conf->schedule, MAX(task->cursor, engine->now_wall));
    return due == USEC_NEVER ? 0 : due_as_wall(task, due);
}

bool duty_is_elsewhere(const struct task *task)
{
    return is_fleet_task(task) && task->duty.rank > 0;
}

void duty_share_pause(struct task *task, const char *origin)
{
    struct fleet *fleet = task->engine->options.fleet;
    if (is_fleet_task(task) && !task->duty.is_mirroring)
        fleet->pause(fleet, task->name,
                     &(struct fleet_pause){ task->record.health.paused, origin,
                                            task->record.health.paused_until });
}
