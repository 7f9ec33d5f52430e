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
    uint64_t boot;    /* differs between boots of the host */
    uint64_t records; /* the identity of the runner's records; 0 if they do not outlive it */

    /* Called once, under the lock, when a stop or a restart is complete. May be NULL. */
    void (*stopped)(void *context);
    /* Likewise, when a restart that was prepared has no more plugin runs to wait for. */
    void (*plugins_ended)(void *context);
    /* Under the lock, each time that the list of alerts changes. May be NULL. */
    void (*alerts_changed)(void *context);
    void *context;
};

/* Starting and stopping */

/* Makes the pools and takes a reference to config. Nothing runs before engine_start(). */
struct engine *engine_new(const struct engine_options *options, struct config *config,
                          char **error);

/* Adopts the attempts (struct found_attempt, oldest first) that the runner has found. Both
 * arguments may be NULL, and stay the caller's. */
void engine_start(struct engine *engine, const struct saved *saved, const GArray *found);

/* Unless the first says otherwise, it may be started with batches whose commands are yet to load,
 * so that they hold up no schedule. The second must then come before any request. */
bool engine_needs_commands(const struct saved *saved, const GArray *found);
void engine_add_commands(struct engine *engine, const struct saved *saved);

/* Starts no more runs; gives those running stop_timeout, then TERM, then KILL. Each further call
 * skips one wait. It takes the place of a restart that is under way. Emits `stopping`. */
void engine_stop(struct engine *engine);

/* Starts no more in-process plugin runs, while all else goes on. Returns true if none is running;
 * if not, plugins_ended follows. Until engine_restart(), it can be called off. */
bool engine_prepare_restart(struct engine *engine);
void engine_cancel_restart(struct engine *engine);

/* Stores every waiting run for the next daemon, and leaves the running ones to their supervisors.
 * Only in-process plugins are waited for, and all else goes on meanwhile; with `interrupt` they are
 * asked to stop, and given up on as in a stop. Emits `stopping`. */
void engine_restart(struct engine *engine, bool interrupt);

/* The longest that a stop begun now can take. */
usec_t engine_stop_limit(struct engine *engine);

/* After a stop or a restart, or before a start. The clock, the runner, the fleet and the store must
 * have made their last calls back. */
void engine_free(struct engine *engine);

/* Switches to config, wholly or not at all, and takes a reference to it. Emits `reloaded`.
 * Returns a new array of lines that say what changed, or NULL. One reload at a time; a large one
 * takes a while, so call it off the main loop. */
GPtrArray *engine_reload(struct engine *engine, struct config *config, bool dry_run, char **error);

/* Time */

void engine_tick(struct engine *engine);

/* The wall clock was set, or the host woke. */
void engine_clock_changed(struct engine *engine);

/* Requests. origin says who asks. */

enum request_status {
    REQUEST_OK,
    REQUEST_REFUSED,
    REQUEST_REJECTED,
    REQUEST_RESTARTING,  /* nothing was done: ask the next daemon */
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

/* Runs a configured task now, by its overlap rule; a paused or disabled one too. params is NULL, or
 * has NAME=value for some that the task declares. */
void engine_run_task(struct engine *engine, const char *name, const char *const *params,
                     const char *origin, request_done *done, void *context);

/* Likewise, for each of some due times (usec_t) in turn. The runs' ids follow the first one's. */
void engine_backfill(struct engine *engine, const char *name, const char *const *params,
                     const GArray *times, const char *origin, request_done *done, void *context);

/* Takes up a flow that has ended, or one run of a configured task. Of its runs (struct saved_run,
 * by id), at least one is OWED. Those go again, and the rest are ENDED. */
void engine_retry_flow(struct engine *engine, uint64_t id, const GArray *runs, request_done *done,
                       void *context);

/* Stores the commands, then answers. Consumes both references. A batch's runs have the ids that
 * follow the batch's own. Of the submission's `after`, `unfinished` (NULL, or uint64_t) has those
 * that the caller has not seen succeed. */
void engine_submit(struct engine *engine, struct submission *submission,
                   struct command_list *commands, usec_t not_before, const GArray *unfinished,
                   request_done *done, void *context);

/* Runs the commands of failed submitted runs again under their own ids, as their next attempt.
 * Those that are unfinished are left alone. It changes the list, and takes a reference to it. */
void engine_retry(struct engine *engine, const struct saved_batch *failed, const GArray *unfinished,
                  request_done *done, void *context);

/* id is a run, a flow or a batch. Each returns how many unfinished runs it has, or had. A cancel is
 * sure to outlive a crash once the store has written what is committed. */
uint64_t engine_cancel(struct engine *engine, uint64_t id, const char *origin);
uint64_t engine_unfinished(struct engine *engine, uint64_t id);

/* Cancels all that is unfinished of a task, with its flows, or of the submissions of that name; or
 * in a pool. *count is how many runs that was. */
bool engine_cancel_task(struct engine *engine, const char *name, const char *origin,
                        uint64_t *count, char **error);
bool engine_cancel_pool(struct engine *engine, const char *name, const char *origin,
                        uint64_t *count, char **error);

struct pause_order {
    const char *task, *pool; /* one of them, or neither for all tasks */
    bool paused;
    usec_t until; /* wall time, or 0 */
    const char *origin;
};

/* *count is how many tasks or pools that was. */
bool engine_pause(struct engine *engine, const struct pause_order *order, size_t *count,
                  char **error);

/* A negative size is left as it is. Holds until a reload changes the pool, or a stop. */
bool engine_resize_pool(struct engine *engine, const char *name, int core, int max,
                        const char *origin, char **error);

/* Watched files. Neither call does anything if the daemon is leaving, or if a reload has changed
 * what the task watches. */

/* How many more files it should be given now. The rest are better left in their folder. */
size_t engine_room_for_files(struct engine *engine, const struct task_conf *conf);

/* Stores each file as seen, in one unit with a run for it; or forgets one that has no stamp. */
bool engine_take_files(struct engine *engine, const struct task_conf *conf,
                       const struct seen_file *files, size_t count);

/* Alerts and mail */

/* Raises or repeats an alert that is no task's; its name starts with '@'. A NULL text ends it.
 * One that the last daemon left ends by itself, unless it is raised again within a minute. */
void engine_alert(struct engine *engine, const char *name, enum alert_reason reason,
                  const char *text);

/* Ends any alert, saying how. Returns false if there is none of that name. */
bool engine_end_alert(struct engine *engine, const char *name, const char *how);

/* One stored mail, with retries. `to` is a plain address. */
void engine_mail(struct engine *engine, const char *to, const char *subject, const char *body);

/* Starts a run for each distinct route. Returns a new array, or NULL if the daemon is leaving. */
struct route_test {
    char *route; /* for people */
    uint64_t run;
};
GArray *engine_test_alerts(struct engine *engine, const char *origin);

/* Views. Each array is new, and frees what it holds. */

void engine_status(struct engine *engine, struct status_view *status);
struct config *engine_config(struct engine *engine); /* a new reference */
GArray *engine_pools(struct engine *engine);         /* struct pool_view */

/* struct alert_record: the oldest `limit` of what is wrong now. */
GArray *engine_alerts(struct engine *engine, size_t limit);
GArray *engine_alerts_named(struct engine *engine, const char *const *names); /* in that order */

/* Of the config's pool with that index, cheaply enough to ask after every event. Only for an
 * engine that has had no reload. */
struct load_view {
    size_t active, queued, blocked;
};
struct load_view engine_pool_load(struct engine *engine, size_t index);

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

/* The same for one run, or for the flow that it began. */
GArray *engine_flow_runs(struct engine *engine, uint64_t id);

/* A new string, or NULL unless the run is unfinished. */
char *engine_task_of_run(struct engine *engine, uint64_t id);

/* As engine_runs(), for the configured tasks that pass a test, which is called under the lock. */
typedef bool task_filter(const void *context, const char *name);
GArray *engine_runs_of(struct engine *engine, size_t limit, task_filter *test, const void *context);
