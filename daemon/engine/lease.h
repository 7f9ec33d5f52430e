/* A fleet task's lease: the last thing that a run takes before the gate. */
#pragma once

#include "engine/state.h"

/* The run is CLAIMING until lease_answered(). */
void lease_claim(struct run *run);
void lease_answered(struct run *run, const struct claim_answer *answer);

/* replaced says that another host waits to replace the run. */
void lease_renewed(struct run *run, const struct fleet_lease *lease, bool replaced);

/* Holds the task's schedule until the fleet has said how far the other hosts have got. */
void fleet_await_mark(struct task *task);
void fleet_follow_mark(struct task *task, usec_t mark);
