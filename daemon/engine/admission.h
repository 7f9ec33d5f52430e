/* Getting a ready run into its pool, or into the line of those that wait for room. */
#pragma once

#include "engine/state.h"

struct pool *pool_for(const struct run *run);
int priority_of(const struct run *run);

void admit_ready(struct engine *engine);

/* Offers the runs that wait for this pool, as far as there is room. */
void admit_waiting(struct pool *pool);

/* Offers the run to its own pool or to the overflow pool. Fails as tpool_offer() does. */
int admission_offer(struct run *run, struct pool *host);

void admission_wait_for_room(struct run *run);

/* Takes a run that has not started out of its pool. False if a worker has just taken it. */
bool admission_withdraw(struct run *run);

/* Notes that the pool's threads no longer have the run. */
void admission_unhost(struct run *run);

/* Frees the run's place in its pool, at the end of an attempt or of the run. */
void admission_leave(struct run *run);
