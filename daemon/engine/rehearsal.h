/* The engine on a virtual clock, with runs that only take time. */
#pragma once

#include "engine/engine.h"
#include "engine/rehearsed_runner.h"

struct rehearsal_options {
    usec_t wall; /* the time at the start */
    struct event_bus *events;
    struct store *store; /* may be NULL */
    struct fleet *fleet; /* may be NULL */
    uint64_t boot;
    uint64_t records; /* not 0; differs between rehearsals that share a store */

    rehearsal_planner *plan;

    /* May be NULL. Lets the store or the fleet call back, and returns whether one did. */
    bool (*answer)(void *context);
    void *context;
};

struct rehearsal;

/* The caller then starts the engine. */
struct rehearsal *rehearsal_new(const struct rehearsal_options *options, struct config *config,
                                char **error);
void rehearsal_free(struct rehearsal *rehearsal); /* accepts NULL */

/* The daemon ends, in whatever state, and its runs go on. */
void rehearsal_drop_engine(struct rehearsal *rehearsal);

/* A new daemon comes, for the caller to start with what rehearsed_runner_found() gives. */
bool rehearsal_add_engine(struct rehearsal *rehearsal, struct config *config, char **error);

struct engine *rehearsal_engine(struct rehearsal *rehearsal);
struct runner *rehearsal_runner(struct rehearsal *rehearsal);
usec_t rehearsal_elapsed(const struct rehearsal *rehearsal);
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
