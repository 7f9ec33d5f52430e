/* How a run or a batch ended, as the fields of a last line. Each has "exit_code". */
#pragma once

#include "control/call.h"
#include "control/wire.h"
#include "store/history.h"

json_t *run_outcome(const struct call *call, const struct event *last);

/* The same for a flow, from the last events of its first run and of any first failed step. */
json_t *flow_outcome(const struct call *call, const struct event *first,
                     const struct event *failure);
json_t *batch_outcome(uint64_t id, const struct history_totals *totals);

/* For an id with nothing unfinished. NULL with no *error means that history does not know it. */
json_t *past_outcome(const struct call *call, uint64_t id, char **error);
