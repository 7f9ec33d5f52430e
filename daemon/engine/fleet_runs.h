/* What the fleet is told of a run as it starts, changes and ends. */
#pragma once

#include "engine/fleet.h"
#include "engine/state.h"

/* A pool is flowing for this long after the end of a run that had a lease. */
#define FLOWING_TIME (250 * USEC_MS)
bool pool_is_flowing(const struct pool *pool);

/* Whether it holds its task's turn in the fleet. Accepts NULL. */
bool is_fleet_flow(const struct flow *flow);

/* Has the turn of such a flow renewed. lease is its first run's as that ends, and otherwise 0. */
void fleet_flow_goes_on(struct flow *flow, uint64_t lease);

/* Whether the run is a step that may go on only while its flow has that turn. */
bool needs_fleet_turn(const struct run *run);

/* For a request to start the run. */
struct fleet_turn fleet_turn_for(const struct run *run);

/* For a run from the fleet's queue that is about to start. Returns what it runs as. */
struct task_conf *fleet_run_starts(const struct run *run);

/* Tells how a step that is handed off stands, and stores that. So the next daemon goes on waiting
 * for it, or cancelling it, whatever its config says. Returns false if there is no fleet now. */
bool fleet_step_update(const struct run *run);

/* With RESULT_NONE, the run never started. */
void run_release_lease(struct run *run, enum run_result result);

/* With the last event of any run. */
void fleet_run_ends(struct run *run, const struct event *last, enum run_result result);
