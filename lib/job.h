/* A job: a task that needs more than an entry holds. To its owner it is the future.
 *
 *   WAITING --start--> RUNNING --decide--> (DECIDED) --publish--> SUCCEEDED, FAILED
 *   WAITING ---------------------decide--> (DECIDED) --publish--> DISCARDED, HANDED_BACK, CANCELLED
 *   WAITING, RUNNING --cancel--> CANCELLED, at once; decide and publish still follow
 *   RUNNING --rewind--> WAITING, between the runs of a periodic task
 *
 * One word holds the state, the flags and the references: the pool's, the owner's, and one for all
 * the listeners. Whoever takes the job out of a queue, deque or heap has the pool's reference, and
 * alone starts, decides and publishes it; so its callback runs once. Deciding and cancelling race
 * on the word, and the first wins. The outcome's fields are written between deciding and
 * publishing, and read only by those who have seen the published state; every access to the word is
 * at least acquire-release. */
#pragma once

#include "allocator.h"
#include "backlog.h"
#include "entry.h"
#include "list.h"
#include "sync.h"

#include <errno.h>

enum {
    JOB_STATE = 7, /* an enum tpool_state */
    JOB_FINAL_BITS = JOB_STATE & ~TPOOL_RUNNING,
    JOB_DECIDED = 8,
    JOB_STOP = 16,
    JOB_HAS_SLEEPERS = 32,
    JOB_OWNER_HOLDS = 64,
    JOB_POOL_HOLDS = 128,
    JOB_LISTENERS_HOLD = 256,
    JOB_HOLDERS = JOB_OWNER_HOLDS | JOB_POOL_HOLDS | JOB_LISTENERS_HOLD,
    JOB_ADDING_LISTENER = 512, /* a lock on the list of listeners */
    JOB_FAILURE_SEEN = 1024,   /* it has been read or reported */
    JOB_HELD_BACK = 2048,      /* it waits for a future or its turn, and is not in the queue yet */
    JOB_SKIPPED = 4096,        /* it only passes on the failure of the future that it follows */
};

enum job_kind {
    JOB_PLAIN,
    JOB_LOCAL,    /* goes on a deque */
    JOB_SERIAL,   /* of a serial queue */
    JOB_FOLLOWER, /* follows other futures; has no task if it only combines them */
};

/* Is told once that a job has settled. It may end another job, and then returns that one to be
 * published, so that a long chain needs no deep stack. */
struct listener {
    struct listener *next;
    struct tpool_future *(*tell)(struct listener *listener, struct tpool_future *job);
};

/* Nobody touches more than the first cache line of a simple job that succeeds. */
struct tpool_future {
    futex_t word;
    int code;
    void *result;
    uint8_t place;  /* in the allocator; 0 for a struct timed_job, which is allocated on its own */
    uint8_t ending; /* the state to publish */
    uint8_t kind;
    bool listed; /* in the backlog; guarded by the pool's lock, as node is */
    int thread;
    int priority;
    tpool_fn *fn;
    void *arg;
    tpool_done_fn *done;
    const char *origin;

    char *message;              /* if the ending is a failure; may be NULL */
    struct listener *listeners; /* if they hold the job; the latest is first */
    union {
        struct tpool_serial *serial;
        struct follower *follower;
    };
    struct tpool_future *next; /* in a serial queue, or among the jobs to publish */
    struct node node;
};

struct timed_job {
    struct tpool_future job;
    struct allocator *allocator;
    struct tpool_timing timing;
    tpool_timer timer;
    /* Guarded by the pool's lock. */
    bool in_order;       /* it had no delay, so it runs after the tasks up to last_ahead */
    uint64_t last_ahead; /* a serial in the backlog */
    bool is_reset;       /* during a run, so that the next is due at reset_to */
    int64_t reset_to;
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

static inline struct allocator *job_allocator(struct tpool_future *job)
{
    return job_is_timed(job) ? job_timed(job)->allocator : tpool_allocator_of(job, job->place);
}

/* NULL once the pool has been destroyed. */
static inline struct tpool *job_pool(struct tpool_future *job)
{
    return tpool_allocator_pool(job_allocator(job));
}

static inline char *job_message(const struct tpool_future *job)
{
    return job->ending == TPOOL_FAILED ? job->message : NULL;
}

static inline struct tpool_serial *job_serial(const struct tpool_future *job)
{
    return job->kind == JOB_SERIAL ? job->serial : NULL;
}

static inline bool job_is_periodic(struct tpool_future *job)
{
    return job && job_is_timed(job) && job_timed(job)->timing.repeat != TPOOL_ONCE;
}

static inline bool job_is_final(uint32_t word)
{
    return (word & JOB_STATE) >= TPOOL_SUCCEEDED;
}

static inline bool job_is_settled(uint32_t word)
{
    return !(word & JOB_POOL_HOLDS);
}

static inline bool task_is_valid(const struct tpool_task *task)
{
    return task->fn && RESERVED_IS_ZERO(task);
}

/* Whether an entry can hold all of it. */
static inline bool task_is_plain(const struct tpool_task *task)
{
    return !task->done && task->priority == 0;
}

static inline struct entry job_entry(struct tpool_future *job)
{
    return (struct entry){ .arg = job, .thread = job->thread };
}

static inline struct tpool_task entry_task(const struct entry *entry)
{
    const struct tpool_future *job = entry_job(entry);
    if (job)
        return (struct tpool_task){ .fn = job->fn,
                                    .arg = job->arg,
                                    .done = job->done,
                                    .priority = job->priority,
                                    .origin = job->origin };
    return (struct tpool_task){ .fn = entry->fn, .arg = entry->arg, .origin = entry->origin };
}

static inline int entry_call(const struct entry *entry)
{
    if (entry->fn)
        return entry->fn(entry->arg);
    return entry_job(entry)->fn(entry_job(entry)->arg);
}

/* As job_new(). */
struct tpool_future *tpool_job_new_timed(struct tpool *pool, const struct tpool_task *task,
                                         const char *origin, bool has_owner,
                                         const struct tpool_timing *timing);

/* A job that has no future, for a task that the caller has not checked. Fails with -EINVAL or
 * -ENOMEM. */
int tpool_job_new_entry(struct tpool *pool, const struct tpool_task *task, struct entry *entry);

/* Turns a plain entry into a job's. Fails with -ENOMEM. */
int tpool_job_wrap(struct tpool *pool, struct entry *entry);

static inline uint32_t with_state(uint32_t word, enum tpool_state state)
{
    return (word & ~JOB_STATE) | state;
}

/* Both are false for NULL. */
static inline bool job_is_decided(struct tpool_future *job)
{
    return job && atomic_load(&job->word) & JOB_DECIDED;
}

static inline bool job_is_skipped(struct tpool_future *job)
{
    return job && load_relaxed(&job->word) & JOB_SKIPPED;
}

/* For a job that nobody else has yet. */
static inline void job_hold_back(struct tpool_future *job)
{
    store_relaxed(&job->word, load_relaxed(&job->word) | JOB_HELD_BACK);
}

/* Returns its entry, for the queue. */
static inline struct entry job_let_in(struct tpool_future *job)
{
    atomic_fetch_and(&job->word, ~JOB_HELD_BACK);
    return job_entry(job);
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
 * hold it; if not, the caller reports a task's failure. */
bool tpool_job_decide(struct tpool_future *job, struct tpool_outcome *outcome);

/* In place of deciding, when no callback needs to know whether a cancel comes first. */
static inline void job_succeed_quietly(struct tpool_future *job, void *result)
{
    job->ending = TPOOL_SUCCEEDED;
    job->code = 0;
    job->result = result;
}

/* Gives up the pool's reference, wakes the waiters and tells the listeners. NULL is fine. */
void tpool_job_publish(struct tpool_future *job);

/* The same for the holder of the pool's lock, which it lets go of meanwhile if it has to. */
void tpool_job_publish_locked(struct tpool *pool, struct tpool_future *job);

/* For the owner. If the job has settled, the listener is told at once. */
void tpool_job_listen(struct tpool_future *job, struct listener *listener);

/* The outcome of a job in a final state. Its failure then counts as seen. */
struct tpool_outcome tpool_job_read(struct tpool_future *job);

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
    const char *origin = entry_job(entry) ? entry_job(entry)->origin : entry->origin;
    return outcome_of(state, code, origin, entry->thread);
}
