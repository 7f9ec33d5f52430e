/* How a task is doing: its last result, its pause, and whether it is overdue. */
#pragma once

#include "engine/state.h"

/* For a run's end. Applies stop_after_failures. */
void health_note_result(struct task *task, enum run_result result, usec_t duration);

/* For the fleet's count of a task's failures in a row. */
void health_set_failures(struct task *task, unsigned failures);
void health_stop_if_failing(struct task *task);

/* For a success on another host, at a wall time. */
void health_note_success(struct task *task, usec_t time);

/* Starts, changes or ends the watch for expect_success, to fit the task's config. */
void health_watch(struct task *task);

/* Pauses that were asked for, and their ends. until is a wall time, or 0 for none. */

void pause_task(struct task *task, enum pause_reason reason, usec_t until, const char *origin);
void pause_pool(struct pool *pool, bool paused, usec_t until, const char *origin);

/* Ends those whose time has come, and awaits the next. Call it after any of the above. */
void pauses_end_due(struct engine *engine);
