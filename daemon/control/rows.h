/* The engine's views as JSON objects. */
#pragma once

#include "control/wire.h"
#include "report/view.h"

enum task_detail { DETAIL_NAME, DETAIL_BRIEF, DETAIL_FULL };

/* Members of control_group read these, so they hold no command, environment or output. */
json_t *status_row(const struct status_view *status);
json_t *pool_row(const struct pool_view *pool);
json_t *task_row(const struct task_view *task);
void task_row_append(GString *row, const struct task_view *task, enum task_detail detail);

/* Its text may quote the config. */
json_t *alert_row(const struct alert_record *alert, bool with_text);

json_t *run_row(const struct run_view *run);

/* Why the task is not running now, as a new string, or NULL if it is. */
char *task_why_idle(const struct task_view *task);

/* Its first due time after a wall time that is not skipped as quiet, or USEC_NEVER. */
usec_t task_due_after(const struct task_view *task, usec_t after);

/* So many of those, as an array of rows that give them in this zone. */
json_t *task_next_times(const struct task_view *task, const struct zone *zone, usec_t after,
                        size_t count);
