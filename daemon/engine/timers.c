#include "engine/timers.h"

#include <sched.h>

void engine_lock(struct engine *engine)
{
    struct engine_clock *clock = engine->options.clock;
    pthread_mutex_lock(&engine->lock);
    engine->now = clock->elapsed(clock);
    engine->now_wall = clock->wall(clock);
}

void engine_unlock(struct engine *engine)
{
    pthread_mutex_unlock(&engine->lock);
}

void let_others_in(struct engine *engine)
{
    engine_unlock(engine);
    sched_yield();
    engine_lock(engine);
}

void timer_set(struct engine *engine, tpool_timer *timer, usec_t deadline, tpool_timer_fn *fn,
               void *arg)
{
    timer_clear(engine, timer);
    if (deadline != USEC_NEVER && tpool_timers_add(engine->timers, deadline, fn, arg, timer) < 0)
        g_error("out of memory for a timer"); /* as for any other allocation in the daemon */
}

void timer_clear(struct engine *engine, tpool_timer *timer)
{
    if (*timer)
        tpool_timers_cancel(engine->timers, *timer);
    *timer = 0;
}

usec_t measure_wall_offset(struct engine *engine)
{
    /* A pause between the two readings can only make the difference smaller. */
    struct engine_clock *clock = engine->options.clock;
    usec_t best = INT64_MIN;
    for (int i = 0; i < 3; i++) {
        usec_t wall = clock->wall(clock);
        usec_t offset = wall - clock->elapsed(clock);
        best = MAX(best, offset);
    }
    return best;
}

usec_t to_elapsed(const struct engine *engine, usec_t wall)
{
    usec_t deadline = usec_add(wall, -engine->wall_offset);

    /* The offset is a little off after a tiny step; never wake for a time that has not come. */
    if (deadline <= engine->now && wall > engine->now_wall)
        return engine->now + (wall - engine->now_wall);
    return deadline;
}
