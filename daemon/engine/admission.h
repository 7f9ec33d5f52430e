/* Getting a ready run into its pool, by Java's rules and the pool's `on_reject`. */
#pragma once

#include "engine/state.h"

void admit(struct run *run);

/* Offers the first run that waits for room. False if there is none, or still no room. */
bool admit_blocked(struct pool *pool);

/* Counts `count` rejections for the run's pool, and describes the pool. */
struct event rejection_event(struct run *run, const char *reason, uint64_t count);
void rejection_drop(struct run *run, struct event *event, enum run_result result);
