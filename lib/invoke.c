/* The calls that run many tasks and wait: invoke-all and invoke-any. */
#include "pool.h"

#include <stdlib.h>

/* How long past its timeout a call waits for tasks that it has asked to stop. */
#define GRACE (20 * TPOOL_MSEC)

struct invocation {
    struct tpool *pool;
    struct tpool_future **jobs;
    size_t count;
    size_t submitted;
    int64_t deadline;
    struct tpool_future *race; /* for invoke-any: ends with the first success, or with the last */
};

/* Makes every job before any runs. Without memory, it ends all the tasks as cancelled. */
static int prepare(struct invocation *call, const struct tpool_task *tasks, const char *origin,
                   bool races)
{
    for (size_t i = 0; i < call->count; i++)
        if (!task_is_valid(&tasks[i]))
            return -EINVAL;

    size_t made = 0;
    call->jobs = calloc(MAX(call->count, 1), sizeof *call->jobs);
    for (; call->jobs && made < call->count; made++) {
        struct tpool_future *job = job_new(call->pool, &tasks[made], origin, true);
        if (!job)
            break;
        call->jobs[made] = job;
    }
    if (call->jobs && made == call->count &&
        (!races ||
         tpool_combine(origin, call->pool, FOLLOW_ANY_SUCCESS, call->jobs, made, &call->race) == 0))
        return 0;

    while (made > 0)
        tpool_job_free(call->jobs[--made]);
    free(call->jobs);
    struct tpool_outcome outcome = outcome_of(TPOOL_CANCELLED, 0, origin, thread_id());
    for (size_t i = 0; i < call->count; i++)
        tpool_run_notify(call->pool, &tasks[i], &outcome);
    return -ENOMEM;
}

static int submit_all(struct invocation *call)
{
    for (; call->submitted < call->count && !job_is_decided(call->race); call->submitted++) {
        struct entry entry = job_entry(call->jobs[call->submitted]);
        int r = tpool_admit_by(call->pool, &entry, call->deadline, call->race);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Cancels from the back, so that a worker set free does not start the next in line. */
static void cancel_and_settle(struct invocation *call)
{
    for (size_t i = call->count; i-- > 0;) {
        struct entry entry = job_entry(call->jobs[i]);
        if (i >= call->submitted)
            tpool_run_drop(call->pool, &entry, TPOOL_CANCELLED);
        else
            tpool_future_cancel(call->jobs[i], true);
    }
    int64_t deadline = time_after(call->deadline, GRACE);
    for (size_t i = 0; i < call->count; i++)
        tpool_future_settle(call->jobs[i], time_left(deadline));
}

/* Gives the futures to the caller or, with nowhere to put them, releases them. */
static void dispose(struct invocation *call, struct tpool_future **futures)
{
    for (size_t i = 0; i < call->count; i++) {
        if (futures)
            futures[i] = call->jobs[i];
        else
            tpool_future_release(call->jobs[i]);
    }
    free(call->jobs);
}

static int pass_on(const struct tpool_outcome *outcome)
{
    return outcome->code ? tpool_fail(outcome->code, "%s", outcome->message) : 0;
}

/* With no future to hold them, failures are reported. Returns the first code that is not 0. */
static int report_failures(struct invocation *call)
{
    struct tpool_outcome first = { 0 };
    for (size_t i = 0; i < call->count; i++) {
        struct tpool_outcome outcome;
        if (tpool_future_wait(call->jobs[i], 0, &outcome) < 0)
            continue;
        struct entry entry = job_entry(call->jobs[i]);
        struct tpool_task task = entry_task(&entry);
        if (outcome.state == TPOOL_FAILED) /* a done callback may have freed the argument */
            tpool_run_report(call->pool, task.done ? NULL : &task, &outcome);
        if (!first.code)
            first = outcome;
    }
    return pass_on(&first);
}

int tpool_invoke_all_from(const char *origin, struct tpool *pool, const struct tpool_task *tasks,
                          size_t count, int64_t timeout, struct tpool_future **futures)
{
    struct invocation call = { .pool = pool, .count = count, .deadline = deadline_in(timeout) };
    int r = prepare(&call, tasks, origin, false);
    if (r < 0)
        return r;
    r = submit_all(&call);
    for (size_t i = 0; r == 0 && i < count; i++)
        r = tpool_future_wait(call.jobs[i], time_left(call.deadline), NULL);
    cancel_and_settle(&call);

    if (r < 0 && r != -ETIMEDOUT)
        futures = NULL;
    int code = futures ? 0 : report_failures(&call);
    dispose(&call, futures);
    return r < 0 ? r : code;
}

/* Reads every outcome, since the losers' failures are of no interest. Of several successes, the one
 * that won the race is known by its result. Returns count if there is none. */
static size_t find_winner(struct invocation *call)
{
    void *result;
    tpool_future_cancel(call->race, false);
    tpool_future_get(call->race, &result);
    size_t winner = call->count;
    for (size_t i = call->count; i-- > 0;)
        if (tpool_future_state(call->jobs[i]) == TPOOL_SUCCEEDED &&
            (winner == call->count || call->jobs[i]->result == result))
            winner = i;
    return winner;
}

int tpool_invoke_any_from(const char *origin, struct tpool *pool, const struct tpool_task *tasks,
                          size_t count, int64_t timeout, size_t *index, void **result)
{
    struct invocation call = { .pool = pool, .count = count, .deadline = deadline_in(timeout) };
    int r = count > 0 ? prepare(&call, tasks, origin, true) : -EINVAL;
    if (r < 0)
        return r;
    r = submit_all(&call);
    if (r == 0)
        r = tpool_future_wait(call.race, time_left(call.deadline), NULL);
    cancel_and_settle(&call);

    size_t winner = find_winner(&call);
    if (winner < count) {
        r = tpool_future_get(call.jobs[winner], result);
        if (index)
            *index = winner;
    } else if (r == 0) {
        struct tpool_outcome last = tpool_job_read(call.jobs[count - 1]);
        r = pass_on(&last);
    }
    tpool_future_release(call.race);
    dispose(&call, NULL);
    return r;
}
