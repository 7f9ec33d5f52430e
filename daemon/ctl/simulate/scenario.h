/* What is to be simulated, and playing it on the real engine. Errors are freed with g_free(). */
#pragma once

#include "engine/engine.h"

/* Weakest first. */
enum duration_source {
    SOURCE_GUESS,
    SOURCE_HISTORY,
    SOURCE_PATTERN,
    SOURCE_NAME,
    SOURCE_NO_ACTION
};

/* How a task behaves. */
struct behaviour {
    const struct task_conf *conf;
    usec_t duration;
    enum duration_source source;
    bool always_fails;
    GArray *failing; /* uint64_t: which of its attempts fail, from 1; may be NULL */
};

struct scenario {
    struct config *config; /* shared with nobody, so a trial may change a pool between plays */
    usec_t from, span;     /* from is in it, and from + span is not */
    struct behaviour *behaviours; /* in the order of config->tasks */
    GHashTable *by_name;
    GArray *hand_runs;
};

/* Consumes config. Every duration starts as a guess. */
struct scenario *scenario_new(struct config *config, usec_t from, usec_t span);
void scenario_free(struct scenario *scenario);

typedef struct scenario Scenario;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scenario, scenario_free)

/* NULL for a name that the config does not have, such as those of the daemon's own tasks. */
struct behaviour *scenario_behaviour(const struct scenario *scenario, const char *task);

/* typical is from history_typical_durations(). */
void scenario_use_history(struct scenario *scenario, GHashTable *typical);

/* tasks is a name or a shell pattern. Each returns false if it fits no task. */
bool scenario_set_duration(struct scenario *scenario, const char *tasks, usec_t duration);
bool scenario_set_failure(struct scenario *scenario, const char *tasks, uint64_t nth); /* 0: all */
bool scenario_add_hand_run(struct scenario *scenario, const char *tasks, usec_t time);

struct callbacks {
    event_sink *event;

    /* Called after each instant at which something happened. False ends the play. */
    bool (*settled)(void *context, struct engine *engine, usec_t now);

    /* Called last, with what is unfinished still in the engine. May be NULL. */
    void (*ended)(void *context, struct engine *engine);
    void *context;
};

bool scenario_play(const struct scenario *scenario, const struct callbacks *callbacks,
                   char **error);
