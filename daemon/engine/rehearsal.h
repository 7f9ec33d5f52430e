/* The engine in stepped mode on a virtual clock, with runs that only take time. */
#pragma once

#include "engine/engine.h"

/* How an attempt will go if nothing stops it. */
struct rehearsal_plan {
    usec_t duration; /* may be USEC_NEVER */
    bool fails;
    bool ignores_term;
};

struct rehearsal_options {
    usec_t wall; /* the time at the start */
    struct event_bus *events;
    struct store *store; /* may be NULL; the caller makes its calls back between calls here */
    uint64_t boot;

    /* Called as each attempt starts. It may give the job output. */
    struct rehearsal_plan (*plan)(void *context, struct job *job);
    void *context;
};

struct rehearsal;

/* The caller then starts the engine. */
struct rehearsal *rehearsal_new(const struct rehearsal_options *options, struct config *config,
                                char **error);

/* Kills what is still running, which has its events. Accepts NULL. */
void rehearsal_free(struct rehearsal *rehearsal);

struct engine *rehearsal_engine(struct rehearsal *rehearsal);
usec_t rehearsal_wall(const struct rehearsal *rehearsal);
bool rehearsal_has_stopped(const struct rehearsal *rehearsal);

/* Lets time pass. At one instant, runs end before others fall due. What is due at the very end
 * happens too, so a span of 0 lets the last request take effect. */
void rehearsal_run_for(struct rehearsal *rehearsal, usec_t span);

/* The time to the next moment when a run ends or a timer fires, or USEC_NEVER. */
usec_t rehearsal_time_to_next(const struct rehearsal *rehearsal);

/* Time passes with the daemon frozen, as when the host sleeps. */
void rehearsal_freeze_for(struct rehearsal *rehearsal, usec_t span);

void rehearsal_step_wall_clock(struct rehearsal *rehearsal, usec_t step);
