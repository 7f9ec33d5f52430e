/* The engine's side of a fleet: an attempt of a fleet task runs only while it holds a lease. */
#pragma once

#include "engine/state.h"

/* Without a fleet, as in a simulation, a fleet task is this host's own. */
static inline bool is_fleet_task(const struct task *task)
{
    return task->conf->scope == SCOPE_FLEET && task->engine->options.fleet;
}

/* For a run that is STARTING. Lets go of the lock while it waits. */
struct claim_answer lease_claim(struct run *run);

/* Ends a run whose claim was not won, or has it ask again later. It must have left its worker. */
void lease_defer(struct run *run, const struct claim_answer *answer);

/* True if the attempt has gone on too long without a renewal, so that it was stopped. */
bool lease_has_lapsed(const struct run *run);

/* Harmless for a run that has none. */
void lease_release(struct run *run, enum run_result result);

/* Holds the task's schedule until the fleet has said how far the other hosts have got. */
void fleet_await_mark(struct task *task);
