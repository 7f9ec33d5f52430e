/* Keeping a client informed until a run or a batch has ended. */
#pragma once

#include "control/call.h"

/* Passes. For a request_done call-back, so that nothing of the runs is missed.
 * total is how many runs id has in all, or 0 if that is not known. */
void wait_for_new_runs(struct call *call, uint64_t id, uint64_t total, bool is_batch);
