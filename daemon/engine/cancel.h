/* Ending a run early. */
#pragma once

#include "engine/state.h"

/* Ends a waiting run now, or stops a running one. origin, who asks, may be NULL. */
void run_cancel(struct run *run, const char *origin);

/* No further run of the batch starts. Those of a large one end over the next moments. */
void batch_cancel(struct engine *engine, uint64_t id, const char *origin);

/* Cancels the next page of such a batch. Returns whether more is left. */
bool batch_sweep(struct engine *engine, uint64_t id);

/* For a run that has a worker: TERM now, and KILL after kill_after. The first result given is the
 * one reported. */
void run_stop(struct run *run, enum run_result result);
void run_kill(struct run *run);
