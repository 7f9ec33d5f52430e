/* A job: a task that needs more than an entry holds. To its owner it is the future.
 *
 *   WAITING --start--> RUNNING --decide--> (DECIDED) --publish--> SUCCEEDED, FAILED
 *   WAITING ---------------------decide--> (DECIDED) --publish--> DISCARDED, HANDED_BACK, CANCELLED
 *   WAITING, RUNNING --cancel--> CANCELLED, at once; decide and publish still follow
 *   RUNNING --rewind--> WAITING, between the runs of a periodic task
 *
 * One word holds the state, the flags and both references. Whoever takes the job out of the pool's
 * queue or heap has the pool's reference, and alone starts, decides and publishes it; so its
 * callback runs once. Deciding and cancelling race on the word, and the first wins. The outcome's
 * fields are written between deciding and publishing, and read only by those who have seen the
 * published state; every access to the word is at least acquire-release. */
#ifndef TPOOL_JOB_H
#define TPOOL_JOB_H

#include "backlog.h"
#include "depot.h"
#include "entry.h"
#include "list.h"
#include "sync.h"

#include <errno.h>

enum {
    JOB_STATE = 7, /* an enum tpool_state */
    JOB_DECIDED = 8,
    JOB_STOP = 16,
    JOB_HAS_SLEEPERS = 32,
    JOB_OWNER_HOLDS = 64,
    JOB_POOL_HOLDS = 128,
};

/* Shared by the jobs of one tpool_invoke_any(). */
struct race {
    _Atomic(struct tpool_future *) winner;
    futex_t ended;
};

static inline bool race_is_won(struct race *race)
{
    return race && atomic_load(&race->winner);
}

/* Nobody touches more than the first cache line of a simple job that succeeds. */
struct tpool_future {
    futex_t word;
    int code;
    void *result;
    uint8_t place;  /* in the depot; 0 for a struct timed_job, which is allocated on its own */
    uint8_t ending; /* the state to publish */
    bool listed;    /* in the backlog; guarded by the pool's lock, as node is */
    bool racing;
    int thread;
    struct tpool_task task;
    char *message;     /* if the ending is a failure; may be NULL */
    struct race *race; /* if racing */
    struct node node;
};

struct timed_job {
    struct tpool_future job;
    struct tpool *pool;
    struct tpool_timing timing;
    tpool_timer timer;
};

static inline struct tpool_future *job_of_node(struct node *node)
{
    return node ? CONTAINER_OF(node, struct tpool_future, node) : NULL;
}

static inline bool job_is_timed(const struct tpool_future *job)
{
    return job->place == 0;
}

static inline struct timed_job *job_timed(struct tpool_future *job)
{
    return CONTAINER_OF(job, struct timed_job, job);
}

static inline struct tpool *job_pool(struct tpool_future *job)
{
    return job_is_timed(job) ? job_timed(job)->pool : tpool_depot_pool(job, job->place);
}

static inline struct race *job_race(const struct tpool_future *job)
{
    return job && job->racing ? job->race : NULL;
}

static inline char *job_message(const struct tpool_future *job)
{
    return job->ending == TPOOL_FAILED ? job->message : NULL;
}

static inline bool job_is_periodic(struct tpool_future *job)
{
    return job && job_is_timed(job) && job_timed(job)->timing.repeat != TPOOL_ONCE;
}

static inline bool job_is_final(uint32_t word)
{
    return (word & JOB_STATE) >= TPOOL_SUCCEEDED;
}

static inline struct entry job_entry(struct tpool_future *job)
{
    return (struct entry){ .arg = job, .thread = job->thread };
}

static inline struct tpool_task entry_task(const struct entry *entry)
{
    if (!entry->fn)
        return entry_job(entry)->task;
    return (struct tpool_task){ .fn = entry->fn, .arg = entry->arg, .origin = entry->origin };
}

static inline int entry_call(const struct entry *entry)
{
    if (entry->fn)
        return entry->fn(entry->arg);
    return entry_job(entry)->task.fn(entry_job(entry)->task.arg);
}

/* As job_new(). */
struct tpool_future *tpool_job_new_timed(struct tpool *pool, const struct tpool_task *task,
                                         const char *origin, bool has_owner,
                                         const struct tpool_timing *timing);

/* Turns a plain entry into a job's. Fails with -ENOMEM. */
int tpool_job_wrap(struct tpool *pool, struct entry *entry);

static inline uint32_t with_state(uint32_t word, enum tpool_state state)
{
    return (word & ~JOB_STATE) | state;
}

/* Start and rewind. False if the job was cancelled. */
static inline bool job_move(struct tpool_future *job, enum tpool_state to)
{
    /* Guessing the usual value fetches the cache line once, not twice. */
    uint32_t word = TPOOL_WAITING | JOB_POOL_HOLDS | JOB_OWNER_HOLDS;
    while (!atomic_compare_exchange_weak(&job->word, &word, with_state(word, to)))
        if (job_is_final(word))
            return false;
    return true;
}

/* Returns the state it was in, or TPOOL_CANCELLED if it is too late. */
enum tpool_state tpool_job_cancel(struct tpool_future *job, bool stop);

/* Fixes the outcome, or changes it to cancelled if that came first. Returns whether a future will
 * hold it. */
bool tpool_job_decide(struct tpool_future *job, struct tpool_outcome *outcome);

/* In place of deciding, when no callback needs to know whether a cancel comes first. */
static inline void job_succeed_quietly(struct tpool_future *job, void *result)
{
    job->ending = TPOOL_SUCCEEDED;
    job->code = 0;
    job->result = result;
}

/* Wakes the waiters, and gives up the pool's reference. */
void tpool_job_publish(struct tpool_future *job);

/* For the last holder, or for a job that the pool never accepted. NULL is fine. */
void tpool_job_free(struct tpool_future *job);

/* NULL without memory, and then the standard message has to do. */
char *tpool_copy_message(const char *message);
const char *tpool_standard_message(enum tpool_state state, int code);

/* An outcome with the standard code and message for its state. */
static inline struct tpool_outcome outcome_of(enum tpool_state state, int code, const char *origin,
                                              int thread)
{
    return (struct tpool_outcome){
        .state = state,
        .code = state >= TPOOL_CANCELLED ? -ECANCELED : code,
        .message = state == TPOOL_SUCCEEDED ? "" : tpool_standard_message(state, code),
        .origin = origin,
        .thread = thread,
    };
}

static inline struct tpool_outcome entry_outcome(const struct entry *entry, enum tpool_state state,
                                                 int code)
{
    const char *origin = entry->fn ? entry->origin : entry_job(entry)->task.origin;
    return outcome_of(state, code, origin, entry->thread);
}

#endif
