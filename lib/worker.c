/* A worker thread's life: run, take the next, search, park, and in the end leave. */
#include "pool.h"

#include <sys/prctl.h>

/* A sleep shorter than this means that work comes quickly enough to spin for. */
#define SHORT_SLEEP (200 * TPOOL_USEC)
/* How long an idle pool keeps the memory of a queue that was long. */
#define SPARES_KEPT_FOR TPOOL_SEC
enum { SEGMENTS_KEPT = 4, JOBS_KEPT = 512 };
enum { STREAM_TASKS = 2, STREAM_PAUSES = 128, JOB_STREAM_PAUSES = 320 };

enum step { STEP_RUN, STEP_SEARCH, STEP_COME_BACK, STEP_EXIT };

struct tpool_future *tpool_worker_conclude(struct tpool_worker *worker, int code)
{
    const struct work *work = &worker->work;
    struct tpool_outcome outcome = run_outcome(&worker->run, &work->entry, code);
    worker->run.job = NULL;
    if (work->timer) {
        tpool_schedule_conclude(worker, &outcome);
        return NULL;
    }
    tpool_run_conclude(worker->pool, &work->entry, &outcome);
    return entry_job(&work->entry);
}

static bool is_hooked(const struct tpool *pool)
{
    return pool->hooks.before || pool->hooks.after;
}

static int run_task(struct run *run, const struct entry *entry)
{
    return is_hooked(run->pool) ? tpool_run_with_hooks(run, entry) : entry_call(entry);
}

/* Returns a job to publish, if there is one. */
static struct tpool_future *run_work(struct tpool_worker *worker)
{
    struct work *work = &worker->work;
    if (work->subtask) {
        tpool_fork_run_stolen(worker, work->subtask);
        work->subtask = NULL;
        worker->pool->starts--;
        tpool_crew_set_searching(worker, true);
        tpool_pool_unlock(worker->pool);
        return NULL;
    }
    struct tpool_future *job = entry_job(&work->entry);
    run_reset(&worker->run, job);
    bool cancelled = job && !job_move(job, TPOOL_RUNNING);
    int code = cancelled ? 0 : run_task(&worker->run, &work->entry);
    if (job && !cancelled && !code && !work->timer && !job->task.done && !job->racing &&
        !worker->pool->hooks.dropped) {
        job_succeed_quietly(job, worker->run.result);
        worker->run.job = NULL;
        return job;
    }
    return job || code || work->timer ? tpool_worker_conclude(worker, code) : NULL;
}

/* Only while no worker can be looking in the ring. */
static void free_spares(struct tpool *pool)
{
    tpool_ring_free_spares(&pool->ring);
    tpool_depot_trim(pool->depot);
}

/* The last worker to park gives back what a burst took. Returns when it should, if not yet. */
static int64_t trim_if_idle(struct tpool_worker *worker, int64_t now)
{
    struct tpool *pool = worker->pool;
    if (load_relaxed(&pool->parked_count) < pool->worker_count ||
        (pool->ring.spare_count <= SEGMENTS_KEPT && tpool_depot_size(pool->depot) <= JOBS_KEPT))
        return TPOOL_FOREVER;
    int64_t due = time_after(worker->idle_since, SPARES_KEPT_FOR);
    if (now < due)
        return due;
    free_spares(pool);
    return TPOOL_FOREVER;
}

/* Enters with the lock. Returns as a searcher: with the lock if its time ran out, else without. */
static bool sleep_parked(struct tpool_worker *worker, int64_t now, int64_t expiry)
{
    struct tpool *pool = worker->pool;
    tpool_crew_park(worker, now);
    int64_t timer = tpool_watch_assign(worker), trim = trim_if_idle(worker, now);
    int64_t until = worker->wakes_at = MIN(expiry, MIN(timer, trim));
    tpool_pool_unlock(pool);

    if (timer != TPOOL_FOREVER && !worker->precise)
        worker->precise = prctl(PR_SET_TIMERSLACK, 1UL) == 0;
    while (!load_acquire(&worker->awake)) {
        if (!tpool_futex_wait(&worker->awake, 0, until)) {
            pool_lock(pool);
            if (!load_relaxed(&worker->awake))
                tpool_crew_unpark(worker);
            worker->spins = false;
            return true;
        }
    }
    worker->spins = tpool_now() - now < SHORT_SLEEP;
    return false;
}

static void publish(struct tpool_worker *worker)
{
    if (worker->unpublished)
        tpool_job_publish(worker->unpublished);
    worker->unpublished = NULL;
}

static enum step leave_lock(struct tpool_worker *worker, enum step step, bool owes_room)
{
    struct tpool *pool = worker->pool;
    if (owes_room && step == STEP_SEARCH) {
        tpool_crew_set_away(worker, true);
        step = STEP_COME_BACK;
    }
    tpool_pool_unlock(pool);
    publish(worker);
    if (owes_room)
        pool->hooks.room(pool, pool->context);
    return step;
}

static enum step retire(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    tpool_crew_remove(worker);
    if (pool->worker_count == 0)
        free_spares(pool);
    return leave_lock(worker, STEP_EXIT, tpool_crew_owes_room(pool));
}

/* Everything that a worker does under the lock. */
static enum step visit(struct tpool_worker *worker, bool may_park)
{
    struct tpool *pool = worker->pool;
    pool_lock(pool);
    if (worker->away)
        tpool_crew_set_away(worker, false);
    for (;;) {
        struct load load = pool_load(pool);
        if (pool_dismisses(pool, &load))
            return retire(worker);
        if (UNLIKELY(worker->outdated) && tpool_crew_replace(worker))
            return leave_lock(worker, STEP_EXIT, tpool_crew_owes_room(pool));
        if (tpool_crew_take(worker))
            return leave_lock(worker, STEP_RUN, tpool_crew_owes_room(pool));
        bool owes_room = tpool_crew_owes_room(pool);
        if (owes_room || !may_park)
            return leave_lock(worker, STEP_SEARCH, owes_room);

        int64_t now = tpool_now();
        load = pool_load(pool);
        if (load.waiting > 0 && !pool->paused) {
            tpool_pool_unlock(pool);
            /* A producer lost its CPU between claiming a cell and filling it. */
            tpool_nap(NAP_TIME);
            return STEP_SEARCH;
        }
        int64_t expiry = tpool_crew_expiry(worker, &load, now);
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

static inline enum ring_result take(struct tpool *pool, bool searching, struct entry *entry,
                                    uint64_t *head)
{
    enum ring_result result;
    while (
        UNLIKELY((result = ring_take(&pool->ring, searching, entry, head)) == RING_SEGMENT_ENDED))
        advance_ring(pool);
    return result;
}

/* The last searcher's half of the rule in pool.h. */
static void hand_over_search(struct tpool *pool, uint64_t head_before)
{
    if (ring_searchers(head_before) == 1 && atomic_load(&pool->parked_count) > 0 &&
        ring_distance(head_before, ring_revoke(&pool->ring)) > 1) {
        pool_lock(pool);
        tpool_pool_unlock(pool);
    }
}

static enum step search(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    struct spin spin = { .progress = &pool->ring.head,
                         .over = !worker->spins || worker->fired_last };
    /* Having caught up with a stream, let it get ahead again. Taking each task as it is written
     * would drag the cell's cache line between two CPUs every time. Jobs come more slowly. */
    if (worker->streak >= STREAM_TASKS)
        cpu_pause(entry_job(&worker->work.entry) ? JOB_STREAM_PAUSES : STREAM_PAUSES);
    worker->streak = 0;
    for (;;) {
        uint64_t head;
        enum ring_result result = take(pool, true, &worker->work.entry, &head);
        if (result == RING_TAKEN) {
            worker->searching = worker->rested = worker->fired_last = false;
            hand_over_search(pool, head);
            return STEP_RUN;
        }
        if (spin.over)
            return visit(worker, true);
        if (result == RING_NEEDS_LOCK) {
            enum step step = visit(worker, false);
            if (step != STEP_SEARCH)
                return step;
        }
        tpool_spin(&spin);
    }
}

/* Takes the next task or becomes a searcher, either of which counts the last run as completed.
 * The common case, a plain task with no hooks, runs right here. */
static enum step move_on(struct tpool_worker *worker, bool may_run)
{
    struct tpool *pool = worker->pool;
    for (;; worker->streak++) {
        struct entry entry;
        uint64_t head;
        enum ring_result result = take(pool, false, &entry, &head);
        if (UNLIKELY(result == RING_NEEDS_LOCK))
            return visit(worker, false);
        if (UNLIKELY(result == RING_EMPTY)) {
            worker->searching = true;
            return STEP_SEARCH;
        }
        if (UNLIKELY(!may_run || !entry.fn)) {
            worker->work.entry = entry;
            worker->streak++;
            return STEP_RUN;
        }
        run_reset(&worker->run, NULL);
        int code = entry.fn(entry.arg);
        if (UNLIKELY(code)) {
            worker->work.entry = entry;
            tpool_worker_conclude(worker, code);
        }
    }
}

void tpool_worker_loop(struct tpool_worker *worker)
{
    bool hooked = is_hooked(worker->pool);
    enum step step = worker->away ? STEP_COME_BACK : STEP_RUN;
    while (step != STEP_EXIT) {
        if (step == STEP_RUN) {
            /* Moving on first means that whoever waits for the job finds this worker idle. */
            worker->unpublished = run_work(worker);
            bool may_run = !worker->unpublished && !hooked;
            step = worker->searching ? STEP_SEARCH : move_on(worker, may_run);
            publish(worker);
        } else {
            step = step == STEP_SEARCH ? search(worker) : visit(worker, false);
        }
    }
}
