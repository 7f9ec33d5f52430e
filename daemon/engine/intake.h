/* Runs from a fleet pool's queue. Each is an ordinary submitted run that comes with its lease. The
 * fleet's database keeps it, and decides about its retries, so the store has only its history. */
#pragma once

#include "engine/state.h"

/* Tells the fleet how many runs the pool would take. Call it when the pool has settled. */
void intake_update(struct pool *pool);

void intake_accept(struct engine *engine, struct taken_run *taken);

/* Of the pool's runs that had leases; USEC_NEVER unless one has just ended. */
usec_t intake_recent_duration(const struct pool *pool);

/* Ends the run, which must not have started, so that another host takes it. Returns false, and does
 * nothing, if it is not from the fleet's queue. */
bool intake_give_back(struct run *run);

/* For a run from the fleet's queue that is about to start. Returns what it runs as. */
struct task_conf *intake_start(const struct run *run);

/* With the last event of any run, before its lease is released. */
void intake_report(struct run *run, const struct event *last);
