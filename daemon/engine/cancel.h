/* Cancelling runs and batches. origin says who asks, and may be NULL. */
#pragma once

#include "engine/state.h"

/* A running one is told to stop, and a waiting one ends. */
void run_cancel(struct run *run, const char *origin);
void flow_cancel(struct flow *flow, const char *origin);

/* The same by id, also for a command that is not yet a run. Does nothing if there is neither. */
void cancel_id(struct engine *engine, uint64_t id, const char *origin);

/* Stops its running runs. The others end a page at a time, through batch_cancel_next(). */
void batch_cancel(struct batch *batch, const char *origin);
void batch_cancel_next(struct batch *batch);

/* For a running one. */
void run_stop(struct run *run, enum run_result reason, enum stop_level level);
