/* One run of a task: what the task can see of it, its hooks, and its ending. */
#ifndef TPOOL_RUN_H
#define TPOOL_RUN_H

#include "job.h"

struct run {
    struct tpool *pool;
    struct tpool_worker *worker; /* whose thread this is, if any; it may serve another pool */
    struct tpool_future *job;    /* NULL for a plain task */
    void *result;
    char message[TPOOL_MESSAGE_SIZE];
};

extern THREAD_LOCAL struct run *tpool_current_run;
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

/* Makes `run` current, inside whatever run this thread is in. Returns that one, to put back. */
static inline struct run *run_enter(struct run *run, struct tpool *pool, struct tpool_future *job)
{
    struct run *outer = tpool_current_run;
    run->pool = pool;
    run->worker = outer ? outer->worker : NULL;
    run_reset(run, job);
    tpool_current_run = run;
    return outer;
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

/* Decides the outcome, reports a failure and calls the callbacks. A job is left to be published. */
void tpool_run_conclude(struct tpool *pool, const struct entry *entry,
                        struct tpool_outcome *outcome);

/* Ends, and publishes, a task that will not run. */
void tpool_run_drop(struct tpool *pool, const struct entry *entry, enum tpool_state state);

/* Runs and ends a task on the submitter's thread. */
void tpool_run_in_caller(struct tpool *pool, const struct entry *entry);

void tpool_run_report(struct tpool *pool, const struct tpool_task *task,
                      const struct tpool_outcome *outcome);

#endif
