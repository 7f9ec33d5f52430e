/* A worker thread's life: run, take the next, search, park, and in the end leave. */
#include "pool.h"

#include <sys/prctl.h>

/* How long an idle pool keeps the memory of a queue that was long. */
#define SPARES_KEPT_FOR TPOOL_SEC
enum { SEGMENTS_KEPT = 4, JOBS_KEPT = 512 };
enum { STREAM_TASKS = 2, STREAM_PAUSES = 128, JOB_STREAM_PAUSES = 320 };
enum { MAX_SPIN_MISSES = 63, STEALS_BEFORE_GIVING_UP = 32 };
/* A worker with tasks of its own gives the queue a turn after so many, and other deques after
 * POPS_PER_STEAL for each that it holds. More often, and a tree of tasks would grow in breadth. */
enum { TASKS_PER_QUEUE_TURN = 16, POPS_PER_STEAL = 16, LEAST_POPS = 64 };

enum step { STEP_RUN, STEP_SEARCH, STEP_COME_BACK, STEP_EXIT };

struct tpool_future *tpool_worker_conclude(struct tpool_worker *worker, int code)
{
    const struct work *work = &worker->work;
    if (!work->timer)
        return run_finish(&worker->run, &work->entry, code);
    struct tpool_outcome outcome = run_outcome(&worker->run, &work->entry, code);
    worker->run.job = NULL;
    tpool_schedule_conclude(worker, &outcome);
    return NULL;
}

static inline bool timer_is_due(struct tpool_worker *worker)
{
    int64_t due = load_relaxed(&worker->pool->unwatched_due);
    return due != TPOOL_FOREVER && worker->clock_check.until_tick-- == 0 &&
           tpool_watch_is_due(&worker->clock_check, due);
}

static bool queue_wants_turn(struct tpool *pool)
{
    uint64_t head = load_relaxed(&pool->ring.head);
    return head & RING_GUARDED || ring_distance(head, load_relaxed(&pool->ring.tail)) > 0;
}

static inline bool take_from_deques(struct tpool_worker *worker)
{
    struct deques *own = worker->deques;
    size_t size = own ? deque_size(&own->tasks) : 0;
    if (UNLIKELY(++worker->pops > LEAST_POPS + POPS_PER_STEAL * size)) {
        worker->pops = 0;
        if (tpool_steal_from(next_victim(worker), &worker->work))
            return true;
    }
    if (size > 0 && tasks_pop(own, &worker->work))
        return true;
    if (!worker->victim || !tpool_steal_from(worker->victim, &worker->work))
        return false;
    if (!worker->work.subtask)
        tpool_steal_more(worker->victim, worker_deques(worker), worker->work.group);
    return true;
}

/* Runs what it has taken from a deque, and then more, until something else needs its turn. */
static NOINLINE void run_as_thief(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    struct work *work = &worker->work;
    unsigned count = 0;
    do {
        if (work->subtask) {
            tpool_group_leave(&worker->run);
            tpool_fork_run_stolen(pool, work->subtask);
            work->subtask = NULL;
        } else {
            run_to_end(&worker->run, work, true);
            count_extra_run(worker);
        }
    } while (pool_permits(pool, PERMIT_GOING_ON) && !timer_is_due(worker) &&
             (++count % TASKS_PER_QUEUE_TURN != 0 || !queue_wants_turn(pool)) &&
             take_from_deques(worker));
    tpool_group_leave(&worker->run);
}

/* Returns a job to publish, if there is one. */
static struct tpool_future *run_work(struct tpool_worker *worker)
{
    worker->stole_last = worker->role == ROLE_THIEF;
    if (worker->stole_last) {
        run_as_thief(worker);
        return NULL;
    }
    int code = run_call(&worker->run, &worker->work.entry, true);
    return UNLIKELY(worker->work.timer) ? tpool_worker_conclude(worker, code)
                                        : run_finish(&worker->run, &worker->work.entry, code);
}

/* Only while no worker can be looking in the ring. */
static void free_spares(struct tpool *pool)
{
    tpool_ring_free_spares(&pool->ring);
    tpool_allocator_trim(pool->allocator);
}

/* The last worker to park gives back what a burst took. Returns when it should, if not yet. */
static int64_t trim_if_idle(struct tpool_worker *worker, int64_t now)
{
    struct tpool *pool = worker->pool;
    if (load_relaxed(&pool->parked_count) < pool->worker_count ||
        (pool->ring.spare_count <= SEGMENTS_KEPT &&
         tpool_allocator_size(pool->allocator) <= JOBS_KEPT && !tpool_deques_have_grown(pool)))
        return TPOOL_FOREVER;
    int64_t due = time_after(worker->idle_since, SPARES_KEPT_FOR);
    if (now < due)
        return due;
    free_spares(pool);
    if (pool->holds == pool->worker_count) /* or a guest, or a worker that is leaving, may look */
        tpool_deques_trim(pool);
    return TPOOL_FOREVER;
}

/* Spinning pays only if work comes before it ends. After each spin that finds none, a worker sleeps
 * without spinning for twice as many searches. */
static struct spin plan_spin(struct tpool_worker *worker)
{
    bool skips = worker->spin_skips > 0;
    bool is_long = worker->stole_last && !load_relaxed(&worker->pool->idle_awaited);
    worker->spin_skips -= skips;
    return (struct spin){ .progress = &worker->pool->ring.head,
                          .time = is_long ? PARALLEL_SPIN_TIME : SPIN_TIME,
                          .always_yields = is_long,
                          .over = skips || worker->fired_last };
}

static void record_spin(struct tpool_worker *worker, bool found)
{
    worker->spin_misses =
        found ? worker->spin_misses / 2 : MIN(2 * worker->spin_misses + 1, MAX_SPIN_MISSES);
    worker->spin_skips = found ? 0 : worker->spin_misses / 2;
}

/* The kernel may end a sleep late by the thread's timer slack. Tasks, and the processes that they
 * start, must get the usual slack back. */
static bool sleep_punctually(futex_t *awake, int64_t until)
{
    int slack = prctl(PR_GET_TIMERSLACK);
    bool lowered = slack > 1 && prctl(PR_SET_TIMERSLACK, 1UL) == 0;
    bool in_time = tpool_futex_wait(awake, 0, until);
    if (lowered)
        prctl(PR_SET_TIMERSLACK, (unsigned long)slack);
    return in_time;
}

/* Enters with the lock. Returns as a searcher: with the lock if its time ran out, else without. */
static bool sleep_parked(struct tpool_worker *worker, int64_t now, int64_t expiry)
{
    struct tpool *pool = worker->pool;
    tpool_worker_park(worker, now);
    int64_t timer = tpool_watch_assign(worker), trim = trim_if_idle(worker, now);
    int64_t until = worker->wakes_at = MIN(expiry, MIN(timer, trim));
    tpool_pool_unlock(pool);

    while (!load_acquire(&worker->awake)) {
        if (timer != TPOOL_FOREVER ? !sleep_punctually(&worker->awake, until)
                                   : !tpool_futex_wait(&worker->awake, 0, until)) {
            pool_lock(pool);
            if (!load_relaxed(&worker->awake))
                tpool_worker_unpark(worker);
            return true;
        }
    }
    if (worker->spin_misses > 0 && tpool_now() - now < SPIN_TIME)
        record_spin(worker, true);
    return false;
}

static void publish(struct tpool_worker *worker)
{
    struct tpool_future *job = worker->unpublished;
    worker->unpublished = NULL;
    if (job)
        tpool_job_publish(job);
}

static enum step leave_lock(struct tpool_worker *worker, enum step step, bool reports_room)
{
    struct tpool *pool = worker->pool;
    if (reports_room && step == STEP_SEARCH) {
        tpool_worker_set_away(worker, true);
        step = STEP_COME_BACK;
    }
    tpool_pool_unlock(pool);
    publish(worker);
    if (reports_room)
        pool->hooks.room(pool, pool->context);
    return step;
}

static enum step retire(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    tpool_worker_remove(worker);
    if (pool->worker_count == 0)
        free_spares(pool);
    return leave_lock(worker, STEP_EXIT, tpool_room_hook_is_due(pool));
}

/* Everything that a worker does under the lock. */
static enum step visit(struct tpool_worker *worker, bool may_park)
{
    struct tpool *pool = worker->pool;
    if (UNLIKELY(pool_state(pool) != POOL_RUNNING)) {
        if (pool_notice_fork(pool)) /* its task forked, and has returned in the child */
            return STEP_EXIT;
        publish(worker); /* what follows the job must be queued before the worker may leave */
    }
    pool_lock(pool);
    if (worker->away)
        tpool_worker_set_away(worker, false);
    for (;;) {
        struct load load = pool_load(pool);
        if (idle_worker_must_exit(pool, &load))
            return retire(worker);
        if (UNLIKELY(worker->outdated) && tpool_worker_replace(worker))
            return leave_lock(worker, STEP_EXIT, tpool_room_hook_is_due(pool));
        if (tpool_worker_take(worker))
            return leave_lock(worker, STEP_RUN, tpool_room_hook_is_due(pool));
        bool reports_room = tpool_room_hook_is_due(pool);
        if (reports_room || !may_park)
            return leave_lock(worker, STEP_SEARCH, reports_room);

        int64_t now = tpool_now();
        load = pool_load(pool);
        if (load.waiting > 0 && !pool->paused) {
            tpool_pool_unlock(pool);
            /* A producer lost its CPU between claiming a cell and filling it. */
            tpool_nap();
            return STEP_SEARCH;
        }
        int64_t expiry = tpool_worker_expiry(worker, &load, now);
        if (expiry <= now)
            return retire(worker);
        if (!sleep_parked(worker, now, expiry))
            return STEP_SEARCH;
    }
}

/* Stepping to the next segment concerns nobody else, so the producers keep their credits. */
static NOINLINE void advance_ring(struct tpool *pool)
{
    lock_acquire(&pool->lock);
    tpool_ring_advance(&pool->ring);
    lock_release(&pool->lock);
}

static inline enum ring_result take(struct tpool *pool, enum role role, struct entry *entry,
                                    uint64_t *head)
{
    enum ring_result result;
    while (UNLIKELY((result = ring_take(&pool->ring, role, entry, head)) == RING_SEGMENT_ENDED))
        advance_ring(pool);
    return result;
}

/* The last searcher's part of the rule in pool.h. It has taken `taken` tasks from the ring. */
static void hand_over_search(struct tpool *pool, uint64_t head_before, size_t taken)
{
    if (ring_searchers(head_before) != 1)
        return;
    if (atomic_load(&pool->parked_count) > 0 &&
        ring_distance(head_before, ring_revoke(&pool->ring)) > taken) {
        pool_lock(pool);
        tpool_pool_unlock(pool);
    } else if (atomic_load(&pool->deques) && tpool_deques_offer(pool)) {
        tpool_call_thief(pool);
    }
}

static void turn_searcher_into_thief(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    for (uint64_t head = atomic_load(&pool->ring.head); !(head & RING_GUARDED);) {
        if (atomic_compare_exchange_weak(&pool->ring.head, &head,
                                         head + ROLE_THIEF - ROLE_SEARCHER)) {
            worker->role = ROLE_THIEF;
            hand_over_search(pool, head, 0);
            return;
        }
    }
    pool_lock(pool);
    tpool_worker_set_role(worker, ROLE_THIEF);
    tpool_pool_unlock(pool);
}

/* One look everywhere. STEP_SEARCH if it found nothing. */
static inline enum step look(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    uint64_t head;
    enum ring_result result = take(pool, ROLE_SEARCHER, &worker->work.entry, &head);
    if (result == RING_TAKEN) {
        worker->role = ROLE_RUNNER;
        hand_over_search(pool, head, 1);
    } else if (result == RING_NEEDS_LOCK) {
        return visit(worker, false);
    } else if (!pool_permits(pool, PERMIT_SEARCHERS)) {
        return tpool_deques_offer(pool) ? visit(worker, false) : STEP_SEARCH;
    } else if (load_relaxed(&pool->deques) && tpool_steal(worker)) {
        turn_searcher_into_thief(worker);
    } else {
        return STEP_SEARCH;
    }
    worker->has_parked = worker->fired_last = false;
    return STEP_RUN;
}

static NOINLINE enum step search(struct tpool_worker *worker)
{
    /* Having caught up with a stream, let it get ahead again. Taking each task as it is written
     * would drag the cell's cache line between two CPUs every time. Jobs come more slowly. */
    if (worker->streak >= STREAM_TASKS)
        cpu_pause(entry_job(&worker->work.entry) ? JOB_STREAM_PAUSES : STREAM_PAUSES);
    bool streamed = worker->streak >= STREAM_TASKS;
    worker->streak = 0;
    enum step step = look(worker);
    if (step != STEP_SEARCH) {
        if (streamed)
            record_spin(worker, true);
        return step;
    }
    worker->clock_check = (struct clock_check){ 0 }; /* the next tasks may be of another kind */
    struct spin spin = plan_spin(worker);
    if (spin.over)
        return visit(worker, true);
    while (step == STEP_SEARCH && tpool_spin(&spin))
        step = spin.now < load_relaxed(&worker->pool->unwatched_due) ? look(worker)
                                                                     : visit(worker, false);
    record_spin(worker, step != STEP_SEARCH);
    return step == STEP_SEARCH ? visit(worker, true) : step;
}

/* Between the queue's tasks the deques get a turn. Whoever pushes reads the flag afterwards. */
static NOINLINE bool steal_between_tasks(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    if (!pool_permits(pool, PERMIT_GOING_ON))
        return false;
    if (tpool_steal(worker)) {
        tpool_worker_set_role(worker, ROLE_THIEF); /* no lock is needed, as it stays busy */
        return true;
    }
    if (++worker->failed_steals % STEALS_BEFORE_GIVING_UP == 0) {
        atomic_store(&pool->deques_used, false);
        if (tpool_deques_count_tasks(pool) > 0 || tpool_deques_offer(pool))
            note_deques_used(pool);
    }
    return false;
}

/* Takes the next task or becomes a searcher, either of which counts the last run as completed.
 * The common case, a plain task with no hooks, runs right here. */
static enum step move_on(struct tpool_worker *worker, bool may_run)
{
    struct tpool *pool = worker->pool;
    for (enum role role = worker->role;; role = ROLE_RUNNER, worker->streak++) {
        if (UNLIKELY(timer_is_due(worker)))
            return visit(worker, false);
        if (UNLIKELY(load_relaxed(&pool->deques_used)) && role != ROLE_THIEF &&
            steal_between_tasks(worker))
            return STEP_RUN;
        struct entry entry;
        uint64_t head;
        enum ring_result result = take(pool, role, &entry, &head);
        if (UNLIKELY(result == RING_NEEDS_LOCK))
            return visit(worker, false);
        if (UNLIKELY(result == RING_EMPTY)) {
            worker->role = ROLE_SEARCHER;
            return STEP_SEARCH;
        }
        worker->work.entry = entry;
        worker->role = ROLE_RUNNER;
        if (UNLIKELY(!may_run || !entry.fn)) {
            worker->streak++;
            return STEP_RUN;
        }
        run_reset(&worker->run, NULL);
        int code = entry.fn(entry.arg);
        if (UNLIKELY(code))
            tpool_worker_conclude(worker, code);
    }
}

void tpool_worker_loop(struct tpool_worker *worker)
{
    bool hooked = pool_is_hooked(worker->pool);
    enum step step = worker->away ? STEP_COME_BACK : STEP_RUN;
    while (step != STEP_EXIT) {
        if (step == STEP_RUN) {
            /* Moving on first means that whoever waits for the job finds this worker idle. */
            worker->unpublished = run_work(worker);
            bool may_run = !worker->unpublished && !hooked && !worker->stole_last;
            step = worker->role == ROLE_SEARCHER ? STEP_SEARCH : move_on(worker, may_run);
            publish(worker);
        } else {
            step = step == STEP_SEARCH ? search(worker) : visit(worker, false);
        }
    }
}

void tpool_worker_abandon(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    if (pool_notice_fork(pool))
        return;
    while (worker->deques && forks_pop(worker->deques))
        continue;
    if (worker->work.timer)
        tpool_worker_conclude(worker, tpool_run_exited(&worker->run));
    else if (!worker->work.subtask)
        tpool_run_abandon(&worker->run, &worker->work.entry);

    pool_lock(pool);
    if (pool_state(pool) >= POOL_STOPPING || !tpool_worker_replace(worker))
        tpool_worker_remove(worker);
    leave_lock(worker, STEP_EXIT, tpool_room_hook_is_due(pool));
}
