/* What each `on_reject` does with a run that its pool cannot take. */
#pragma once

#include "engine/state.h"

/* error is tpool_offer()'s. */
void reject(struct run *run, int error);

/* A `rejected` event that describes the run's pool as it is now. The pool counts it, so it must
 * be sent. */
struct event rejection_event(struct run *run, const char *reason, uint64_t count);

/* Ends the run with that event. */
void rejection_drop(struct run *run, struct event *event, enum run_result result);
