/* Runs from a fleet pool's queue. Each is an ordinary submitted run that comes with its lease. The
 * fleet's database keeps it, and decides about its retries, so the store has only its history. */
#pragma once

#include "engine/state.h"

/* Tells the fleet how many runs the pool would take. Call it when the pool has settled. */
void intake_update(struct pool *pool);

void intake_accept(struct engine *engine, struct taken_run *taken);

/* Ends the run, which must not have started, so that another host takes it. Returns false, and does
 * nothing, if it is not from the fleet's queue. */
bool intake_give_back(struct run *run);
