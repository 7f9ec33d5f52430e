/* A run's place in its pool, from the offer until it is given back. */
#pragma once

#include "engine/state.h"

/* The pool that a submission's runs would go to now. */
struct pool *pool_for_submission(struct engine *engine, const struct submission *submission);
struct pool *pool_for(const struct run *run);
int priority_of(const struct run *run);

/* Makes the pool the run's own, until place_give_back(). */
void place_choose_pool(struct run *run, struct pool *pool);

/* Offers the run to its own pool or to the overflow pool. False if that is full. */
bool place_offer(struct run *run, struct pool *placed_in);

/* Takes a queued run out of the queue, just before it ends or is kept. False if it has been handed
 * to a new worker: then place_take_next() is about to return it. */
bool place_withdraw(struct run *run);

/* Each has a queued run wait for room again, ahead of the others. The first picks the newest that
 * waits for room whatever the policy, and the second the one that `discard_oldest` would drop. */
bool place_displace_newest(struct pool *pool);
struct run *place_displace_oldest(struct pool *pool);

/* The next run that leaves the pool's queue for a worker's place, or NULL. */
struct run *place_take_next(struct pool *pool);

/* Gives an adopted run its place back, even in a pool that is paused or full. */
void place_adopt(struct run *run, struct pool *placed_in);

/* Its locks, and whatever it has of its pool but for a place in the queue. Call it just before the
 * run moves. */
void place_give_back(struct run *run);
