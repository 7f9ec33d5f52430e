/* The daemon's two ways to leave: a stop, which ends the running runs, and a restart, which leaves
 * them to the next daemon. */
#pragma once

#include "engine/state.h"

void stop_request(struct engine *engine);
bool restart_prepare(struct engine *engine);
void restart_cancel(struct engine *engine);
void restart_request(struct engine *engine, bool interrupt);

/* The longest that a stop begun now can take. */
usec_t stop_limit(struct engine *engine);

/* Whether this daemon will start the run no more. */
bool is_too_late_for(const struct run *run);

/* Keeps such a run for the next daemon, or drops it. */
void stop_turn_away(struct run *run);

/* Takes the next step if nothing stands in its way. Returns whether it did. */
bool stop_advance(struct engine *engine);
