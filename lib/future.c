/* What the owner of a job can do with it. */
#include "pool.h"

static enum tpool_state state_of(const struct tpool_future *job)
{
    return load_acquire((futex_t *)&job->word) & JOB_STATE;
}

enum tpool_state tpool_future_state(const struct tpool_future *future)
{
    return state_of(future);
}

static bool is_settled(uint32_t word)
{
    return !(word & JOB_POOL_HOLDS);
}

static int wait_until(struct tpool_future *job, bool (*reached)(uint32_t word), int64_t timeout)
{
    if (reached(load_acquire(&job->word)))
        return 0;
    if (timeout <= 0)
        return -ETIMEDOUT;

    int64_t deadline = deadline_in(timeout);
    for (struct spin spin = { 0 }; tpool_spin(&spin);)
        if (reached(load_acquire(&job->word)))
            return 0;

    for (bool in_time = true;;) {
        uint32_t word = atomic_fetch_or(&job->word, JOB_HAS_SLEEPERS) | JOB_HAS_SLEEPERS;
        if (reached(word))
            return 0;
        if (!in_time)
            return -ETIMEDOUT;
        in_time = tpool_futex_wait(&job->word, word, deadline);
    }
}

/* Only then may its outcome be read: a cancelled job's may still be changing. */
static bool has_run(const struct tpool_future *job)
{
    return state_of(job) < TPOOL_CANCELLED;
}

static struct tpool_outcome final_outcome(const struct tpool_future *job)
{
    enum tpool_state state = state_of(job);
    bool ran = has_run(job);
    struct tpool_outcome outcome =
        outcome_of(state, ran ? job->code : 0, job->task.origin, job->thread);
    if (ran) {
        outcome.result = job->result;
        if (job_message(job))
            outcome.message = job->message;
    }
    return outcome;
}

int tpool_future_wait(struct tpool_future *future, int64_t timeout, struct tpool_outcome *outcome)
{
    int r = wait_until(future, job_is_final, timeout);
    if (r == 0 && outcome)
        *outcome = final_outcome(future);
    return r;
}

int tpool_future_get(struct tpool_future *future, void **result)
{
    if (!job_is_final(load_acquire(&future->word)))
        wait_until(future, job_is_final, TPOOL_FOREVER);
    bool ran = has_run(future);
    if (result)
        *result = ran ? future->result : NULL;
    return ran ? future->code : -ECANCELED;
}

int tpool_future_settle(struct tpool_future *future, int64_t timeout)
{
    return wait_until(future, is_settled, timeout);
}

/* If a worker has just taken the job, that worker ends it instead. */
static void take_back(struct tpool *pool, struct tpool_future *job)
{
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
    enum tpool_state was = tpool_job_cancel(future, stop);
    if (was == TPOOL_WAITING)
        take_back(job_pool(future), future);
    else if (was == TPOOL_RUNNING && stop)
        futex_broadcast(&job_pool(future)->stop_requests);
    return was != TPOOL_CANCELLED;
}

void tpool_future_release(struct tpool_future *future)
{
    if (future && (is_settled(load_acquire(&future->word)) ||
                   is_settled(atomic_fetch_sub(&future->word, JOB_OWNER_HOLDS))))
        tpool_job_free(future);
}
