/* One engine on a virtual clock, with a store that outlives it and a record of every event.
 *
 * Configs are written with ' for ". A command is a script of words: a duration that the run takes,
 * `hang`, `fail`, `fail-on-N` (its task's Nth attempt of all), `deaf` (ignores TERM), `say-TEXT`.
 * Times in a trace are seconds since the world began, whatever the wall clock has done. */
#pragma once

#include "engine/memory_store.h"
#include "engine/rehearsal.h"
#include "support/suite.h"

#define SEC(n) ((usec_t)((n) * (double)USEC_SEC))
#define MINUTES(n) ((n)*USEC_MIN)
#define HOURS(n) ((n)*USEC_HOUR)

struct seen {
    struct event event; /* with interned strings */
    usec_t at;
    bool is_repeat; /* an end that an earlier daemon had logged: the log leaves it out */
};

struct world {
    struct rehearsal *rehearsal;
    struct engine *engine;
    struct memory_store *store;
    struct event_bus *events;
    GArray *seen;
    GHashTable *attempts; /* task -> how many have started */
    GHashTable *inputs;   /* task -> the standard input of its last run */
    const char *config;
    usec_t origin; /* the wall time at which it began, moved by each clock step */
    usec_t wall;   /* while the daemon is down */
    uint64_t boot;
    uint64_t crashes;
    usec_t commands_take; /* to load, after a restart */
    bool disk_is_slow;    /* the store's calls back wait */
    struct fleet *fleet;  /* set it before begin() */
    bool (*fleet_answer)(void);
    void (*overhear)(const char *task, const char *input); /* gets each input; may be NULL */
    const char *mail_script;                               /* NULL: mail takes a second */
};

extern struct world world;

/* A test case whose tests each get a fresh world. The books are checked when each ends. */
TCase *world_case(Suite *suite);

/* time is ISO 8601 with an offset. */
void begin_at(const char *time, const char *config);
void begin(const char *config);

void pass(usec_t span);
void freeze(usec_t span);
void step_clock(usec_t step);

/* Returns the changes, joined by "; ". */
const char *reload(const char *text);

void stop_daemon(void);

/* The daemon dies together with its runs and their records. */
void crash_daemon(void);

/* The daemon goes, and its runs go on. */
void kill_daemon(void);
void restart_daemon(void);

/* Starts again after this long, with the last config. */
void start_daemon(usec_t down_for);

/* Each returns the answer so far; status is -1 while there is none. */
struct request_result *run_by_hand(const char *task);

bool set_task_paused(const char *name, bool paused);
bool set_pool_paused(const char *name, bool paused);

/* Returns how many tasks or pools that was. */
size_t order_pause(struct pause_order order);

struct order {
    const char *pool;
    bool batch, fail_fast;
    int priority;
    usec_t delay, at, timeout;
    unsigned retries;
    uint64_t after;
    const char *store_error;
};

/* scripts are separated by commas. */
struct request_result *submit(const char *scripts, struct order order);
struct request_result *retry_failed(void);

/* Of a configured task. NULL if there is nothing to retry. */
struct request_result *retry_run(uint64_t id);

/* For each of the last hours before the world began. */
struct request_result *backfill(const char *task, unsigned count);

/* The events of a kind, for a task or for all if it is NULL, each written by a format, with spaces
 * between. In the format, these letters after % stand for: t time, w wall time of the day in UTC,
 * n task, i run, r result or reason, c count, p policy, d dropped, a attempt, l lateness, h thread,
 * b blocked_by, o origin, P pool, s pool size/active/queued/completed. */
const char *trace(enum event_kind kind, const char *task, const char *format);
uint64_t count_of(enum event_kind kind, const char *task);

#define assert_trace(kind, task, format, expected) \
    ck_assert_str_eq(trace(EVENT_##kind, task, format), expected)
#define assert_starts(task, expected) assert_trace(STARTED, task, "%t", expected)

struct pool_view pool_named(const char *name);

/* Every due time is accounted for, and the counters agree with the events. */
void check_books(void);
