/* The life of every task and run. The engine is a monitor: each call takes its one lock, is safe
 * from any thread, and waits for nothing else. Errors are messages, to be freed with g_free(). */
#pragma once

#include "engine/fleet.h"
#include "model/event.h"
#include "model/job.h"
#include "report/view.h"
#include "store/store.h"

struct engine;

struct engine_clock {
    /* Never steps, and counts time asleep. Deadlines are on this clock. */
    usec_t (*elapsed)(struct engine_clock *clock);
    usec_t (*wall)(struct engine_clock *clock);
    /* Asks for a call to engine_tick() at the deadline, in place of any earlier request. */
    void (*wake_at)(struct engine_clock *clock, usec_t deadline);
};

struct engine_options {
    struct engine_clock *clock;
    struct runner *runner;
    struct store *store; /* NULL keeps nothing */
    struct fleet *fleet; /* NULL runs fleet tasks as this host's own */
    struct event_bus *events;
    uint64_t boot; /* differs between boots of the host */
    bool stepped;  /* no threads: the caller plays the workers, with engine_take() */

    /* Called once, under the lock, when a stop is complete. May be NULL. */
    void (*stopped)(void *context);
    void *context;
};

/* Starting and stopping */

/* Makes the pools and takes a reference to config. Nothing runs before engine_start(). */
struct engine *engine_new(const struct engine_options *options, struct config *config,
                          char **error);

/* saved and survivors (of struct survivor) may be NULL, and stay the caller's. */
void engine_start(struct engine *engine, const struct saved *saved, const GArray *survivors);

/* Starts no more runs; gives those running stop_timeout, then TERM, then KILL.
 * Each further call skips one wait. Emits `stopping`. */
void engine_stop(struct engine *engine);

/* Goes on as before, and stops at the first moment when nothing is running. */
void engine_stop_when_idle(struct engine *engine);

/* The longest that a stop begun now can take. */
usec_t engine_stop_limit(struct engine *engine);

/* After a stop, or before a start; the clock's thread must have ended and the store must have
 * made its last call back. Returns false, and frees nothing, if an in-process plugin ignored the
 * stop and still holds a worker: then the process should just exit. */
bool engine_free(struct engine *engine);

/* Switches to config, wholly or not at all, and takes a reference to it. Emits `reloaded`.
 * Returns a new array of lines that say what changed, or NULL. One reload at a time; a large one
 * takes a while, so call it off the main loop. */
GPtrArray *engine_reload(struct engine *engine, struct config *config, bool dry_run, char **error);

/* Time */

void engine_tick(struct engine *engine);

/* The wall clock was set, or the host woke. */
void engine_clock_changed(struct engine *engine);

/* Stepped mode */

/* Starts the next run that a worker would start now, or returns NULL. */
struct job *engine_take(struct engine *engine);

/* Ends a job from engine_take(), with the outcome that the caller has put in it. */
void engine_finish(struct engine *engine, struct job *job);

/* Requests. origin says who asks. */

enum request_status {
    REQUEST_OK,
    REQUEST_REFUSED,
    REQUEST_REJECTED,
    REQUEST_AFTER_ENDED, /* refused, because the run to wait for is not unfinished */
};

struct request_result {
    enum request_status status;
    uint64_t id;       /* the run or batch, unless refused */
    const char *error; /* unless OK; good only during the call */
    bool holds_client; /* it runs under caller_runs, so the client should wait for its end */
};

/* Called exactly once, under the lock, during the request or later from another thread.
 * It comes before any `started` event of the runs that it names; under `block`, once there is
 * room. A run that is dropped at once is
 * REJECTED, and its last event has been emitted already. */
typedef void request_done(void *context, const struct request_result *result);

/* Runs a configured task now, by its overlap rule; a paused or disabled one too. */
void engine_run_task(struct engine *engine, const char *name, const char *origin,
                     request_done *done, void *context);

/* Stores the runs, then answers. commands holds one argv for each run, and is consumed, as is the
 * reference to submission. A batch's runs have the ids that follow the batch's own. */
void engine_submit(struct engine *engine, struct submission *submission, GPtrArray *commands,
                   usec_t not_before, uint64_t after, request_done *done, void *context);

/* Runs submitted runs (struct saved_run, FAILED, of one submission) again under their own ids,
 * as their next attempt. Those that are unfinished are left alone. */
void engine_retry(struct engine *engine, const GArray *runs, request_done *done, void *context);

/* id is a run or a batch. Each returns how many unfinished runs it has, or had. A cancel also
 * waits for the disk, so call it off the main loop. */
uint64_t engine_cancel(struct engine *engine, uint64_t id, const char *origin);
uint64_t engine_unfinished(struct engine *engine, uint64_t id);

bool engine_pause_task(struct engine *engine, const char *name, bool paused, const char *origin,
                       char **error);
bool engine_pause_pool(struct engine *engine, const char *name, bool paused, const char *origin,
                       char **error);

/* A negative size is left as it is. Holds until a reload changes the pool, or a restart. */
bool engine_resize_pool(struct engine *engine, const char *name, int core, int max,
                        const char *origin, char **error);

/* Gets all the output of the runs that requests start, on their workers and without the lock.
 * Setting another, or NULL, waits for the calls that are under way. */
typedef void output_tap(void *context, uint64_t run, enum output_stream stream, const char *data,
                        size_t length);
void engine_set_tap(struct engine *engine, output_tap *tap, void *context);

/* Views. Each array is new, and frees what it holds. */

void engine_status(struct engine *engine, struct status_view *status);
struct config *engine_config(struct engine *engine); /* a new reference */
GArray *engine_pools(struct engine *engine);         /* struct pool_view */

/* Of the config's pool with that index, cheaply enough to ask after every event. Only for a stepped
 * engine that has had no reload, and has no run for engine_take(). */
struct load_view {
    size_t active, queued, blocked;
};
struct load_view engine_pool_load(const struct engine *engine, size_t index);

/* struct task_view, in config order, then the daemon's own tasks that have had runs. With a name,
 * that task alone, or none. Lets go of the lock as it copies, so a long list delays no run. */
GArray *engine_tasks(struct engine *engine, const char *name);

/* The `limit` configured tasks of the lowest rank, lowest first, ties in config order. rank is
 * called under the lock for each task, and returns TASK_UNRANKED to leave one out. */
#define TASK_UNRANKED INT64_MAX
typedef int64_t task_rank(const void *context, const struct task_view *task);
GArray *engine_first_tasks(struct engine *engine, size_t limit, task_rank *rank,
                           const void *context);

/* struct run_view: running ones first, then oldest first; limit 0 gives them all. */
GArray *engine_runs(struct engine *engine, size_t limit);

/* Calls seen, under the lock, with the last output of each running run that id or task (either
 * may be 0) names. A sink that starts listening inside seen misses no line and repeats none. */
void engine_peek_output(struct engine *engine, uint64_t id, const char *task,
                        void (*seen)(void *context, uint64_t run, const char *text, size_t length),
                        void *context);
