#include "engine/rehearsal.h"

#include <signal.h>
#include <tpool.h>

struct rehearsal {
    struct engine_clock clock;
    struct runner runner;
    struct rehearsal_options options;
    struct engine *engine;
    usec_t elapsed, wall_offset, wake_at;
    struct tpool_timers *endings;
    bool stopped;
};

/* An attempt under way. */
struct act {
    struct rehearsal *rehearsal;
    struct job *job;
    struct rehearsal_plan plan;
    tpool_timer ending;
    int signal;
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

static void on_ending(void *arg)
{
    g_autofree struct act *act = arg;
    struct job_outcome *outcome = &act->job->outcome;
    outcome->ok = !act->signal && !act->plan.fails;
    outcome->signal = act->signal;
    outcome->exit_status = act->signal ? -1 : act->plan.fails;
    engine_finish(act->rehearsal->engine, act->job);
}

static void end_after(struct act *act, usec_t delay)
{
    struct rehearsal *rehearsal = act->rehearsal;
    tpool_timers_cancel(rehearsal->endings, act->ending);
    if (tpool_timers_add(rehearsal->endings, usec_add(rehearsal->elapsed, delay), on_ending, act,
                         &act->ending) < 0)
        g_error("out of memory for a timer");
}

static void stop(G_GNUC_UNUSED struct runner *runner, struct job *job, enum stop_level level)
{
    struct act *act = atomic_load(&job->handle);
    atomic_store(&job->stop, level);
    if (!act || act->signal || (level == STOP_TERM && act->plan.ignores_term))
        return;
    act->signal = level == STOP_TERM ? SIGTERM : SIGKILL;
    end_after(act, 0);
}

static void start_what_can(struct rehearsal *rehearsal)
{
    struct job *job;
    while ((job = engine_take(rehearsal->engine))) {
        struct act *act = g_new(struct act, 1);
        *act = (struct act){ .rehearsal = rehearsal, .job = job };
        atomic_store(&job->handle, act);
        act->plan = rehearsal->options.plan(rehearsal->options.context, job);
        end_after(act, act->plan.duration);
        if (atomic_load(&job->stop) != STOP_NONE)
            stop(&rehearsal->runner, job, atomic_load(&job->stop));
    }
}

struct rehearsal *rehearsal_new(const struct rehearsal_options *options, struct config *config,
                                char **error)
{
    struct rehearsal *rehearsal = g_new(struct rehearsal, 1);
    *rehearsal = (struct rehearsal){
        .clock = { elapsed, wall, wake_at },
        .runner = { .stop = stop },
        .options = *options,
        .wall_offset = options->wall,
        .wake_at = USEC_NEVER,
    };
    struct engine_options engine_options = {
        .clock = &rehearsal->clock,
        .runner = &rehearsal->runner,
        .store = options->store,
        .events = options->events,
        .boot = options->boot,
        .stepped = true,
        .stopped = on_stopped,
        .context = rehearsal,
    };
    if (tpool_timers_create(&rehearsal->endings) < 0)
        g_error("out of memory for the timers");
    rehearsal->engine = engine_new(&engine_options, config, error);
    if (!rehearsal->engine)
        g_clear_pointer(&rehearsal, rehearsal_free);
    return rehearsal;
}

void rehearsal_free(struct rehearsal *rehearsal)
{
    if (!rehearsal)
        return;
    if (rehearsal->engine) {
        for (int phase = 0; phase < 3; phase++)
            engine_stop(rehearsal->engine); /* wait, TERM, KILL */
        rehearsal_run_for(rehearsal, 0);
        engine_free(rehearsal->engine);
    }
    tpool_timers_destroy(rehearsal->endings);
    g_free(rehearsal);
}

struct engine *rehearsal_engine(struct rehearsal *rehearsal)
{
    return rehearsal->engine;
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
    usec_t end = rehearsal->elapsed + span;
    for (;;) {
        start_what_can(rehearsal);
        usec_t ending = tpool_timers_next(rehearsal->endings);
        usec_t next = MIN(ending, rehearsal->wake_at);
        if (next > end)
            break;
        rehearsal->elapsed = MAX(rehearsal->elapsed, next);
        if (ending <= rehearsal->elapsed)
            tpool_timers_run(rehearsal->endings, rehearsal->elapsed, 1);
        else
            engine_tick(rehearsal->engine);
    }
    rehearsal->elapsed = end;
}

usec_t rehearsal_time_to_next(const struct rehearsal *rehearsal)
{
    usec_t next = MIN(tpool_timers_next(rehearsal->endings), rehearsal->wake_at);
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
