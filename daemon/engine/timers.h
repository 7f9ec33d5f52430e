/* The engine's lock, and its time, which stands still while the lock is held. */
#pragma once

#include "engine/state.h"

void engine_lock(struct engine *engine);
void engine_unlock(struct engine *engine);

/* Between two pages of a long job that changes nothing. */
void let_others_in(struct engine *engine);

/* Replaces *timer. The deadline is an elapsed time; USEC_NEVER only clears it. */
void timer_set(struct engine *engine, tpool_timer *timer, usec_t deadline, tpool_timer_fn *fn,
               void *arg);
void timer_clear(struct engine *engine, tpool_timer *timer);

usec_t measure_wall_offset(struct engine *engine);
usec_t to_elapsed(const struct engine *engine, usec_t wall);

static inline usec_t to_wall(const struct engine *engine, usec_t elapsed)
{
    return usec_add(elapsed, engine->wall_offset);
}
