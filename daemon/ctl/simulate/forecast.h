/* What came of a scenario. Its size depends on the config, and not on the length of the span. */
#pragma once

#include "ctl/simulate/scenario.h"

/* The span is cut into this many slots, a number with many divisors. */
enum { SLOT_COUNT = 720, HOLDERS_KEPT = 32 };

/* What happened in a slot. A higher bit matters more. */
enum mark {
    MARK_BRIEF = 1 << 0, /* a run, for a part of the slot */
    MARK_RUNNING = 1 << 1,
    MARK_WAITING = 1 << 2,
    MARK_SKIPPED = 1 << 3,
    MARK_REJECTED = 1 << 4, /* and kept, by its pool's policy */
    MARK_FAILED = 1 << 5,   /* or timed out */
    MARK_DROPPED = 1 << 6,
};

struct totals {
    uint64_t started, rejected, dropped, skipped, failed;
    usec_t longest_wait, busy;
};

struct pool_slot {
    uint32_t active, queued; /* the most at once; queued includes the blocked */
    uint8_t marks;
};

struct pool_forecast {
    struct totals totals;
    const struct pool_conf *conf;
    uint64_t peak_active, peak_queued;
    unsigned last_max; /* `grow` raises it */
    struct pool_slot slots[SLOT_COUNT];

    struct pool_slot now;
    GQueue running;
    GPtrArray *open_incidents; /* this instant's, which await holders that are yet to start */
};

struct task_forecast {
    struct totals totals;
    const struct behaviour *behaviour;
    struct pool_forecast *pool;
    uint8_t *marks; /* for each slot; NULL if nothing ever happened to it */
};

struct holder {
    const char *task;
    uint64_t run;
    usec_t since;
};

struct incident {
    struct event *event;
    uint64_t holder_count;
    struct holder holders[HOLDERS_KEPT]; /* the first to have started */
};

enum incident_kind {
    INCIDENT_DROP,
    INCIDENT_REJECTION,
    INCIDENT_FAILURE,
    INCIDENT_SKIP,
    INCIDENT_WARNING,
    INCIDENT_KIND_COUNT,
};

struct incident_list {
    uint64_t total;
    GPtrArray *first; /* struct incident */
};

struct forecast {
    const struct scenario *scenario;
    struct pool_forecast *pools; /* these two in config order */
    struct task_forecast *tasks;
    struct totals totals;
    uint64_t left_waiting; /* at the end, for a thread or their turn */
    struct incident_list incidents[INCIDENT_KIND_COUNT];
};

struct forecast_options {
    size_t incidents_kept; /* of each kind */
    event_sink *echo;      /* also gets every event; may be NULL */
};

struct forecast *forecast_make(const struct scenario *scenario,
                               const struct forecast_options *options, char **error);
void forecast_free(struct forecast *forecast);

typedef struct forecast Forecast;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Forecast, forecast_free)

bool forecast_uses_pool(const struct pool_forecast *pool);
bool forecast_guesses(const struct task_forecast *task); /* it ran, and for a guessed time */

/* Orders totals by how much they need a look, most first. */
int totals_compare(const struct totals *a, const struct totals *b);

/* One sentence: "2 runs would be dropped." Free it with g_free(). */
char *forecast_verdict(const struct forecast *forecast);
