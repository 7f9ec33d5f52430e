/* The requests that the fleet's database answers, wholly or in part. */
#pragma once

#include "control/call.h"

/* fleet_query.c. The step that takes the place of a request's own, on the loop; or NULL. */
call_step *fleet_step_for(const struct call *call);

/* fleet_starting.c */

/* Whether the request's `pool` has its queue in the fleet's database. */
bool is_for_fleet_pool(const struct call *call);

/* Passes. Consumes the submission and the commands. */
void fleet_submit(struct call *call, struct submission *submission, struct command_list *commands,
                  usec_t not_before);

call_step fleet_cancel, fleet_retry;

/* fleet_waiting.c */

/* Passes, on the loop. Tells of the ends after that serial number, and then the outcome. */
void fleet_wait_from(struct call *call, uint64_t id, int64_t serial);

call_step fleet_wait, fleet_logs;

/* fleet_lists.c */
call_step fleet_runs, fleet_history, fleet_pools;
