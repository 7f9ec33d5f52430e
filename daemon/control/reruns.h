/* What goes again: a task's past due times in a backfill, and a flow's runs in a retry. */
#pragma once

#include "control/wire.h"
#include "store/store.h"

/* Appends those in the request's span that have come. Returns NULL, or a new message. */
char *backfill_times(const json_t *request, struct task_view task, GArray *times);

/* From history_flow() to what engine_retry_flow() takes; or NULL if nothing is to go again. id is
 * the run that was named. */
GArray *flow_runs_to_retry(const GPtrArray *events, uint64_t id, const char *origin);
