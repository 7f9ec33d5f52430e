/* The engine's own data. Every field is guarded by engine.lock unless it says otherwise.
 *
 * A run moves through these states (report/view.h), and may end in any of them:
 *
 *   STORING -> AFTER -> DELAYED -> IN_LINE -> BLOCKED -> QUEUED -> STARTING -> RUNNING
 *                          ^                                                      |
 *                          '---------------------- retry ------------------------'
 *
 * It passes over each wait that does not apply. A run that may go ahead is put on engine.ready,
 * and admitted just before the lock is released. So one run's end can free the next, and that one
 * be rejected in turn, with no recursion.
 *
 * Locks nest in this order: engine.lock, run.output_lock, the event bus. A pool's own lock nests
 * inside engine.lock; libtpool holds none when it calls back. */
#pragma once

#include "engine/engine.h"

#include <pthread.h>
#include <tpool.h>

/* The most runs that may wait for their turn in one task, of chained ones or of missed ones. */
enum { BACKLOG_LIMIT = 1000 };

/* How many tasks or runs a long job deals with before others get a turn at the lock. */
enum { PAGE = 512 };

struct pool {
    struct engine *engine;
    char *name; /* constant */
    struct tpool *threads;
    struct pool_conf conf;          /* as last loaded; the pool owns its strings and CPU set */
    struct tpool_settings settings; /* as now: `grow` and resizing change them */
    uint64_t generation;            /* of the last config that had it */
    bool paused, draining;

    size_t members;          /* runs that name it as their pool */
    size_t held;             /* runs that its threads have or will take */
    size_t working;          /* those that they have */
    GQueue blocked;          /* wait for room */
    GQueue imminent;         /* wait for a worker that has ended its run, but is not yet free */
    GQueue yielding;         /* queued runs that give their place to one that cannot wait */
    tpool_timer retry_timer; /* offers the blocked runs again after no thread would start */

    uint64_t rejected;
    usec_t last_rejection;
};

struct task {
    struct engine *engine;
    char *name;
    struct task_conf *conf;
    struct pool *pool;   /* NULL once removed */
    uint64_t generation; /* of the last config that had it */
    size_t order;        /* its place in the config */
    bool removed;        /* kept until its runs end, so that adding it again doubles nothing */

    struct task_record record;
    struct run_counts counts;
    usec_t last_late;

    /* On the wall clock if the schedule follows it, else on the elapsed one. */
    usec_t cursor; /* the schedule has been dealt with up to here */
    usec_t due;    /* the next due time, or USEC_NEVER */

    usec_t last_due; /* wall time of the last due time that this daemon saw get a run, or 0 */
    usec_t deadline; /* due, always on the elapsed clock */
    tpool_timer due_timer;
    bool knows_mark; /* the fleet has just said how far the other hosts have got */

    usec_t overdue_at; /* elapsed time */
    tpool_timer overdue_timer;

    GQueue runs;        /* all that are unfinished, by run.task_link */
    GQueue line;        /* wait for their turn */
    unsigned turns;     /* runs that are past the line */
    unsigned running;   /* STARTING or RUNNING */
    unsigned unstarted; /* scheduled runs that have not started */
    unsigned chained;   /* chained runs that have not started */
    uint64_t next_up;   /* the run in line under overlap = "wait", or 0 */
    uint64_t from_line; /* the run that last left the line, until it ends; or 0 */
    uint64_t held_back; /* the scheduled run under `block` or `caller_runs`, or 0 */
};

struct batch {
    struct engine *engine;
    uint64_t id, last_run; /* its runs have the ids between these */
    uint64_t unfinished;
    bool failed;

    /* A large batch is cancelled a page at a time, from its last run down. */
    uint64_t sweep_from; /* 0 unless that is under way */
    char *cancelled_by;
    tpool_timer sweep_timer;
};

enum run_source {
    SOURCE_SCHEDULE,
    SOURCE_REQUEST,
    SOURCE_CHAIN,
    SOURCE_SUBMISSION,
    SOURCE_RETRY,    /* a retry or a lost run, from an earlier daemon or another host */
    SOURCE_SURVIVOR, /* stands in for a process of an earlier daemon; has no events or counts */
};

struct run {
    struct job job; /* the worker reads it, and spec, without the lock while RUNNING */
    struct run_spec spec;
    struct task *task;
    struct batch *batch;
    enum run_source source;
    enum run_state state;

    bool owed;                  /* stored until it starts, so that it outlives the daemon */
    bool stored;                /* the store has a record of it */
    bool patient;               /* waits for room whatever the pool's policy */
    bool catches_up;            /* one of a series that `run_all` made */
    bool has_turn;              /* counted in task.turns */
    bool has_begun;             /* its first attempt has started */
    bool doomed;                /* the run that it waited for has failed */
    bool cancelled;             /* it gets no further attempt */
    enum run_result stopped_as; /* the result to report if it was told to stop, else NONE */

    GQueue *list; /* the one list, beside task.runs and engine.unfinished, that it is on; or NULL */
    GList link, task_link, engine_link;
    tpool_timer timer; /* its delay, its timeout, or its wait from TERM to KILL */

    struct pool *pool; /* from admission to the end of the attempt */
    struct pool *host; /* whose threads have it: pool, or the overflow pool */
    struct tpool_ticket ticket;
    struct tpool_step step;

    usec_t due; /* elapsed time from which the attempt counts as late */

    /* From STARTING to the end of the attempt */
    struct task_conf *conf;
    const char *thread;
    usec_t started, started_wall, late;
    struct fleet_lease lease;
    tpool_timer lease_timer;
    atomic_bool returned; /* set without the lock: it is too late to stop this attempt */

    pthread_mutex_t output_lock; /* guards output, so that a flood does not hold up the engine */
    GString *output;

    request_done *answer; /* a client that has not been answered yet */
    void *answer_context;
};

enum stop_phase { PHASE_RUNNING, PHASE_WAIT, PHASE_TERM, PHASE_KILL, PHASE_STOPPED };

struct engine {
    struct engine_options options; /* constant */
    pthread_mutex_t lock;

    pthread_rwlock_t tap_lock; /* guards the two below; never held with the engine's lock */
    output_tap *tap;
    void *tap_context;

    /* Read each time the lock is taken */
    usec_t now, now_wall;
    usec_t wall_offset; /* wall less elapsed, as of the last clock step */
    usec_t started, loaded;

    struct config *config;
    uint64_t generation;       /* counts reloads */
    GPtrArray *tasks;          /* in config order */
    GHashTable *tasks_by_name; /* owns them: the daemon's own and removed ones too */
    struct task *submitted, *mail;
    GPtrArray *pools;          /* draining ones too, and the overflow pool */
    GHashTable *pools_by_name; /* the same, but for the overflow pool */
    GPtrArray *retired;        /* shut down, to be freed once their threads have gone */
    struct pool *overflow;

    uint64_t next_id;
    GHashTable *runs, *batches; /* by id */
    GHashTable *dependents;     /* run or batch id -> GArray of the ids that wait for it */
    GHashTable *survivors;      /* the id of a lost run whose process goes on -> its stand-in */
    GQueue unfinished;          /* every run, oldest first, by run.engine_link */
    GQueue ready;
    GQueue working;   /* STARTING or RUNNING */
    unsigned storing; /* submissions that wait for the disk */
    struct run_counts counts;
    uint64_t started_within[LATENESS_BOUND_COUNT];
    size_t paused_tasks, overdue_tasks, failing_tasks;

    struct tpool_timers *timers;
    GPtrArray *fallen_due; /* the tasks whose timers have fired in this tick */
    usec_t wake_at;

    bool staged; /* the store has changes that are not committed */
    enum durability durability;

    enum stop_phase phase;
    bool stop_when_idle;
    tpool_timer stop_timer;
};

static inline struct run *run_of_job(struct job *job)
{
    return (struct run *)((char *)job - offsetof(struct run, job));
}
