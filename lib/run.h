/* One run of a task: what the task can see of it, its group, its hooks, and its ending. */
#pragma once

#include "job.h"

/* A group's word counts its unfinished tasks, and is never too low. A thread that runs them one
 * after another does not subtract each at once: it keeps the excess as credit, and uses that for
 * the tasks that it spawns, so that threads do not contend for the word. It subtracts the rest
 * before it does anything else. Whoever takes the count to zero must not touch the group again. */
enum { GROUP_HAS_SLEEPERS = 1, GROUP_WANTS_TO_HELP = 2, GROUP_TASK = 4 };

struct tpool_group {
    struct tpool *pool;
    atomic_bool cancelled; /* whoever sets it fills in the outcome */
    atomic_bool has_outcome;
    atomic_bool seen; /* a wait has returned the outcome */
    struct tpool_outcome outcome;
    char message[TPOOL_MESSAGE_SIZE];
    futex_t word; /* the message keeps it off the first fields' cache line */
};

static inline bool group_is_cancelled(struct tpool_group *group)
{
    return atomic_load(&group->cancelled);
}

/* A guest is a thread from outside the pool that runs a loop, or a group's tasks. */
enum guest { NOT_GUEST, GUEST_FOR_LOOP, GUEST_FOR_TASKS };

struct run {
    struct tpool *pool;
    struct tpool_future *job;  /* NULL for a plain task */
    struct tpool_group *group; /* of the task, or of the last one while there is credit */
    /* The task's own run: this one, unless this is of a fork or a loop. The three fields above are
     * read through it. */
    const struct run *root;
    struct run *outer;           /* the run that this thread was in before */
    struct tpool_worker *worker; /* whose thread this is, if any; it may serve another pool */
    struct deques *deques;       /* where its forks go; NULL until a worker's first */
    enum guest guest;            /* whether this run makes the thread one of the pool's guests */
    unsigned credit;             /* by how much the group's count of tasks is too high */
    void *result;
    char message[TPOOL_MESSAGE_SIZE];
};

extern THREAD_LOCAL struct run *tpool_current_run;
extern THREAD_LOCAL const struct tpool_future *tpool_ending_job; /* whose callbacks are running */
extern THREAD_LOCAL int tpool_cached_thread_id;

int tpool_refresh_thread_id(void);

static inline int thread_id(void)
{
    return LIKELY(tpool_cached_thread_id) ? tpool_cached_thread_id : tpool_refresh_thread_id();
}

static inline void run_reset(struct run *run, struct tpool_future *job)
{
    run->job = job;
    run->result = NULL;
    run->message[0] = '\0';
}

/* Makes `run` current, inside whatever run this thread is in, until run_leave(). */
static inline void run_enter(struct run *run, struct tpool *pool)
{
    struct run *outer = tpool_current_run;
    run->pool = pool;
    run->group = NULL;
    run->root = run;
    run->outer = outer;
    run->worker = outer ? outer->worker : NULL;
    run->deques = outer ? outer->deques : NULL;
    run->guest = NOT_GUEST;
    run->credit = 0;
    run_reset(run, NULL);
    tpool_current_run = run;
}

static inline void run_leave(struct run *run)
{
    tpool_current_run = run->outer;
}

/* Calls the task between the pool's before and after hooks. */
int tpool_run_with_hooks(struct run *run, const struct entry *entry);

static inline struct tpool_outcome run_outcome(const struct run *run, const struct entry *entry,
                                               int code)
{
    struct tpool_outcome outcome =
        entry_outcome(entry, code ? TPOOL_FAILED : TPOOL_SUCCEEDED, code);
    outcome.result = run->result;
    if (code && run->message[0])
        outcome.message = run->message;
    return outcome;
}

/* Calls the task's done callback, or the dropped hook. */
void tpool_run_notify(struct tpool *pool, const struct tpool_task *task,
                      const struct tpool_outcome *outcome);

/* Decides the outcome, gives a failure to the group or reports it, and calls the callbacks. A job
 * is left to be published. */
void tpool_run_conclude(struct tpool *pool, const struct entry *entry, struct tpool_group *group,
                        struct tpool_outcome *outcome);

/* The same for a task that has run. */
void tpool_run_end(struct run *run, const struct entry *entry, int code);

/* Ends, and publishes, a task that will not run. */
void tpool_run_drop(struct tpool *pool, const struct entry *entry, enum tpool_state state);

/* A task that only passes on a failure must not be given to anyone to run elsewhere. Ends such a
 * task, and returns true. */
bool tpool_run_drop_if_skipped(struct tpool *pool, const struct entry *entry);

/* Ends an accepted job that could not be queued, for this reason, and returns it to be published.
 */
struct tpool_future *tpool_run_refuse(struct tpool *pool, struct tpool_future *job, int reason);

/* Runs and ends a task inside whatever this thread is doing. */
void tpool_run_nested(struct tpool *pool, const struct work *work, bool with_hooks);

/* Gives the run the failure of a task that called pthread_exit(), and returns its code. */
int tpool_run_exited(struct run *run);

/* Ends the task that was in the run when the thread exited. */
void tpool_run_abandon(struct run *run, const struct entry *entry);

/* The pool and the task may be NULL. */
void tpool_run_report(struct tpool *pool, const struct tpool_task *task,
                      const struct tpool_outcome *outcome);
