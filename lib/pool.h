/* The pool's insides.
 *
 * The pool only advances:
 *
 *   RUNNING --shutdown--> DRAINING --shutdown_now--> STOPPING
 *   DRAINING, STOPPING --no worker or caller holds it--> TIDYING --the hook returns--> TERMINATED
 *
 * A worker is running (it has work), searching (awake and looking), parked (asleep) or away
 * (starting, or in a callback that may take any time). All but the first are idle. Searchers, and
 * those whose work came from a deque, are counted in the ring's head word, and the others here.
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
 * there is neither work nor credit. Three parties can break it, and each mends it:
 *   - The lock's holder adds work or credit, or parks, and then looks at the searchers and deques.
 *   - The last searcher takes work, and then looks at the parked, the tail and the deques.
 *   - A thread pushes on a deque, and then looks at the parked and the searchers.
 * Each writes before it reads, in sequentially consistent order, so at least one sees the other.
 * The models in tests/model/ check this, along with shutdown. */
#pragma once

#include "deque.h"
#include "heap.h"
#include "ring.h"
#include "run.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

enum pool_state {
    POOL_WIPED, /* by fork(), as all its memory is */
    POOL_RUNNING,
    POOL_DRAINING,
    POOL_STOPPING,
    POOL_TIDYING,
    POOL_TERMINATED,
};

/* What may be done with the deques without the lock. */
enum {
    PERMIT_TASKS = 1,      /* their tasks may start */
    PERMIT_GOING_ON = 2,   /* a worker that has finished something may take from them */
    PERMIT_SEARCHERS = 4,  /* so may an idle one: admission does not depend on their exact count */
    PERMIT_KEEP_LOCAL = 8, /* a worker may put what it submits on its own */
};

enum { OFFERS_FORKS = 1, OFFERS_TASKS = 2 };

/* How long a thread spins for the next piece of parallel work, which tends to come in phases. */
#define PARALLEL_SPIN_TIME (500 * TPOOL_USEC)

enum follow_rule { FOLLOW_SUCCESS, FOLLOW_ANY, FOLLOW_ALL, FOLLOW_ANY_SUCCESS };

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

/* A futex, as last seen. Whoever changes one of the `bits` wakes its sleepers. */
struct awaited {
    futex_t *word;
    uint32_t seen, bits;
};

static inline struct awaited any_change(futex_t *word, uint32_t seen)
{
    return (struct awaited){ word, seen, UINT32_MAX };
}

/* When a busy worker last read the clock for the timers' sake. */
struct clock_check {
    int64_t time, due;
    long tick;
    uint64_t tasks;      /* since then */
    unsigned stride;     /* how many tasks pass from one read of the tick to the next */
    unsigned until_tick; /* tasks */
    unsigned until_time; /* reads of the tick, unless the tick changes */
};

struct tpool_worker {
    /* The worker's own; before it starts and while it is parked, the lock holder's. */
    struct run run;
    struct work work;
    struct tpool_future *unpublished; /* its last job, until that run has been counted */
    enum role role;
    bool away;
    bool has_parked;        /* since its last task, at idle_since */
    bool fired_last;        /* its last task was a timer's */
    bool stole_last;        /* its last work came from a deque */
    unsigned streak;        /* tasks taken one after another, with no search between */
    unsigned spin_misses;   /* grows with each spin that finds nothing */
    unsigned spin_skips;    /* searches to go before it spins again */
    size_t pops;            /* from its own deque, since it last served another */
    struct deques *deques;  /* NULL until it needs them */
    struct deques *victim;  /* where it last looked for something to steal */
    unsigned failed_steals; /* at the deques, between tasks */
    struct clock_check clock_check;
    _Atomic uint64_t extra_runs; /* tasks completed that the head word does not show */
    uintptr_t stack_middle;

    /* Guarded by the lock. */
    struct link member; /* in workers */
    struct link queue;  /* in parked, starters or sleepers, or alone */
    bool outdated;      /* made by a factory that has been replaced */
    int64_t idle_since;
    int64_t wakes_at;
    struct awaited awaited; /* by a sleeper */
    futex_t awake;          /* written under the lock; 0 while it is meant to sleep */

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
    struct allocator *allocator;
    bool stepped;
    int64_t (*clock)(void *context);
    bool forked; /* this is a forked child's copy */
    unsigned cpu_count;
    struct inheritance inherited;

    /* Written under the lock, and read without it. */
    _Alignas(2 * CACHE_LINE) futex_t state;
    atomic_uint parked_count;
    atomic_uint permits;
    atomic_uint width;             /* how many threads a loop should use */
    atomic_bool idle_awaited;      /* someone is in tpool_wait_idle() */
    atomic_bool stops_all;         /* it has been through STOPPING */
    _Atomic int64_t unwatched_due; /* the next timer's time, if no parked worker will wake for it */
    _Atomic(struct deques *) deques; /* a list that only grows */
    _Atomic(struct deques *) inbox;  /* among them: for the tasks of threads that have none */
    atomic_uint fork_thieves, task_thieves; /* how many workers could be woken or started */

    /* Written without the lock. */
    atomic_bool deques_used; /* since a busy worker last found them all empty */
    atomic_bool joiners_asleep;
    futex_t join_signal;
    futex_t stop_requests;                       /* anyone bumps it, to wake tpool_sleep() */
    _Alignas(2 * CACHE_LINE) atomic_uint guests; /* that are awake */
    _Atomic(struct deques *) guest_deques;       /* kept for the next guest */
    struct lock inbox_lock;                      /* makes its holder the inbox's owner */
    struct lock pollers_lock;
    struct link pollers;

    _Alignas(2 * CACHE_LINE) struct lock lock;
    unsigned worker_count;
    unsigned away_count;
    struct backlog backlog;
    size_t handed; /* jobs at the backlog's front that are promised to idle workers */
    uint64_t last_serial;
    uint64_t starts; /* runs begun, less the ring's departures */
    bool paused;
    bool room_armed;
    bool tasks_make_tasks; /* it has had deques, followers or serial queues */
    bool expiry_deferred;  /* a worker stays past its keep-alive for waiting tasks or timers */
    unsigned blocked;      /* at least the submitters asleep on room_signal */
    struct tpool_settings settings;
    uint64_t rejected;
    uint64_t head_when_full; /* the ring's, when a submitter last found the queue nearly full */
    futex_t room_signal;
    futex_t idle_signal;

    struct link workers;
    struct link parked;   /* the latest is last, and wakes first, so that the rest can expire */
    struct link starters; /* stepped workers whose first task has not been taken */
    struct link sleepers; /* workers in tpool_sleep_on() */
    unsigned sleeper_count;
    struct link followers; /* tasks that wait for a future */
    struct deques *unused_deques;
    unsigned outdated_count;
    unsigned largest_count;
    unsigned last_number;
    unsigned holds; /* threads, guests and calls that termination must wait for */
    bool has_exited;
    pthread_t last_exited; /* not yet joined */

    struct tpool_timers timers;
    struct tpool_worker *watcher; /* parked until the next timer */
    struct tpool_worker *backup; /* parked until a little later, in case that timer's task blocks */
    int64_t next_due;            /* at the last unlock; the first timer is not due before it */
    int64_t time_seen;           /* when the clock was last read for a timer */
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

/* Not the caller of a step. */
static inline bool pool_is_my_thread(const struct tpool *pool)
{
    return pool_is_mine(pool) && !pool->stepped;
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
    enum pool_state state = atomic_load(&pool->state);
    return UNLIKELY(state == POOL_WIPED) ? POOL_TERMINATED : state;
}

static inline bool pool_permits(struct tpool *pool, unsigned permit)
{
    return atomic_load(&pool->permits) & permit;
}

static inline unsigned pool_width(struct tpool *pool)
{
    unsigned width = load_relaxed(&pool->width);
    return MAX(width, 1);
}

/* pool.c: makes a wiped pool a terminated one. Needs the lock. */
void tpool_pool_repair(struct tpool *pool);

/* balance.c */
void tpool_pool_unlock(struct tpool *pool);

static inline void pool_lock(struct tpool *pool)
{
    lock_acquire(&pool->lock);
    if (UNLIKELY(load_relaxed(&pool->state) == POOL_WIPED))
        tpool_pool_repair(pool);
    ring_revoke(&pool->ring);
}

/* For callbacks: the pool cannot terminate between these two. */
static inline void pool_hold_and_unlock(struct tpool *pool)
{
    pool->holds++;
    tpool_pool_unlock(pool);
}

static inline void pool_lock_and_let_go(struct tpool *pool)
{
    pool_lock(pool);
    pool->holds--;
}

/* Whether this is a forked child's copy of the pool, which is then fit for use. */
static inline bool pool_notice_fork(struct tpool *pool)
{
    if (UNLIKELY(load_acquire(&pool->state) == POOL_WIPED)) {
        pool_lock(pool);
        tpool_pool_unlock(pool);
    }
    return pool->forked;
}

/* NULL only in a forked child that has no memory. */
static inline struct allocator *pool_allocator(struct tpool *pool)
{
    pool_notice_fork(pool);
    return pool->allocator;
}

static inline void job_init(struct tpool_future *job, uint8_t place, const struct tpool_task *task,
                            const char *origin, bool has_owner)
{
    atomic_init(&job->word, TPOOL_WAITING | JOB_POOL_HOLDS | (has_owner ? JOB_OWNER_HOLDS : 0));
    job->place = place;
    job->ending = TPOOL_WAITING;
    job->kind = JOB_PLAIN;
    job->listed = false;
    job->thread = thread_id();
    job->priority = task->priority;
    job->fn = task->fn;
    job->arg = task->arg;
    job->done = task->done;
    job->origin = task->origin ? task->origin : origin;
}

/* Submitted by this thread from `origin`, unless the task names its own. NULL if memory ran out. */
static inline struct tpool_future *job_new(struct tpool *pool, const struct tpool_task *task,
                                           const char *origin, bool has_owner)
{
    uint8_t place;
    struct allocator *allocator = pool_allocator(pool);
    struct tpool_future *job = LIKELY(allocator) ? tpool_allocator_take(allocator, &place) : NULL;
    if (job)
        job_init(job, place, task, origin, has_owner);
    return job;
}

/* From here on, a function needs the lock unless it is marked "unlocked". */

/* How many workers may stay: max, or one more than those that wait for the pool. */
static inline unsigned pool_limit(const struct tpool *pool)
{
    return MAX(pool->settings.max, pool->sleeper_count + 1);
}

static inline struct load pool_load(struct tpool *pool)
{
    struct load load = { .head = atomic_load(&pool->ring.head) };
    unsigned surplus = pool->worker_count - MIN(pool->worker_count, pool_limit(pool));
    load.waiting = ring_distance(load.head, load_relaxed(&pool->ring.tail)) + pool->backlog.count;
    load.idle = ring_searchers(load.head) + load_relaxed(&pool->parked_count) + pool->away_count;
    load.leaving = MIN(load.idle, surplus);
    load.takers = pool->paused ? 0 : load.idle - load.leaving;
    return load;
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

/* Whether a task that finds no idle worker gets a new one. */
static inline bool pool_is_eager(const struct tpool *pool)
{
    return pool->settings.grow_first || pool->settings.queue == TPOOL_QUEUE_DIRECT;
}

/* Up to how many workers there are before work has to wait for one. */
static inline unsigned pool_eager_limit(const struct tpool *pool)
{
    return pool_is_eager(pool) ? pool->settings.max : pool->settings.core;
}

static inline bool pool_has_room(const struct tpool *pool, const struct load *load)
{
    return pool_can_grow(pool) || pool_free_places(pool, load) > 0;
}

/* steal.c, all unlocked but for the first four. */
struct deques *tpool_deques_obtain(struct tpool *pool); /* NULL if memory ran out */
void tpool_deques_give_back(struct deques *deques);
void tpool_deques_trim(struct tpool *pool); /* only while nobody can be looking in them */
void tpool_deques_free(struct tpool *pool);
bool tpool_deques_have_grown(struct tpool *pool);
size_t tpool_deques_count_tasks(struct tpool *pool);
unsigned tpool_deques_offer(struct tpool *pool); /* what could be stolen now */
bool tpool_deques_drain_one(struct tpool *pool, struct work *work);
struct deques *tpool_worker_create_deques(struct tpool_worker *worker);
struct deques *tpool_my_deques(struct tpool *pool); /* NULL if this thread has none there */
bool tpool_thief_is_needed(struct tpool *pool);
void tpool_call_thief(struct tpool *pool);
void tpool_tasks_pushed(struct tpool *pool);
bool tpool_steal(struct tpool_worker *thief); /* anything, its own tasks first */
bool tpool_steal_from(struct deques *victim, struct work *work);
struct tpool_subtask *tpool_steal_fork(struct tpool *pool);
bool tpool_steal_from_group(struct run *run, struct tpool_group *group, struct work *work);
/* Having stolen from a long deque, moves more tasks of that group to the thief's own. */
void tpool_steal_more(struct deques *victim, struct deques *own, struct tpool_group *group);
bool tpool_local_extract(struct deques *deques, const struct tpool_group *group,
                         const struct tpool_future *job, struct work *work);
/* Enters a run in which this thread works for the pool, as a guest unless it already does. */
void tpool_run_enter_pool(struct run *run, struct tpool *pool, bool runs_tasks);
void tpool_run_leave_pool(struct run *run);
void tpool_guest_leave(struct tpool *pool);

static inline void guest_arrive(struct tpool *pool)
{
    atomic_fetch_add(&pool->guests, 1);
}

static inline struct deques *worker_deques(struct tpool_worker *worker)
{
    return LIKELY(worker->deques) ? worker->deques : tpool_worker_create_deques(worker);
}

static inline struct deques *next_victim(struct tpool_worker *thief)
{
    struct deques *next = thief->victim ? thief->victim->next : NULL;
    return thief->victim = next ? next : atomic_load(&thief->pool->deques);
}

static inline bool thief_can_come(struct tpool *pool, atomic_uint *thieves)
{
    unsigned count = atomic_load(thieves);
    return count > 0 && count > atomic_load(&pool->guests);
}

static inline void note_deques_used(struct tpool *pool)
{
    if (UNLIKELY(!atomic_load(&pool->deques_used)))
        atomic_store(&pool->deques_used, true);
}

/* Unlocked: must follow each push of a task. */
static inline void announce_tasks(struct tpool *pool)
{
    note_deques_used(pool);
    if (UNLIKELY(thief_can_come(pool, &pool->task_thieves) || atomic_load(&pool->stops_all)))
        tpool_tasks_pushed(pool);
}

/* Whether an idle worker has to exit, whatever its keep-alive. */
static inline bool idle_worker_must_exit(struct tpool *pool, const struct load *load)
{
    enum pool_state state = pool_state(pool);
    if (pool->worker_count > pool_limit(pool) || state >= POOL_STOPPING)
        return true;
    bool more_may_come = pool->tasks_make_tasks && load->idle < pool->worker_count;
    return state == POOL_DRAINING && load->waiting == 0 && pool->timers.pending == 0 &&
           !more_may_come && !tpool_deques_offer(pool);
}

/* settings.c */
void tpool_settings_set(struct tpool *pool, const struct tpool_settings *settings);
bool tpool_settings_are_valid(const struct tpool_settings *settings); /* unlocked */

/* shutdown.c: unlocks, and then terminates the pool if nothing holds it any longer. */
void tpool_pool_unlock_and_tidy(struct tpool *pool);
void tpool_give_up_local_tasks(struct tpool *pool); /* unlocked: those pushed too late */

/* admit.c. Fails as tpool_offer() does. The entry may have become a job's even then. */
int tpool_admit(struct tpool *pool, struct entry *entry, bool findable);

/* The same for a task that no bound applies to, also while the pool drains. */
int tpool_admit_anyway(struct tpool *pool, struct entry *entry);

/* queue.c */
int tpool_queue_add(struct tpool *pool, struct entry *entry, bool findable);
bool tpool_queue_take(struct tpool *pool, struct entry *entry);
bool tpool_queue_drain_one(struct tpool *pool, struct entry *entry); /* waits for producers */
bool tpool_queue_extract(struct tpool *pool, struct tpool_future *job);
struct tpool_future *tpool_queue_find(struct tpool *pool, struct tpool_ticket ticket);
int tpool_queue_evict(struct tpool *pool, struct entry *entry);
int tpool_queue_list_all(struct tpool *pool); /* moves the ring's entries to the backlog */
int tpool_queue_reorder(struct tpool *pool, bool to_priority);

/* workers.c: adding, parking and removing workers, threaded or stepped. */
int tpool_worker_add(struct tpool *pool, const struct entry *first); /* -ECHILD or -ENOMEM */
void tpool_workers_add_for_queue(struct tpool *pool);
void tpool_worker_remove(struct tpool_worker *worker);
bool tpool_worker_replace(struct tpool_worker *worker);
void tpool_worker_set_role(struct tpool_worker *worker, enum role role);
void tpool_worker_set_away(struct tpool_worker *worker, bool away); /* or else searching */
void tpool_worker_park(struct tpool_worker *worker, int64_t now);
void tpool_worker_unpark(struct tpool_worker *worker); /* the caller wakes its futex */
void tpool_workers_wake_all(struct tpool *pool);
void tpool_workers_restart_keep_alive(struct tpool *pool);
bool tpool_worker_take(struct tpool_worker *worker);
int64_t tpool_worker_expiry(struct tpool_worker *worker, const struct load *load, int64_t now);
bool tpool_room_hook_is_due(struct tpool *pool);
void tpool_workers_remove_surplus(struct tpool *pool);

/* thread.c */
int tpool_factory_init(struct factory *factory, const struct tpool_threads *threads); /* unlocked */
void tpool_inheritance_init(struct inheritance *inherited);                           /* unlocked */
int tpool_thread_start(struct tpool_worker *worker);
bool tpool_thread_has_stack(const struct tpool_worker *worker); /* unlocked: half of it is free */

/* worker_loop.c, unlocked. Each returns once the worker has been removed. The second is for a
 * worker whose task has called pthread_exit(). */
void tpool_worker_loop(struct tpool_worker *worker);
void tpool_worker_abandon(struct tpool_worker *worker);

/* Unlocked: ends the run of the worker's task. Returns a job to publish, if there is one. */
struct tpool_future *tpool_worker_conclude(struct tpool_worker *worker, int code);

/* schedule.c */
bool tpool_schedule_take(struct tpool *pool, struct work *work, bool queue_has_turn);
void tpool_schedule_remove(struct tpool *pool, tpool_timer timer);
void tpool_schedule_conclude(struct tpool_worker *worker,
                             struct tpool_outcome *outcome); /* unlocked */

/* watch.c: which parked worker waits for the next timer. */
int64_t tpool_watch_assign(struct tpool_worker *worker);
bool tpool_watch_is_kept(struct tpool *pool);
struct tpool_worker *tpool_watch_needs(struct tpool *pool);
bool tpool_watch_is_due(struct clock_check *check, int64_t due); /* unlocked: whether it has come */

/* fork.c, unlocked. Recalling is joining, except that a fork that has not begun need not run. */
void tpool_fork_run_stolen(struct tpool *pool, struct tpool_subtask *subtask);
void tpool_fork_recall(struct tpool_subtask *subtask);

/* group.c, unlocked. */
void tpool_group_fail(struct tpool_group *group, const struct tpool_outcome *outcome);
void tpool_group_count_down(struct tpool_group *group, unsigned tasks);
void tpool_group_leave(struct run *run); /* subtracts the run's credit from the count */

/* follow.c, unlocked but for the last, which claims a task that still waits for a future. */
int tpool_combine(const char *origin, struct tpool *pool, enum follow_rule rule,
                  struct tpool_future *const *futures, size_t count, struct tpool_future **future);
bool tpool_follower_cancel(struct tpool_future *job); /* false if it has been claimed */
const struct tpool_outcome *tpool_follower_previous(const struct tpool_future *job); /* or NULL */
void tpool_follower_release(struct follower *follower);
struct tpool_future *tpool_followers_take_one(struct tpool *pool);

/* serial.c, unlocked: after a job has settled. Returns the next if that has ended too. */
struct tpool_future *tpool_serial_advance(struct tpool_serial *serial);

/* future.c, unlocked: has AddressSanitizer report a future that has been released. */
void tpool_future_check(const struct tpool_future *future);

/* stop.c, unlocked: after asking runs to stop. */
void tpool_wake_stopped(struct tpool *pool);

/* wait.c. The first two are unlocked, and the first is tpool_futex_wait() for something that the
 * pool does. */
bool tpool_sleep_on(struct tpool *pool, struct awaited awaited, int64_t deadline);
bool tpool_would_wait_for_itself(const struct tpool *pool);
bool tpool_all_sleep_but(struct tpool *pool, unsigned awake);
int tpool_add_spare_if_stalled(struct tpool *pool);
bool tpool_pool_is_idle(struct tpool *pool);

/* submit.c, unlocked: admits, waiting for room until the deadline. Fails with -EALREADY if `race`,
 * which may be NULL, is decided meanwhile. */
int tpool_admit_by(struct tpool *pool, struct entry *entry, int64_t deadline,
                   struct tpool_future *race);

/* step.c, unlocked: cancels what a stepped pool's workers have. */
void tpool_step_abandon(struct tpool *pool);

/* The rest are unlocked. */

static inline bool pool_is_hooked(const struct tpool *pool)
{
    return pool->hooks.before || pool->hooks.after;
}

static inline void count_extra_run(struct tpool_worker *worker)
{
    store_relaxed(&worker->extra_runs, load_relaxed(&worker->extra_runs) + 1);
}

/* False if the task must not be called, because it is cancelled or skipped. */
static inline bool run_start(struct run *run, const struct entry *entry)
{
    struct tpool_future *job = entry_job(entry);
    run_reset(run, job);
    return !job || LIKELY(job_move(job, TPOOL_RUNNING) && !job_is_skipped(job));
}

/* The code of a task that run_start() has refused. */
static inline int code_without_call(struct tpool_future *job)
{
    return job_is_skipped(job) ? tpool_follower_previous(job)->code : 0;
}

/* Starts and calls a task, and returns its code. */
static inline int run_call(struct run *run, const struct entry *entry, bool with_hooks)
{
    if (!run_start(run, entry))
        return code_without_call(run->job);
    return with_hooks && pool_is_hooked(run->pool) ? tpool_run_with_hooks(run, entry)
                                                   : entry_call(entry);
}

/* Ends the run of a task that is no timer's. Returns its job, if it has one, to be published. */
static inline struct tpool_future *run_finish(struct run *run, const struct entry *entry, int code)
{
    struct tpool_future *job = entry_job(entry);
    run->job = NULL;
    if (job && !code && !job->done && !run->pool->hooks.dropped)
        job_succeed_quietly(job, run->result);
    else if (job || code)
        tpool_run_end(run, entry, code);
    return job;
}

/* Runs, ends and publishes a task that is no timer's. The run may be left with credit. */
static inline void run_to_end(struct run *run, const struct work *work, bool with_hooks)
{
    struct tpool_group *group = work->group;
    if (UNLIKELY(run->group != group)) {
        tpool_group_leave(run);
        run->group = group;
    }
    if (group && UNLIKELY(group_is_cancelled(group))) {
        tpool_run_drop(run->pool, &work->entry, TPOOL_CANCELLED);
    } else {
        int code = run_call(run, &work->entry, with_hooks);
        if (code || run->job)
            tpool_job_publish(run_finish(run, &work->entry, code));
    }
    run->credit += group != NULL;
}
