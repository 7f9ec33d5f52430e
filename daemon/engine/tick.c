/* The passing of time. */
#include "engine/advance.h"
#include "engine/conditions.h"
#include "engine/due.h"
#include "engine/firing.h"
#include "engine/pause.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/timers.h"
#include "schedule/duration.h"

#include <stdlib.h>

/* The two clocks are read a moment apart, so a smaller difference proves no step. */
#define STEP_THRESHOLD (100 * USEC_MS)

static void follow_clock(struct engine *engine)
{
    usec_t offset = measure_wall_offset(engine);
    usec_t step = offset - engine->wall_offset;
    engine->wall_offset = offset;
    if (engine->phase != PHASE_RUNNING)
        return;

    if (llabs(step) >= USEC_SEC) {
        g_autofree char *amount = duration_format_rough(llabs(step));
        tally_say(engine, EVENT_NOTICE, NULL, NULL, "the wall clock was set %s by %s",
                  step > 0 ? "forward" : "back", amount);
    }
    for (unsigned i = 0; i < engine->tasks->len; i++)
        due_follow_clock(engine->tasks->pdata[i], llabs(step) >= USEC_MS ? step : 0);

    pauses_end_due(engine);

    for (GList *link = engine->unfinished.head; link; link = link->next) {
        struct run *run = link->data;
        if (run->state != RUN_DELAYED || !run->spec.not_before || run_is_retrying(run))
            continue;
        run->due = to_elapsed(engine, run->spec.not_before);
        run_wake_at(run, run->due);
    }
}

static int by_deadline_then_order(const void *a, const void *b)
{
    const struct task *x = *(struct task *const *)a, *y = *(struct task *const *)b;
    if (x->deadline != y->deadline)
        return x->deadline < y->deadline ? -1 : 1;
    return (x->order > y->order) - (x->order < y->order);
}

static void run_timers(struct engine *engine)
{
    GPtrArray *due = engine->fallen_due;
    tpool_timers_run(engine->timers, engine->now, SIZE_MAX);

    /* The heap breaks ties by when a timer was set, which is not the order of the config. */
    g_ptr_array_sort(due, by_deadline_then_order);
    for (unsigned i = 0; i < due->len; i++)
        fire(due->pdata[i]);
    g_ptr_array_set_size(due, 0);

    engine->wake_at = INT64_MIN; /* the last request has been used up */
}

void engine_tick(struct engine *engine)
{
    engine_lock(engine);
    if (llabs(engine->now_wall - engine->now - engine->wall_offset) > STEP_THRESHOLD)
        follow_clock(engine);
    if (engine->phase != PHASE_STOPPED)
        run_timers(engine);
    else
        engine->options.clock->wake_at(engine->options.clock, engine->wake_at = USEC_NEVER);
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_clock_changed(struct engine *engine)
{
    engine_lock(engine);
    follow_clock(engine);
    engine_advance(engine);
    engine_unlock(engine);
}
