#include "engine/rehearsal.h"

struct rehearsal {
    struct engine_clock clock;
    struct rehearsal_options options;
    struct runner *runner;
    struct engine *engine;
    usec_t elapsed, wall_offset, wake_at;
    bool stopped;
};

static struct rehearsal *rehearsal_of(struct engine_clock *clock)
{
    return (struct rehearsal *)((char *)clock - offsetof(struct rehearsal, clock));
}

static usec_t elapsed(struct engine_clock *clock)
{
    return rehearsal_of(clock)->elapsed;
}

static usec_t wall(struct engine_clock *clock)
{
    return rehearsal_wall(rehearsal_of(clock));
}

static void wake_at(struct engine_clock *clock, usec_t deadline)
{
    rehearsal_of(clock)->wake_at = deadline;
}

static void on_stopped(void *rehearsal)
{
    ((struct rehearsal *)rehearsal)->stopped = true;
}

bool rehearsal_add_engine(struct rehearsal *rehearsal, struct config *config, char **error)
{
    const struct rehearsal_options *options = &rehearsal->options;
    struct engine_options engine_options = {
        .clock = &rehearsal->clock,
        .runner = rehearsal->runner,
        .store = options->store,
        .fleet = options->fleet,
        .events = options->events,
        .boot = options->boot,
        .records = options->records,
        .stopped = on_stopped,
        .context = rehearsal,
    };
    rehearsal->stopped = false;
    rehearsal->engine = engine_new(&engine_options, config, error);
    return rehearsal->engine != NULL;
}

void rehearsal_drop_engine(struct rehearsal *rehearsal)
{
    rehearsed_runner_detach(rehearsal->runner);
    g_clear_pointer(&rehearsal->engine, engine_free);
    rehearsal->wake_at = USEC_NEVER;
}

struct rehearsal *rehearsal_new(const struct rehearsal_options *options, struct config *config,
                                char **error)
{
    struct rehearsal *rehearsal = g_new(struct rehearsal, 1);
    *rehearsal = (struct rehearsal){
        .clock = { elapsed, wall, wake_at },
        .options = *options,
        .runner = rehearsed_runner_new(&rehearsal->elapsed, options->store != NULL, options->plan,
                                       options->context),
        .wall_offset = options->wall,
        .wake_at = USEC_NEVER,
    };
    if (!rehearsal_add_engine(rehearsal, config, error))
        g_clear_pointer(&rehearsal, rehearsal_free);
    return rehearsal;
}

void rehearsal_free(struct rehearsal *rehearsal)
{
    if (!rehearsal)
        return;
    rehearsal_drop_engine(rehearsal);
    rehearsed_runner_free(rehearsal->runner);
    g_free(rehearsal);
}

struct engine *rehearsal_engine(struct rehearsal *rehearsal)
{
    return rehearsal->engine;
}

struct runner *rehearsal_runner(struct rehearsal *rehearsal)
{
    return rehearsal->runner;
}

usec_t rehearsal_elapsed(const struct rehearsal *rehearsal)
{
    return rehearsal->elapsed;
}

usec_t rehearsal_wall(const struct rehearsal *rehearsal)
{
    return rehearsal->elapsed + rehearsal->wall_offset;
}

bool rehearsal_has_stopped(const struct rehearsal *rehearsal)
{
    return rehearsal->stopped;
}

void rehearsal_run_for(struct rehearsal *rehearsal, usec_t span)
{
    const struct rehearsal_options *options = &rehearsal->options;
    usec_t end = rehearsal->elapsed + span;
    for (;;) {
        while (options->answer && options->answer(options->context))
            continue;
        usec_t ending = rehearsed_runner_next(rehearsal->runner);
        usec_t next = MIN(ending, rehearsal->wake_at);
        if (next > end)
            break;
        rehearsal->elapsed = MAX(rehearsal->elapsed, next);
        if (ending <= rehearsal->elapsed)
            rehearsed_runner_step(rehearsal->runner);
        else
            engine_tick(rehearsal->engine);
    }
    rehearsal->elapsed = end;
}

usec_t rehearsal_time_to_next(const struct rehearsal *rehearsal)
{
    usec_t next = MIN(rehearsed_runner_next(rehearsal->runner), rehearsal->wake_at);
    return usec_add(MAX(next, rehearsal->elapsed), -rehearsal->elapsed);
}

void rehearsal_freeze_for(struct rehearsal *rehearsal, usec_t span)
{
    rehearsal->elapsed += span;
}

void rehearsal_step_wall_clock(struct rehearsal *rehearsal, usec_t step)
{
    rehearsal->wall_offset += step;
    engine_clock_changed(rehearsal->engine);
}
