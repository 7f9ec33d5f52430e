#include "job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct tpool_future *tpool_job_new(size_t size, struct tpool *pool, const struct tpool_task *task,
                                   int thread, bool has_owner)
{
    struct tpool_future *job = malloc(size);
    if (!job)
        return NULL;
    atomic_init(&job->word, TPOOL_WAITING | JOB_POOL_HOLDS | (has_owner ? JOB_OWNER_HOLDS : 0));
    job->thread = thread;
    job->task = *task;
    job->pool = pool;
    job->scheduled = job->listed = false;
    job->race = NULL;
    return job;
}

int tpool_job_wrap(struct tpool *pool, struct entry *entry)
{
    if (entry_job(entry))
        return 0;
    struct tpool_task task = entry_task(entry);
    struct tpool_future *job = tpool_job_new(sizeof *job, pool, &task, entry->thread, false);
    if (!job)
        return -ENOMEM;
    *entry = job_entry(job);
    return 0;
}

static uint32_t with_state(uint32_t word, enum tpool_state state)
{
    return (word & ~JOB_STATE) | state;
}

bool tpool_job_move(struct tpool_future *job, enum tpool_state to)
{
    /* Guessing the usual value fetches the cache line once, not twice. */
    uint32_t word = TPOOL_WAITING | JOB_POOL_HOLDS | JOB_OWNER_HOLDS;
    while (!atomic_compare_exchange_weak(&job->word, &word, with_state(word, to)))
        if (job_is_final(word))
            return false;
    return true;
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

static const char *standard_message(enum tpool_state state, int code)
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

struct tpool_outcome tpool_outcome_of(enum tpool_state state, int code, const char *origin,
                                      int thread)
{
    return (struct tpool_outcome){
        .state = state,
        .code = state >= TPOOL_CANCELLED ? -ECANCELED : code,
        .message = standard_message(state, code),
        .origin = origin,
        .thread = thread,
    };
}

/* Without memory for it, the future falls back on the standard message. */
static char *copy_message(const char *message)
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
        *outcome = tpool_outcome_of(TPOOL_CANCELLED, 0, outcome->origin, outcome->thread);
        outcome->result = result;
    }
    bool held = word & JOB_OWNER_HOLDS;
    job->ending = outcome->state;
    job->code = outcome->code;
    job->result = outcome->result;
    job->message = held && outcome->state == TPOOL_FAILED ? copy_message(outcome->message) : NULL;
    return held;
}

static void finish_race(struct race *race, struct tpool_future *job)
{
    struct tpool_future *none = NULL;
    if (job->ending == TPOOL_SUCCEEDED)
        atomic_compare_exchange_strong(&race->winner, &none, job);
    futex_broadcast(&race->ended);
}

void tpool_job_publish(struct tpool_future *job)
{
    if (job->race)
        finish_race(job->race, job);

    enum tpool_state ending = job->ending;
    uint32_t word = load_relaxed(&job->word);
    while (!atomic_compare_exchange_weak(&job->word, &word,
                                         with_state(word, ending) & ~JOB_POOL_HOLDS))
        continue;

    if (!(word & JOB_OWNER_HOLDS))
        tpool_job_free(job);
    else if (word & JOB_HAS_SLEEPERS)
        tpool_futex_wake(&job->word, INT_MAX);
}

void tpool_job_free(struct tpool_future *job)
{
    if (job->message)
        free(job->message);
    free(job);
}
