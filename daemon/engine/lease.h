/* A lease from the fleet: the last thing that a run takes before the gate. A run of a fleet task
 * needs one, and so do the steps of its flow and any run in a pool with a fleet_max. */
#pragma once

#include "engine/state.h"

/* For any run that comes to its pool. */
void lease_note_arrival(const struct run *run);

/* For a run that has left its pool's queue. */
bool lease_is_needed(const struct run *run);

/* The run is CLAIMING until lease_answered(). If that takes long, it gives up its place meanwhile,
 * and joins the queue again with its lease. */
void lease_claim(struct run *run);

/* Returns false if the run has no use for a lease that was won. */
bool lease_answered(struct run *run, const struct claim_answer *answer);

/* replaced says that the run is to be cancelled. */
void lease_renewed(struct run *run, const struct fleet_lease *lease, bool replaced);
