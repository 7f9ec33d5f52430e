#include "pool.h"

#include <stdlib.h>
#include <string.h>

struct tpool_future *tpool_job_new_timed(struct tpool *pool, const struct tpool_task *task,
                                         const char *origin, bool has_owner,
                                         const struct tpool_timing *timing)
{
    struct allocator *allocator = pool_allocator(pool);
    struct timed_job *timed = allocator ? malloc(sizeof *timed) : NULL;
    if (!timed)
        return NULL;
    job_init(&timed->job, 0, task, origin, has_owner);
    tpool_allocator_hold(allocator);
    timed->allocator = allocator;
    timed->in_order = timed->is_reset = false;
    timed->timing = *timing;
    return &timed->job;
}

int tpool_job_new_entry(struct tpool *pool, const struct tpool_task *task, struct entry *entry)
{
    if (!task_is_valid(task))
        return -EINVAL;
    struct tpool_future *job = job_new(pool, task, NULL, false);
    if (!job)
        return -ENOMEM;
    *entry = job_entry(job);
    return 0;
}

int tpool_job_wrap(struct tpool *pool, struct entry *entry)
{
    if (entry_job(entry))
        return 0;
    struct tpool_task task = entry_task(entry);
    int thread = entry->thread, r = tpool_job_new_entry(pool, &task, entry);
    if (r == 0)
        entry->thread = entry_job(entry)->thread = thread;
    return r;
}

enum tpool_state tpool_job_cancel(struct tpool_future *job, bool stop)
{
    uint32_t word = atomic_load(&job->word), cancelled;
    tsan_release(job);
    do {
        if (job_is_final(word) || word & JOB_DECIDED)
            return TPOOL_CANCELLED;
        cancelled = with_state(word, TPOOL_CANCELLED) | (stop ? JOB_STOP : 0);
    } while (!atomic_compare_exchange_weak(&job->word, &word, cancelled));

    if (word & JOB_HAS_SLEEPERS)
        tpool_futex_wake(&job->word, INT_MAX);
    return word & JOB_STATE;
}

static const char *describe_error(int error)
{
#ifdef __GLIBC__
    return strerrordesc_np(error); /* its strerror() may give a buffer that goes with the thread */
#else
    return strerror(error);
#endif
}

const char *tpool_standard_message(enum tpool_state state, int code)
{
    switch (state) {
    case TPOOL_FAILED: {
        const char *text = code < 0 && code != INT_MIN ? describe_error(-code) : NULL;
        return text ? text : "Task failed";
    }
    case TPOOL_CANCELLED:
        return "Cancelled";
    case TPOOL_DISCARDED:
        return "Discarded by a full pool";
    case TPOOL_HANDED_BACK:
        return "Handed back at shutdown";
    default:
        return "";
    }
}

char *tpool_copy_message(const char *message)
{
    size_t length = strnlen(message, TPOOL_MESSAGE_SIZE - 1);
    char *copy = malloc(length + 1);
    if (copy)
        *(char *)mempcpy(copy, message, length) = '\0';
    return copy;
}

bool tpool_job_decide(struct tpool_future *job, struct tpool_outcome *outcome)
{
    uint32_t word = atomic_fetch_add(&job->word, JOB_DECIDED);
    if (job_is_final(word)) {
        void *result = outcome->result; /* the callback may have to free it */
        *outcome = outcome_of(TPOOL_CANCELLED, 0, outcome->origin, outcome->thread);
        outcome->result = result;
    }
    /* A job with no task may outlive its pool, so its failure is reported only when it is freed. */
    bool held = word & (JOB_OWNER_HOLDS | JOB_LISTENERS_HOLD) || !job->fn;
    job->ending = outcome->state;
    job->code = outcome->code;
    job->result = outcome->result;
    if (outcome->state == TPOOL_FAILED) {
        job->message = held ? tpool_copy_message(outcome->message) : NULL;
        if (!held || job_is_periodic(job))
            atomic_fetch_or(&job->word, JOB_FAILURE_SEEN);
    }
    return held;
}

struct tpool_outcome tpool_job_read(struct tpool_future *job)
{
    enum tpool_state state = load_acquire(&job->word) & JOB_STATE;
    if (state >= TPOOL_CANCELLED) /* the other fields may still be changing */
        return outcome_of(state, 0, job->origin, job->thread);

    struct tpool_outcome outcome = outcome_of(state, job->code, job->origin, job->thread);
    outcome.result = job->result;
    if (job_message(job))
        outcome.message = job->message;
    if (state == TPOOL_FAILED)
        atomic_fetch_or(&job->word, JOB_FAILURE_SEEN);
    return outcome;
}

static NOINLINE uint32_t wait_for_listener(struct tpool_future *job)
{
    uint32_t word;
    for (struct spin spin = { 0 }; (word = atomic_load(&job->word)) & JOB_ADDING_LISTENER;)
        spin_or_nap(&spin);
    return word;
}

/* Returns the word from before. If the owner alone holds the job, it may be gone from here on. */
static inline uint32_t settle(struct tpool_future *job)
{
    enum tpool_state ending = job->ending;
    uint32_t word = load_relaxed(&job->word), settled;
    tsan_release(job);
    do {
        if (UNLIKELY(word & JOB_ADDING_LISTENER))
            word = wait_for_listener(job);
        settled = (job_is_final(word) ? word : with_state(word, ending)) & ~JOB_POOL_HOLDS;
    } while (!atomic_compare_exchange_weak(&job->word, &word, settled));

    if (word & JOB_HAS_SLEEPERS)
        tpool_futex_wake(&job->word, INT_MAX);
    return word;
}

static void push_job(struct tpool_future **stack, struct tpool_future *job)
{
    if (job) {
        job->next = *stack;
        *stack = job;
    }
}

static void tell_listeners(struct tpool_future *job, struct tpool_future **to_publish)
{
    struct listener *in_order = NULL, *next;
    tsan_acquire(job);
    for (struct listener *listener = job->listeners; listener; listener = next) {
        next = listener->next;
        listener->next = in_order;
        in_order = listener;
    }
    for (struct listener *listener = in_order; listener; listener = next) {
        next = listener->next;
        push_job(to_publish, listener->tell(listener, job));
    }
    tsan_release(job);
    if (!(atomic_fetch_sub(&job->word, JOB_LISTENERS_HOLD) & JOB_OWNER_HOLDS))
        tpool_job_free(job);
}

/* What remains after settle(), for this job and for all that end because of it. */
static NOINLINE void follow_up(struct tpool_future *job, uint32_t word, struct tpool_serial *serial)
{
    for (struct tpool_future *to_publish = NULL;;) {
        if (word & JOB_LISTENERS_HOLD)
            tell_listeners(job, &to_publish);
        else if (!(word & JOB_OWNER_HOLDS))
            tpool_job_free(job);
        if (serial)
            push_job(&to_publish, tpool_serial_advance(serial));
        if (!to_publish)
            return;
        job = to_publish;
        to_publish = job->next;
        serial = job_serial(job);
        word = settle(job);
    }
}

static NOINLINE void publish_slowly(struct tpool_future *job)
{
    struct tpool_serial *serial = job_serial(job);
    follow_up(job, settle(job), serial);
}

/* The usual job is running, and its owner is not asleep. */
void tpool_job_publish(struct tpool_future *job)
{
    uint32_t usual = TPOOL_RUNNING | JOB_POOL_HOLDS | JOB_OWNER_HOLDS;
    if (job && UNLIKELY(job->kind == JOB_SERIAL || tsan_needs_hints() ||
                        !atomic_compare_exchange_strong(&job->word, &usual,
                                                        job->ending | JOB_OWNER_HOLDS)))
        publish_slowly(job);
}

void tpool_job_publish_locked(struct tpool *pool, struct tpool_future *job)
{
    if (!job)
        return;
    struct tpool_serial *serial = job_serial(job);
    bool failed = job->ending == TPOOL_FAILED;
    uint32_t word = settle(job);
    bool calls_out = serial || word & JOB_LISTENERS_HOLD || (failed && !(word & JOB_FAILURE_SEEN));
    if (calls_out)
        pool_hold_and_unlock(pool);
    follow_up(job, word, serial);
    if (calls_out)
        pool_lock_and_let_go(pool);
}

void tpool_job_listen(struct tpool_future *job, struct listener *listener)
{
    uint32_t word = atomic_load(&job->word);
    do {
        if (word & JOB_ADDING_LISTENER)
            word = wait_for_listener(job);
        if (job_is_settled(word)) {
            tsan_acquire(job);
            tpool_job_publish(listener->tell(listener, job));
            return;
        }
    } while (!atomic_compare_exchange_weak(&job->word, &word,
                                           word | JOB_ADDING_LISTENER | JOB_LISTENERS_HOLD));
    listener->next = word & JOB_LISTENERS_HOLD ? job->listeners : NULL;
    job->listeners = listener;
    tsan_release(job);
    atomic_fetch_sub(&job->word, JOB_ADDING_LISTENER);
}

/* The task is not passed on: its done callback may have freed the argument by now. */
static NOINLINE void forget_failure(struct tpool_future *job)
{
    if (!(atomic_load(&job->word) & JOB_FAILURE_SEEN)) {
        struct tpool_outcome outcome = tpool_job_read(job);
        struct tpool *pool = tpool_allocator_pin_pool(job_allocator(job));
        tpool_run_report(pool, NULL, &outcome);
        if (pool)
            tpool_allocator_unpin_pool(job_allocator(job));
    }
    free(job->message);
}

void tpool_job_free(struct tpool_future *job)
{
    if (!job)
        return;
    tsan_acquire(job);
    if (UNLIKELY(job->ending == TPOOL_FAILED))
        forget_failure(job);
    if (UNLIKELY(job->kind == JOB_FOLLOWER))
        tpool_follower_release(job->follower);
    if (job_is_timed(job)) {
        tpool_allocator_release(job_timed(job)->allocator);
        free(job);
    } else {
        tpool_allocator_give(job, job->place);
    }
}
