/* The engine's lock, clock and timers. */
#pragma once

#include "engine/state.h"

void engine_lock(struct engine *engine);

/* Admits the runs that are ready, commits what is staged and sets the next wake-up. */
void engine_unlock(struct engine *engine);

/* Releases the lock and takes it again. */
void let_others_in(struct engine *engine);

/* Replaces *timer, if it is pending. fn runs under the lock. */
void timer_set(struct engine *engine, tpool_timer *timer, usec_t deadline, tpool_timer_fn *fn,
               void *arg);
void timer_clear(struct engine *engine, tpool_timer *timer);

usec_t measure_wall_offset(struct engine *engine);

static inline usec_t to_wall(const struct engine *engine, usec_t elapsed)
{
    return usec_add(elapsed, engine->wall_offset);
}

/* The deadline at which the wall clock will have reached a time. */
usec_t to_elapsed(const struct engine *engine, usec_t wall);
