/* Which hosts follow a fleet task's schedule. The fleet ranks three for each task. Rank 0 claims
 * each due time at once. The other two look at the mark a little later, and stand in if it has not
 * moved. Every other host leaves the schedule alone, so a due time costs the same in any fleet.
 *
 * Ranks save work, and keep a task to one zone. The mark alone keeps a due time from running twice.
 */
#pragma once

#include "engine/state.h"

/* For a task that has fallen due. If it returns true, the fleet's answer sets the schedule going.
 */
bool duty_holds_schedule(struct task *task, bool is_on_time);

/* Holds the task's schedule until the fleet has said how far the other hosts have got. */
void duty_await_mark(struct task *task);
void duty_follow_mark(struct task *task, usec_t mark);

void duty_set_rank(struct task *task, unsigned rank, bool is_last);

/* As a wall time; 0 if there is none. A held schedule has one too. */
usec_t duty_next_due(const struct task *task);

/* Whether it is for another host to say that the task is overdue. */
bool duty_is_elsewhere(const struct task *task);

/* Tells the fleet, if it is a fleet task, that its pause has changed. */
void duty_share_pause(struct task *task, const char *origin);
