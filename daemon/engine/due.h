/* Where each task's schedule stands: its next due time, and the position that is saved for it. */
#pragma once

#include "engine/state.h"

/* A due time this old is missed; a younger one is only late. */
#define MISSED_AGE USEC_MIN

static inline bool follows_wall(const struct task *task)
{
    return schedule_follows_wall_clock(&task->conf->schedule);
}

/* A time on the schedule's own clock, as a wall time. */
usec_t due_as_wall(const struct task *task, usec_t time);

/* Arms the schedule of a task that has just been given its config: from its saved position if that
 * still holds, else from now. */
void due_load(struct task *task, bool daemon_is_starting);

/* For a reload that left the schedule as it was, though its zone's rules may have changed. */
void due_refresh(struct task *task);

/* Sets the next due time, on the schedule's own clock. */
void due_arm(struct task *task, usec_t due);

/* Saves the cursor as the position, unless a run before it has still to start. */
void due_settle(struct task *task);

/* The wall clock has moved by step. */
void due_follow_clock(struct task *task, usec_t step);

/* Whether a fixed delay would count from this flow's end. */
bool flow_holds_delay(const struct flow *flow);

/* True for a fixed delay with a scheduled run unfinished, other than `ending`, which may be NULL.
 * The delay counts from the end of the last such run, even one that an earlier schedule made. */
bool due_delay_awaits_run(const struct task *task, const struct run *ending);

/* Starts a fixed delay's wait anew. Does nothing for another schedule. */
void due_restart_delay(struct task *task);

/* The position may pass the run's due time now, in the commit that stores the run. */
void due_run_is_stored(struct run *run);

/* Before due_load(), for a run that had started when its position was still to be written. */
void due_run_is_found(struct task *task, usec_t scheduled);

void due_run_ends(struct run *run, bool has_started);
