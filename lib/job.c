#include "pool.h"

#include <stdlib.h>
#include <string.h>

struct tpool_future *tpool_job_new_timed(struct tpool *pool, const struct tpool_task *task,
                                         const char *origin, bool has_owner,
                                         const struct tpool_timing *timing)
{
    struct timed_job *timed = malloc(sizeof *timed);
    if (!timed)
        return NULL;
    job_init(&timed->job, 0, task, origin, has_owner);
    timed->pool = pool;
    timed->timing = *timing;
    return &timed->job;
}

int tpool_job_wrap(struct tpool *pool, struct entry *entry)
{
    if (entry_job(entry))
        return 0;
    struct tpool_task task = entry_task(entry);
    struct tpool_future *job = job_new(pool, &task, NULL, false);
    if (!job)
        return -ENOMEM;
    job->thread = entry->thread;
    *entry = job_entry(job);
    return 0;
}

enum tpool_state tpool_job_cancel(struct tpool_future *job, bool stop)
{
    uint32_t word = atomic_load(&job->word), cancelled;
    do {
        if (job_is_final(word) || word & JOB_DECIDED)
            return TPOOL_CANCELLED;
        cancelled = with_state(word, TPOOL_CANCELLED) | (stop ? JOB_STOP : 0);
    } while (!atomic_compare_exchange_weak(&job->word, &word, cancelled));

    if (word & JOB_HAS_SLEEPERS)
        tpool_futex_wake(&job->word, INT_MAX);
    return word & JOB_STATE;
}

const char *tpool_standard_message(enum tpool_state state, int code)
{
    switch (state) {
    case TPOOL_FAILED: {
        const char *text = code < 0 && code != INT_MIN ? strerrordesc_np(-code) : NULL;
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
    size_t size = strlen(message) + 1;
    char *copy = malloc(size);
    return copy ? memcpy(copy, message, size) : NULL;
}

bool tpool_job_decide(struct tpool_future *job, struct tpool_outcome *outcome)
{
    uint32_t word = atomic_fetch_add(&job->word, JOB_DECIDED);
    if (job_is_final(word)) {
        void *result = outcome->result; /* the callback may have to free it */
        *outcome = outcome_of(TPOOL_CANCELLED, 0, outcome->origin, outcome->thread);
        outcome->result = result;
    }
    bool held = word & JOB_OWNER_HOLDS;
    job->ending = outcome->state;
    job->code = outcome->code;
    job->result = outcome->result;
    if (outcome->state == TPOOL_FAILED)
        job->message = held ? tpool_copy_message(outcome->message) : NULL;
    return held;
}

static void finish_race(struct race *race, struct tpool_future *job)
{
    struct tpool_future *none = NULL;
    if (job->ending == TPOOL_SUCCEEDED && atomic_compare_exchange_strong(&race->winner, &none, job))
        futex_broadcast(&job_pool(job)->room_signal); /* the invoker may be waiting for room */
    futex_broadcast(&race->ended);
}

void tpool_job_publish(struct tpool_future *job)
{
    if (job->racing)
        finish_race(job->race, job);

    enum tpool_state ending = job->ending;
    uint32_t word = load_relaxed(&job->word);
    uint32_t published;
    do
        published = (job_is_final(word) ? word : with_state(word, ending)) & ~JOB_POOL_HOLDS;
    while (!atomic_compare_exchange_weak(&job->word, &word, published));

    if (!(word & JOB_OWNER_HOLDS))
        tpool_job_free(job);
    else if (word & JOB_HAS_SLEEPERS)
        tpool_futex_wake(&job->word, INT_MAX);
}

void tpool_job_free(struct tpool_future *job)
{
    if (!job)
        return;
    if (UNLIKELY(job_message(job)))
        free(job->message);
    if (job_is_timed(job))
        free(job);
    else
        tpool_depot_give(job, job->place);
}
