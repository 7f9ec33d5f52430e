/* How a task is doing: its last result, its pause, and whether it is overdue. */
#pragma once

#include "engine/state.h"

/* For a run's end. Applies stop_after_failures. */
void health_note_result(struct task *task, enum run_result result, usec_t duration);

/* For a success on another host, at a wall time. */
void health_note_success(struct task *task, usec_t time);

/* Pauses the task, or with PAUSE_NONE resumes it. text may be NULL. */
void health_set_pause(struct task *task, enum pause_reason reason, usec_t until, const char *origin,
                      const char *text);

/* Starts, changes or ends the watch for expect_success, to fit the task's config. */
void health_watch(struct task *task);
