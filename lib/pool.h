/* The pool's insides.
 *
 * The pool only advances:
 *
 *   RUNNING --shutdown--> DRAINING --shutdown_now--> STOPPING
 *   DRAINING, STOPPING --no worker or caller holds it--> TIDYING --the hook returns--> TERMINATED
 *
 * A worker is running (it has a task), searching (awake and looking), parked (asleep) or away
 * (starting, or in a callback that may take any time). All but the first are idle. Searchers are
 * counted in the ring's head word, and the others here.
 *
 * The queue has two lanes. The ring takes plain first-in-first-out traffic without a lock. The
 * backlog, under the lock, takes what needs sorting or finding again, and is always served first:
 * to add to it or remove from the middle, the lock's holder first moves the ring's entries there.
 * Tasks are not given to one idle worker in particular; the first of them simply count as handed.
 *
 * One lock guards every field that is not marked otherwise. Taking it revokes the ring's credits,
 * which stops all producers; workers may go on taking, but that only ever makes more room. Giving
 * it up, in balance.c, works out the ring's flags and credits afresh, and wakes whoever is needed.
 *
 * No wake-up is lost, because of one rule: while a worker is parked, there is a searcher, or else
 * there is neither work nor credit. Two parties can break it, and each mends it:
 *   - The lock's holder adds work or credit, or parks, and then looks at the searchers.
 *   - The last searcher takes a task, and then looks at the parked, and at the tail.
 * Each writes before it reads, in sequentially consistent order, so at least one sees the other.
 * tests/model/pool.pml checks this, along with shutdown. */
#ifndef TPOOL_POOL_H
#define TPOOL_POOL_H

#include "heap.h"
#include "ring.h"
#include "run.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

enum pool_state { POOL_RUNNING, POOL_DRAINING, POOL_STOPPING, POOL_TIDYING, POOL_TERMINATED };

/* What a worker has taken: a task from the queue, a timer's task, or another worker's fork. */
struct work {
    struct entry entry;
    tpool_timer timer;
    struct tpool_subtask *subtask;
};

struct factory {
    char name[TPOOL_NAME_SIZE - sizeof "-4294967295" + 1];
    size_t stack_size;
    bool sets_cpus, sets_nice;
    cpu_set_t cpus;
    int nice;
    void (*start)(const char *name, void *context);
    void (*exit)(const char *name, void *context);
};

/* What workers get from the thread that created the pool. */
struct inheritance {
    cpu_set_t cpus;
    int nice;
    sigset_t signals;
};

/* What submitters saw of a full queue. */
struct congestion {
    uint64_t head;   /* the ring's, at the last look */
    int64_t since;   /* when the current sample of its speed began */
    uint64_t starts; /* how many runs had begun by then */
};

struct tpool_worker {
    /* The worker's own; before it starts and while it is parked, the lock holder's. */
    struct run run;
    struct work work;
    struct tpool_future *unpublished; /* its last job, until that run has been counted */
    bool searching;
    bool away;
    bool rested;      /* it has parked since its last task, at idle_since */
    bool fired_last;  /* its last task was a timer's */
    bool spins;       /* work came quickly last time */
    bool precise;     /* its timer slack has been lowered */
    unsigned streak;  /* tasks taken one after another, with no search between */
    unsigned helping; /* stolen forks on its stack */

    /* Guarded by the lock. */
    struct link member; /* in workers */
    struct link queue;  /* in parked, starters or joiners, or alone */
    bool outdated;      /* made by a factory that has been replaced */
    int64_t idle_since;
    int64_t wakes_at;
    struct deque *deque; /* set once, by the worker */
    futex_t awake;       /* written under the lock; 0 while it is meant to sleep */

    /* Constant. */
    struct tpool *pool;
    unsigned number;
    uint64_t serial; /* the pool's when it started */
    char name[TPOOL_NAME_SIZE];
    struct factory factory;
};

struct tpool {
    struct ring ring;

    /* Constant. */
    _Alignas(2 * CACHE_LINE) struct tpool_hooks hooks;
    void *context;
    struct depot *depot;
    bool stepped;
    int64_t (*clock)(void *context);
    struct inheritance inherited;

    /* Written under the lock, and read without it. */
    _Alignas(2 * CACHE_LINE) futex_t state;
    atomic_uint parked_count;
    atomic_bool forks_announced; /* the deques may hold work */
    atomic_bool stops_all;       /* it has been through STOPPING */
    futex_t stop_requests;       /* anyone bumps it, to wake tpool_sleep() */

    _Alignas(2 * CACHE_LINE) struct lock lock;
    unsigned worker_count;
    unsigned away_count;
    struct backlog backlog;
    size_t handed; /* jobs at the backlog's front that are promised to idle workers */
    uint64_t last_serial;
    uint64_t starts; /* runs begun, less the ring's departures */
    bool paused;
    bool room_armed;
    bool has_forked;
    bool expiry_deferred; /* a worker stays past its keep-alive for waiting tasks or timers */
    unsigned blocked;     /* at least the submitters asleep on room_signal */
    struct tpool_settings settings;
    uint64_t rejected;
    struct congestion congestion;
    futex_t room_signal;

    struct link workers;
    struct link parked;   /* the latest is last, and wakes first, so that the rest can expire */
    struct link starters; /* stepped workers whose first task has not been taken */
    struct link joiners;  /* asleep in tpool_join() */
    unsigned outdated_count;
    unsigned largest_count;
    unsigned last_number;
    unsigned holds; /* threads, and shutdown calls, that termination must wait for */
    bool has_exited;
    pthread_t last_exited; /* not yet joined */

    struct tpool_timers timers;
    struct tpool_worker *watcher; /* parked until the next timer */
    struct tpool_worker *backup; /* parked until a little later, in case that timer's task blocks */
    int64_t last_fired;
    int64_t batch_end; /* the watcher need not wake before it */
    unsigned timer_waiters;
    futex_t timer_ends;

    struct factory factory;
};

/* The queue and the workers at one instant. */
struct load {
    uint64_t head;
    size_t waiting; /* in both lanes, handed or not */
    unsigned idle;
    unsigned leaving; /* idle workers above max */
    unsigned takers;  /* idle workers that will take a task */
};

static inline struct tpool_worker *current_worker(void)
{
    return tpool_current_run ? tpool_current_run->worker : NULL;
}

static inline bool pool_is_mine(const struct tpool *pool)
{
    return current_worker() && current_worker()->pool == pool;
}

static inline struct tpool_worker *worker_in_pool(struct link *link)
{
    return CONTAINER_OF(link, struct tpool_worker, member);
}

static inline struct tpool_worker *worker_in_queue(struct link *link)
{
    return CONTAINER_OF(link, struct tpool_worker, queue);
}

static inline bool is_rejection(int error)
{
    return error == -EAGAIN || error == -ESHUTDOWN || error == -ECHILD;
}

static inline int64_t pool_now(const struct tpool *pool)
{
    return pool->clock ? pool->clock(pool->context) : tpool_now();
}

static inline enum pool_state pool_state(struct tpool *pool)
{
    return load_relaxed(&pool->state);
}

static inline void pool_lock(struct tpool *pool)
{
    lock_acquire(&pool->lock);
    ring_revoke(&pool->ring);
}

static inline void job_init(struct tpool_future *job, uint8_t place, const struct tpool_task *task,
                            const char *origin, bool has_owner)
{
    atomic_init(&job->word, TPOOL_WAITING | JOB_POOL_HOLDS | (has_owner ? JOB_OWNER_HOLDS : 0));
    job->place = place;
    job->ending = TPOOL_WAITING;
    job->listed = job->racing = false;
    job->thread = thread_id();
    /* Field by field: a wide load of what the caller has just stored would stall. */
    job->task = (struct tpool_task){ task->fn, task->arg, task->done, task->priority,
                                     task->origin ? task->origin : origin };
}

/* Submitted by this thread from `origin`, unless the task names its own. NULL if memory ran out. */
static inline struct tpool_future *job_new(struct tpool *pool, const struct tpool_task *task,
                                           const char *origin, bool has_owner)
{
    uint8_t place;
    struct tpool_future *job = tpool_depot_take(pool->depot, &place);
    if (job)
        job_init(job, place, task, origin, has_owner);
    return job;
}

/* From here on, a function needs the lock unless it is marked "unlocked". */

static inline struct load pool_load(struct tpool *pool)
{
    struct load load = { .head = atomic_load(&pool->ring.head) };
    unsigned surplus = pool->worker_count - MIN(pool->worker_count, pool->settings.max);
    load.waiting = ring_distance(load.head, load_relaxed(&pool->ring.tail)) + pool->backlog.count;
    load.idle = ring_searchers(load.head) + load_relaxed(&pool->parked_count) + pool->away_count;
    load.leaving = MIN(load.idle, surplus);
    load.takers = pool->paused ? 0 : load.idle - load.leaving;
    return load;
}

static inline uint64_t pool_runs_begun(struct tpool *pool, const struct load *load)
{
    return pool->starts + tpool_ring_departures(&pool->ring, load->head);
}

/* How many more tasks the idle workers and the queue will take. */
static inline size_t pool_free_places(const struct tpool *pool, const struct load *load)
{
    size_t places = MIN(pool->settings.queue_size, SIZE_MAX / 2);
    if (pool->settings.queue == TPOOL_QUEUE_UNBOUNDED)
        places = SIZE_MAX / 2;
    else if (pool->settings.queue == TPOOL_QUEUE_DIRECT)
        places = 0;
    places += load->takers;
    return places - MIN(places, load->waiting);
}

static inline bool pool_can_grow(const struct tpool *pool)
{
    return !pool->paused && pool->worker_count < pool->settings.max;
}

/* Up to how many workers there are before work has to wait for one. */
static inline unsigned pool_eager_limit(const struct tpool *pool)
{
    bool eager = pool->settings.grow_first || pool->settings.queue == TPOOL_QUEUE_DIRECT;
    return eager ? pool->settings.max : pool->settings.core;
}

static inline bool pool_has_room(const struct tpool *pool, const struct load *load)
{
    return pool_can_grow(pool) || pool_free_places(pool, load) > 0;
}

/* Whether an idle worker has to exit, whatever its keep-alive. */
static inline bool pool_dismisses(struct tpool *pool, const struct load *load)
{
    if (pool->worker_count > pool->settings.max || pool_state(pool) >= POOL_STOPPING)
        return true;
    bool forks_may_come = pool->has_forked && load->idle < pool->worker_count;
    return pool_state(pool) == POOL_DRAINING && load->waiting == 0 && pool->timers.pending == 0 &&
           !forks_may_come;
}

/* balance.c */
void tpool_pool_unlock(struct tpool *pool);

/* congestion.c. A submitter that keeps a long queue brim-full comes back for every few free places,
 * and each look stalls the workers. These say for how many pauses it should stand back, and for how
 * long it may sleep, if at all, and still find half of the queue there. */
unsigned tpool_congestion_pauses(struct tpool *pool);
int64_t tpool_congestion_rest(struct tpool *pool);

/* settings.c */
bool tpool_settings_are_valid(const struct tpool_settings *settings); /* unlocked */

/* shutdown.c: unlocks, and then terminates the pool if nothing holds it any longer. */
void tpool_pool_unlock_and_tidy(struct tpool *pool);

/* admit.c. Fails as tpool_offer() does. The entry may have become a job's even then. */
int tpool_admit(struct tpool *pool, struct entry *entry, bool findable);

/* queue.c */
int tpool_queue_add(struct tpool *pool, struct entry *entry, bool findable);
bool tpool_queue_take(struct tpool *pool, struct entry *entry);
bool tpool_queue_drain_one(struct tpool *pool, struct entry *entry); /* waits for producers */
bool tpool_queue_extract(struct tpool *pool, struct tpool_future *job);
struct tpool_future *tpool_queue_find(struct tpool *pool, struct tpool_ticket ticket);
int tpool_queue_evict(struct tpool *pool, struct entry *entry);
int tpool_queue_reorder(struct tpool *pool, bool to_priority);

/* crew.c: the workers' comings and goings, threaded or stepped. */
int tpool_crew_add(struct tpool *pool, const struct entry *first); /* -ECHILD or -ENOMEM */
void tpool_crew_staff(struct tpool *pool);
void tpool_crew_remove(struct tpool_worker *worker);
bool tpool_crew_replace(struct tpool_worker *worker);
void tpool_crew_set_searching(struct tpool_worker *worker, bool searching);
void tpool_crew_set_away(struct tpool_worker *worker, bool away); /* or else searching */
void tpool_crew_park(struct tpool_worker *worker, int64_t now);
void tpool_crew_unpark(struct tpool_worker *worker); /* the caller wakes its futex */
void tpool_crew_rouse_all(struct tpool *pool);
void tpool_crew_restart_keep_alive(struct tpool *pool);
bool tpool_crew_take(struct tpool_worker *worker);
int64_t tpool_crew_expiry(struct tpool_worker *worker, const struct load *load, int64_t now);
bool tpool_crew_owes_room(struct tpool *pool);
void tpool_crew_dismiss_parked(struct tpool *pool);

/* thread.c */
int tpool_factory_init(struct factory *factory, const struct tpool_threads *threads); /* unlocked */
void tpool_inheritance_init(struct inheritance *inherited);                           /* unlocked */
int tpool_thread_start(struct tpool_worker *worker);

/* worker.c, unlocked. Returns once the worker has been removed. */
void tpool_worker_loop(struct tpool_worker *worker);

/* Unlocked: ends the run of the worker's task. Returns a job to publish, if there is one. */
struct tpool_future *tpool_worker_conclude(struct tpool_worker *worker, int code);

/* schedule.c */
bool tpool_schedule_take(struct tpool *pool, struct work *work);
void tpool_schedule_remove(struct tpool *pool, tpool_timer timer);
void tpool_schedule_conclude(struct tpool_worker *worker,
                             struct tpool_outcome *outcome); /* unlocked */

/* watch.c: which parked worker waits for the next timer. */
int64_t tpool_watch_assign(struct tpool_worker *worker);
struct tpool_worker *tpool_watch_needs(struct tpool *pool);

/* fork.c */
struct tpool_subtask *tpool_fork_steal(struct tpool *pool);
void tpool_fork_run_stolen(struct tpool_worker *thief,
                           struct tpool_subtask *subtask); /* takes the lock, and keeps it */

/* submit.c, unlocked: admits, waiting for room until the deadline. Fails with -EALREADY if the
 * job's race is won meanwhile. */
int tpool_admit_by(struct tpool *pool, struct entry *entry, int64_t deadline);

/* step.c, unlocked: cancels what a stepped pool's workers have. */
void tpool_step_abandon(struct tpool *pool);

#endif
