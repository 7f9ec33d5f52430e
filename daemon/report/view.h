/* Copies of the engine's state, for tpoolctl and the metrics. Times are wall times; 0 is "none". */
#pragma once

#include "config/model.h"
#include "model/alert.h"
#include "model/run_spec.h"

/* Since the daemon started. At every moment
 * due = sum of finished - retried + dropped + skipped + missed + unfinished. */
struct run_counts {
    uint64_t due, started, finished[FINISHED_RESULT_COUNT], retried;
    uint64_t rejected, dropped, skipped, missed, unfinished;
    usec_t late_sum;     /* over started */
    usec_t duration_sum; /* over finished */
};

enum pause_reason { PAUSE_NONE, PAUSE_REQUEST, PAUSE_FAILURES, PAUSE_ALL };

/* What is remembered of a task across restarts, beside its schedule's position. */
struct task_health {
    enum pause_reason paused;
    usec_t paused_until;
    bool overdue;
    unsigned failures_in_a_row;
    enum run_result last_result;
    usec_t last_finished, last_duration, last_success;
};

/* A task's hold on its name: since it came into the config, or its name passed to another owner.
 * What came before under that name is shown only to root. */
struct task_tenure {
    uint64_t first_run;
    usec_t began;
    uid_t owner;
    bool follows_other_owner;
};

struct task_view {
    struct task_conf *conf;
    struct task_tenure tenure;
    struct run_counts counts;
    struct task_health health;
    usec_t next_due;
    usec_t last_late;
    unsigned running, waiting; /* waiting: every unfinished run that is not running */
    bool pool_paused;
};

struct pool_use {
    uint64_t memory, processes;
    uint64_t cpu; /* in per cent of one CPU, since the last look */
    usec_t cpu_time;
};

struct pool_view {
    char *name;
    bool work_stealing, paused;
    usec_t paused_until;
    bool draining; /* removed from the config, and finishing its runs */
    unsigned core, max, queue_size;
    enum queue_kind queue;
    enum reject_policy on_reject;
    uint64_t size, largest_size, active, queued, completed;
    uint64_t blocked; /* runs that wait for room outside the queue */
    uint64_t rejected;
    usec_t last_rejection;

    /* From pool_cgroups_measure() */
    struct tree_limits budget;
    bool is_measured;
    struct pool_use use;
};

struct run_view {
    uint64_t id, batch, flow, parent_run;
    char *task, *name, *pool, *origin, *thread;
    char **after, **params;
    char *lock;           /* that it waits for */
    uint64_t blocked_by;  /* a run that it waits for */
    char **argv;          /* a submitted run's command */
    enum run_state state; /* never NEW, READY, KEPT or ENDED */
    bool stopping;
    unsigned attempt;
    int priority;
    usec_t scheduled, not_before, started;
};

enum { LATENESS_BOUND_COUNT = 10 };
extern const usec_t lateness_bounds[LATENESS_BOUND_COUNT]; /* rising */

struct status_view {
    usec_t started, loaded;
    bool stopping, restart_pending;
    size_t pool_count, task_count;
    size_t paused_tasks, overdue_tasks, failing_tasks;
    size_t alerts;
    bool config_is_refused; /* so the last one that was accepted runs */
    uint64_t running;
    struct run_counts counts;
    uint64_t started_within[LATENESS_BOUND_COUNT]; /* of their due time, by each bound */
};
