/* The engine's own data, all guarded by engine.lock. The event bus, the pools, the store, the
 * runner and the fleet have locks that nest inside it, and hold none when they call back. */
#pragma once

#include "alert/course.h"
#include "base/numbers.h"
#include "engine/engine.h"
#include "engine/fleet_state.h"

#include <pthread.h>
#include <tpool.h>

/* The most runs that may wait for their turn in one task, of chained ones or of missed ones. */
enum { BACKLOG_LIMIT = 1000 };

/* How many tasks or runs a long job deals with before others get a turn at the lock. */
enum { PAGE = 512 };

/* Counted: the engine has a reference until the pool has drained, and so has each of its runs. */
struct pool {
    struct engine *engine;
    char *name;
    struct tpool *places;           /* stepped: a run holds a worker's place, and no thread */
    struct pool_conf *conf;         /* as last loaded */
    struct tpool_settings settings; /* as now: `grow` and resizing change them */
    uint64_t generation;            /* of the last config that had it */
    struct pool_record record;
    bool draining;

    GQueue blocked;
    GQueue displaceable; /* queued runs that give their place to one that cannot wait for room */
    GList changed_link;  /* in engine.changed_pools while its data is set */

    uint64_t rejected;
    usec_t last_rejection;
    struct intake intake;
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
    struct duty duty;

    usec_t overdue_at; /* elapsed time */
    tpool_timer overdue_timer;

    GQueue runs;             /* all that are unfinished, by run.task_link */
    GQueue line;             /* wait for their turn */
    unsigned turns;          /* runs that are past the line */
    unsigned running;        /* CLAIMING, STARTING or RUNNING */
    unsigned unstarted;      /* due times that the saved position must not pass yet */
    unsigned chained;        /* chained runs that have not started */
    unsigned steps_in_line;  /* chained runs in the line */
    GQueue flows;            /* those that its runs have begun, by flow.task_link */
    unsigned covered_flows;  /* of those: see flow_keeps_turn() */
    unsigned covered_series; /* of those: catch-ups and re-runs, which go one at a time */
    uint64_t next_up;        /* the run in line under overlap = "wait", or 0 */
    uint64_t from_line;      /* the run that last left the line, until it ends; or 0 */
    uint64_t held_back;      /* the scheduled run under `block` or `caller_runs`, or 0 */
};

/* A client that has not been answered yet; done is NULL if there is none. */
struct client {
    request_done *done;
    void *context;
};

/* The commands of one `tpoolctl submit` or `tpoolctl retry`. */
struct portion {
    struct command_list *commands;
    bool *taken; /* by index: it has become a run, or is none of this portion's business */
    size_t next; /* all before this index are taken */
    size_t left; /* those not taken */
};

/* A submission with something unfinished. A single command is a batch of one here. Commands become
 * runs only as the pool has room for them. */
struct batch {
    struct engine *engine;
    uint64_t id;
    struct saved_batch saved; /* but for the commands */
    bool failed;
    bool awaits_commands;  /* they are still being loaded, and count as one unfinished */
    unsigned parents_left; /* of the submission's `after`: those that have not ended */
    GQueue held;           /* its runs that wait for them */

    GQueue portions;    /* those with commands left, the next to go first */
    uint64_t commands;  /* how many are left */
    GList backlog_link; /* in engine.backlogs while there are any */
    unsigned runs[RUN_ENDED + 1];
    uint64_t unfinished; /* commands and runs */

    /* On its way to the disk, a page at a time */
    struct portion *storing;
    size_t stored;
    uint64_t storing_commit;
    struct client client;

    GQueue *list; /* engine.changed_batches, engine.resting_batches or NULL */
    GList link;
    unsigned page_used;   /* runs made or cancelled since it last rested */
    uint64_t cancel_from; /* while it is being cancelled: the highest id not yet seen to */
    usec_t last_duration;
};

/* A run and all that follows from it. There is one only once something does follow. */
struct flow {
    struct engine *engine;
    uint64_t id;          /* its first run's */
    struct task *first;   /* that run's task; NULL if the run is forgotten */
    enum run_cause cause; /* that run's */
    GList task_link;
    bool has_after; /* in any of its steps */
    bool first_has_ended;
    bool has_fleet_turn; /* the fleet has been told so, whatever a reload has changed since */
    bool failed;

    GQueue runs;       /* the unfinished ones, by run.flow_link */
    unsigned waiting;  /* of those: in RUN_AFTER */
    GHashTable *steps; /* struct step, by task */
    GHashTable *ended; /* struct output_origin, by run */
    usec_t last_duration;
};

/* How a task stands in one flow. */
struct step {
    uint64_t run; /* the first that it had, or that ended; 0 if it has had none */
    bool has_ended, has_succeeded;
    GArray *waiters; /* the ids of runs with this task in their `after`; may be NULL */
};

struct run {
    /* Set when it is made, but for spec's attempt and conditions */
    struct run_spec spec;
    struct task *task;
    struct batch *batch; /* NULL unless submitted */
    struct flow *flow;   /* NULL unless it has followed a run, or one follows it */
    bool is_stored;      /* from the start, or since it was KEPT: it outlives the daemon */
    bool waits_for_room; /* whatever the pool's policy */

    enum run_state state;  /* only run_move() sets it */
    bool cancelled;        /* it gets no further attempt */
    bool meets_condition;  /* its `only_if` has succeeded */
    unsigned parents_left; /* AFTER, in a flow */
    struct client client;
    usec_t due; /* elapsed time from which the attempt counts as late */

    GQueue *list; /* the list for its state, or NULL */
    GList link, task_link, flow_link, engine_link;
    tpool_timer timer; /* for its state: DELAYED, or RUNNING until it counts as stuck */

    /* What it has taken, in this order */
    bool has_turn;
    struct lock_claims *locks;              /* NULL if it wants none */
    char **exclusive_locks, **shared_locks; /* their names */
    struct pool *pool;
    struct pool *placed_in;     /* whose place it has: pool's, or the overflow pool's */
    struct tpool_ticket ticket; /* in the queue */
    struct tpool_step step;     /* from the queue on */
    struct fleet_lease lease;
    struct task_conf *step_conf; /* from such a queue: the step that it runs, or NULL */
    bool is_handed_off;          /* a step that is in a fleet pool's queue */
    bool awaits_fleet;           /* it has made a claim, and has not had the answer */
    uint64_t start_commit; /* the commit that records the attempt's start; 0 before there is one */

    struct attempt *attempt; /* RUNNING */
    struct ending *ending;   /* ENDED */
};

/* A run's job, while the runner has it. */
struct attempt {
    struct job job; /* first, so that a cast leads back from it */
    struct engine *engine;
    struct run *run;      /* NULL for an adopted one that a later attempt has overtaken */
    struct run_spec spec; /* for a job that is not the run's own attempt; it owns nothing */
};

struct alert_book {
    GHashTable *by_name;       /* owns them */
    GQueue wrong;              /* oldest first */
    GQueue news;               /* those with something to tell */
    GQueue latest_submissions; /* the last few that have failed, oldest first */
    struct alert_pace pace;
    tpool_timer timer; /* for is_due */
    bool is_due;       /* the news is to go out */
    tpool_timer confirmation_timer;
};

enum phase {
    PHASE_RUNNING,
    PHASE_LEAVE, /* a restart waits for the starts that are under way */
    PHASE_WAIT,  /* a stop's three waits */
    PHASE_TERM,
    PHASE_KILL,
    PHASE_STOPPED,
};

enum restart {
    RESTART_NONE,
    RESTART_AWAITS_PLUGINS,
    RESTART_PREPARED, /* can still be called off */
    RESTART_ORDERED,
};

struct engine {
    struct engine_options options; /* constant */
    void (*job_ended)(struct job *job);
    pthread_mutex_t lock;

    /* Read each time the lock is taken */
    usec_t now, now_wall;
    usec_t wall_offset; /* wall less elapsed, as of the last clock step */
    usec_t started, loaded;
    bool follows_restart; /* the last daemon left a moment ago, for this one to go on */

    struct config *config;
    uint64_t generation;       /* counts reloads */
    GPtrArray *tasks;          /* in config order */
    GHashTable *tasks_by_name; /* owns them: the daemon's own and removed ones too */
    GPtrArray *former_tasks;   /* owns them: removed ones whose name another owner has */
    struct task *submitted, *mail;
    GPtrArray *pools;          /* draining ones too */
    GHashTable *pools_by_name; /* the same */
    struct pool *overflow;

    uint64_t next_id;
    GHashTable *runs;       /* by id */
    GTree *batches;         /* by id */
    GHashTable *flows;      /* by id */
    GHashTable *locks;      /* by name: those that are held */
    GHashTable *dependents; /* run or batch id -> the set of the batch ids that wait for it */
    GQueue unfinished;      /* every run, oldest first, by run.engine_link */
    GQueue ready, claiming, starting, running, ended; /* the runs in each state */
    unsigned unsupervised; /* of those running: they cannot outlive the daemon */
    GQueue changed_pools;  /* may have room, or a run to start */
    GQueue backlogs;       /* batches with commands left */
    GQueue storing_batches, changed_batches, resting_batches;
    tpool_timer rest_timer;
    uint64_t rest_commit;   /* the resting batches go on when this is written */
    GArray *recorded_ahead; /* ids of queued runs whose starts are on disk already */
    tpool_timer recorded_ahead_timer;
    tpool_timer intake_timer;
    bool fleet_is_slow; /* an answer to a claim is late */

    struct run_counts counts;
    uint64_t started_within[LATENESS_BOUND_COUNT];
    size_t paused_tasks, overdue_tasks, failing_tasks;
    struct alert_book alerts;

    struct tpool_timers *timers;
    GPtrArray *fallen_due; /* the tasks whose timers have fired in this tick */
    usec_t wake_at;

    /* Commits that someone waits for are numbered from 1, and answered in order. */
    bool staged, staged_is_awaited;
    enum durability durability;
    uint64_t commits_sent, commits_answered;
    GQueue answers; /* for clients, each after its commit */
    struct saved_marks marks;
    uint64_t committed_end, end_commit; /* the ends up to here are in that commit */
    uint64_t forgotten_end; /* the runner was told that the store has the ends up to here */

    enum phase phase;
    enum restart restart;
    bool has_said_stopped;
    tpool_timer stop_timer;
    tpool_timer pause_timer; /* for the first pause to end */
};
