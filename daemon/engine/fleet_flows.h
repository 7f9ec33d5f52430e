/* Flows that a fleet task starts. The host that claimed the first run sees the flow through, and
 * holds the task's turn in the fleet until it ends. It hands the steps in fleet pools to their
 * queues, where each attempt is a submitted run that names its task. */
#pragma once

#include "engine/state.h"

/* For a READY run. If it returns true, the run is DELAYED until fleet_step_ended(). */
bool fleet_hand_off(struct run *run);
void fleet_step_ended(struct run *run, const struct event *end, const char *host);

/* Does nothing unless the flow holds its task's turn in the fleet. */
void fleet_flow_ends(const struct flow *flow);

/* What a run from the pool's queue may run as, if it names this task; or NULL. */
struct task_conf *fleet_step_conf(const struct pool *pool, const char *name);
