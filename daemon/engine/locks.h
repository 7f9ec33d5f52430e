/* Named locks. A run joins the queues of all its locks at one moment, and each queue is served in
 * order. So all queues agree on who is first: no waiter starves, and none waits in a circle. */
#pragma once

#include "engine/state.h"

/* Makes the run READY, at once or when it has its task's locks. */
void locks_await(struct run *run);

/* For a run that an earlier daemon started. It takes them whoever else has them. */
void locks_adopt(struct run *run, const char *const *exclusive, const char *const *shared);

/* Those that it holds, and those that it waits for. */
void locks_give_back(struct run *run);

/* Whether those that it has asked for are its task's, which a reload may have changed. */
bool locks_are_current(const struct run *run);

/* The first lock that a LOCKING run lacks, and the run that is in its way there. */
const char *locks_obstacle(const struct run *run, uint64_t *blocked_by);
