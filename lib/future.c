/* What the owner of a job can do with it. */
#include "pool.h"

/* AddressSanitizer cannot see what a library that was built without it reads. */
static NOINLINE void report_if_released(const struct tpool_future *future)
{
    void *frame = __builtin_frame_address(0);
    if (__asan_address_is_poisoned(future) ||
        !(atomic_load((futex_t *)&future->word) & JOB_OWNER_HOLDS))
        __asan_report_error(__builtin_return_address(0), frame, frame, (void *)future, 0,
                            sizeof future->word);
}

void tpool_future_check(const struct tpool_future *future)
{
    if (asan_is_present())
        report_if_released(future);
}

static bool has_reached(struct tpool_future *job, bool (*reached)(uint32_t word))
{
    if (!reached(load_acquire(&job->word)))
        return false;
    tsan_acquire(job);
    return true;
}

enum tpool_state tpool_future_state(const struct tpool_future *future)
{
    struct tpool_future *job = (struct tpool_future *)future;
    tpool_future_check(job);
    uint32_t word = load_acquire(&job->word);
    if (!job_is_final(word))
        return word & JOB_STATE;
    tsan_acquire(job);
    return tpool_job_read(job).state;
}

static bool take_from_queue(struct tpool *pool, struct tpool_future *job, struct work *work)
{
    pool_lock(pool);
    bool taken = !pool->paused && pool_state(pool) < POOL_STOPPING &&
                 !(atomic_load(&job->word) & JOB_HELD_BACK) && tpool_queue_extract(pool, job);
    tpool_pool_unlock(pool);
    work->entry = job_entry(job);
    return taken;
}

/* A worker runs the task that it waits for, and no other: another might wait for the waiter. */
static void run_here_if_waiting(struct tpool *pool, struct tpool_future *job)
{
    struct tpool_worker *worker = current_worker();
    if (!pool_is_my_thread(pool) || job_is_timed(job) || !job->fn ||
        !tpool_thread_has_stack(worker))
        return;
    enum tpool_state state = atomic_load(&job->word) & JOB_STATE;
    struct work work = { 0 };
    if (job->kind == JOB_LOCAL
            ? state != TPOOL_RUNNING && tpool_local_extract(worker->deques, NULL, job, &work)
            : state == TPOOL_WAITING && take_from_queue(pool, job, &work)) {
        tpool_run_nested(pool, &work, true);
        count_extra_run(worker);
    }
}

/* Whether `job` cannot end before `own`, which may be NULL, has. */
static bool waits_for(const struct tpool_future *job, const struct tpool_future *own)
{
    return job == own || (own && job_serial(own) && job_serial(own) == job_serial(job) &&
                          atomic_load((futex_t *)&job->word) & JOB_HELD_BACK);
}

static bool would_wait_for_itself(const struct tpool_future *job)
{
    for (const struct run *run = tpool_current_run; run; run = run->outer)
        if (waits_for(job, run->root->job))
            return true;
    return job == tpool_ending_job;
}

static NOINLINE int wait_until(struct tpool_future *job, bool (*reached)(uint32_t word),
                               int64_t timeout)
{
    if (timeout <= 0)
        return -ETIMEDOUT;
    if (would_wait_for_itself(job))
        return -EDEADLK;
    int64_t deadline = deadline_in(timeout);
    if (timeout == TPOOL_FOREVER && current_worker())
        run_here_if_waiting(job_pool(job), job);

    struct spin spin = { 0 };
    do
        if (has_reached(job, reached))
            return 0;
    while (tpool_spin(&spin));
    if (tpool_allocator_is_inherited(job_allocator(job)))
        return -EOWNERDEAD;

    for (bool in_time = true;;) {
        uint32_t word = atomic_fetch_or(&job->word, JOB_HAS_SLEEPERS) | JOB_HAS_SLEEPERS;
        if (has_reached(job, reached))
            return 0;
        if (!in_time)
            return -ETIMEDOUT;
        struct awaited ending = { &job->word, word, JOB_FINAL_BITS | JOB_POOL_HOLDS };
        in_time = tpool_sleep_on(job_pool(job), ending, deadline);
    }
}

static inline int await(struct tpool_future *job, bool (*reached)(uint32_t word), int64_t timeout)
{
    tpool_future_check(job);
    return LIKELY(has_reached(job, reached)) ? 0 : wait_until(job, reached, timeout);
}

int tpool_future_wait(struct tpool_future *future, int64_t timeout, struct tpool_outcome *outcome)
{
    int r = await(future, job_is_final, timeout);
    if (r == 0 && outcome)
        *outcome = tpool_job_read(future);
    return r;
}

int tpool_future_get(struct tpool_future *future, void **result)
{
    void *value = NULL;
    int r = await(future, job_is_final, TPOOL_FOREVER);
    if (LIKELY(r == 0 && (load_relaxed(&future->word) & JOB_STATE) == TPOOL_SUCCEEDED)) {
        value = future->result;
    } else if (r == 0) {
        struct tpool_outcome outcome = tpool_job_read(future);
        value = outcome.result;
        r = outcome.code;
    }
    if (result)
        *result = value;
    return r;
}

int tpool_future_settle(struct tpool_future *future, int64_t timeout)
{
    return await(future, job_is_settled, timeout);
}

/* If it is on a deque, waits its turn or has just been taken, whoever takes it ends it instead. */
static void take_back(struct tpool_future *job)
{
    if (job->kind == JOB_LOCAL || (job->kind == JOB_FOLLOWER && tpool_follower_cancel(job)) ||
        atomic_load(&job->word) & JOB_HELD_BACK || tpool_allocator_is_inherited(job_allocator(job)))
        return;
    struct tpool *pool = job_pool(job);
    if (job_is_timed(job)) {
        tpool_timer_cancel(pool, job_timed(job)->timer);
        return;
    }
    pool_lock(pool);
    bool extracted = tpool_queue_extract(pool, job);
    tpool_pool_unlock(pool);
    if (extracted) {
        struct entry entry = job_entry(job);
        tpool_run_drop(pool, &entry, TPOOL_CANCELLED);
    }
}

bool tpool_future_cancel(struct tpool_future *future, bool stop)
{
    tpool_future_check(future);
    enum tpool_state was = tpool_job_cancel(future, stop);
    if (was == TPOOL_WAITING)
        take_back(future);
    else if (was == TPOOL_RUNNING && stop && future->fn)
        tpool_wake_stopped(job_pool(future));
    return was != TPOOL_CANCELLED;
}

void tpool_future_release(struct tpool_future *future)
{
    if (!future)
        return;
    tpool_future_check(future);
    tsan_release(future);
    if ((load_acquire(&future->word) & JOB_HOLDERS) == JOB_OWNER_HOLDS ||
        (atomic_fetch_sub(&future->word, JOB_OWNER_HOLDS) & JOB_HOLDERS) == JOB_OWNER_HOLDS)
        tpool_job_free(future);
}
