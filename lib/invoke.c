/* The calls that run many tasks and wait: invoke-all, invoke-any and the parallel for. */
#include "pool.h"

#include <stdlib.h>

enum { PIECES_PER_WORKER = 8 };

struct invocation {
    struct tpool *pool;
    struct tpool_future **jobs;
    size_t count;
    size_t submitted;
    int64_t deadline;
    struct race *race;
};

static int64_t time_left(int64_t deadline)
{
    return deadline == TPOOL_FOREVER ? TPOOL_FOREVER : deadline - tpool_now();
}

/* Makes every job before any runs. Without memory, it ends all the tasks as cancelled. */
static int prepare(struct invocation *call, const struct tpool_task *tasks, const char *origin)
{
    for (size_t i = 0; i < call->count; i++)
        if (!tasks[i].fn)
            return -EINVAL;

    size_t made = 0;
    call->jobs = calloc(MAX(call->count, 1), sizeof *call->jobs);
    for (; call->jobs && made < call->count; made++) {
        struct tpool_future *job = job_new(call->pool, &tasks[made], origin, true);
        if (!job)
            break;
        job->race = call->race;
        job->racing = call->race != NULL;
        call->jobs[made] = job;
    }
    if (call->jobs && made == call->count)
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
    for (; call->submitted < call->count && !race_is_won(call->race); call->submitted++) {
        struct entry entry = job_entry(call->jobs[call->submitted]);
        int r = tpool_admit_by(call->pool, &entry, call->deadline);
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
    for (size_t i = 0; i < call->count; i++)
        tpool_future_settle(call->jobs[i], TPOOL_FOREVER);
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

/* With no future to hold them, failures would otherwise go unseen. */
static void report_failures(struct invocation *call)
{
    for (size_t i = 0; i < call->count; i++) {
        struct tpool_outcome outcome;
        if (tpool_future_wait(call->jobs[i], 0, &outcome) == 0 && outcome.state == TPOOL_FAILED)
            tpool_run_report(call->pool, &call->jobs[i]->task, &outcome);
    }
}

int tpool_invoke_all_from(const char *origin, struct tpool *pool, const struct tpool_task *tasks,
                          size_t count, int64_t timeout, struct tpool_future **futures)
{
    struct invocation call = { .pool = pool, .count = count, .deadline = deadline_in(timeout) };
    int r = prepare(&call, tasks, origin);
    if (r < 0)
        return r;
    r = submit_all(&call);
    for (size_t i = 0; r == 0 && i < count; i++)
        r = tpool_future_wait(call.jobs[i], time_left(call.deadline), NULL);
    cancel_and_settle(&call);

    if (r < 0 && r != -ETIMEDOUT)
        futures = NULL;
    if (!futures)
        report_failures(&call);
    dispose(&call, futures);
    return r;
}

static int await_winner(struct invocation *call)
{
    for (;;) {
        uint32_t ended = atomic_load(&call->race->ended);
        if (race_is_won(call->race) || ended == (uint32_t)call->count)
            return 0;
        if (!tpool_futex_wait(&call->race->ended, ended, call->deadline))
            return -ETIMEDOUT;
    }
}

int tpool_invoke_any_from(const char *origin, struct tpool *pool, const struct tpool_task *tasks,
                          size_t count, int64_t timeout, size_t *index, void **result)
{
    struct race race = { .ended = 0 };
    struct invocation call = {
        .pool = pool, .count = count, .deadline = deadline_in(timeout), .race = &race
    };
    int r = count > 0 ? prepare(&call, tasks, origin) : -EINVAL;
    if (r < 0)
        return r;
    r = submit_all(&call);
    if (r == 0)
        r = await_winner(&call);
    cancel_and_settle(&call);

    struct tpool_future *winner = atomic_load(&race.winner);
    if (winner)
        r = tpool_future_get(winner, result);
    else if (r == 0)
        r = tpool_future_get(call.jobs[count - 1], NULL);
    for (size_t i = 0; index && i < count; i++)
        if (call.jobs[i] == winner)
            *index = i;
    dispose(&call, NULL);
    return r;
}

struct loop {
    tpool_range_fn *body;
    void *arg;
    size_t grain;
    atomic_int code; /* of the first piece to fail */
};

struct range {
    struct loop *loop;
    size_t begin, end;
};

static int run_range(void *arg)
{
    const struct range *range = arg;
    struct loop *loop = range->loop;
    if (load_relaxed(&loop->code))
        return 0;

    if (range->end - range->begin <= loop->grain) {
        int none = 0;
        int code =
            tpool_stop_requested() ? -ECANCELED : loop->body(range->begin, range->end, loop->arg);
        if (code)
            atomic_compare_exchange_strong(&loop->code, &none, code);
        return 0;
    }
    size_t middle = range->begin + (range->end - range->begin) / 2;
    struct range lower = { loop, range->begin, middle }, upper = { loop, middle, range->end };
    struct tpool_subtask subtask;
    tpool_fork(&subtask, run_range, &upper);
    run_range(&lower);
    return tpool_join(&subtask);
}

/* Keeps the dropped hook from seeing a task that is not the user's. */
static void ignore_outcome(void *arg, const struct tpool_outcome *outcome)
{
    (void)arg, (void)outcome;
}

static int run_in_pool(struct tpool *pool, struct range *range)
{
    struct tpool_task task = { .fn = run_range, .arg = range, .done = ignore_outcome };
    struct tpool_future *future = NULL;
    int r = tpool_invoke_all(pool, &task, 1, TPOOL_FOREVER, &future);
    if (r == 0)
        r = tpool_future_get(future, NULL);
    tpool_future_release(future);
    return r;
}

int tpool_parallel_for(struct tpool *pool, size_t begin, size_t end, size_t grain,
                       tpool_range_fn *body, void *arg)
{
    if (!body)
        return -EINVAL;
    if (begin >= end)
        return 0;
    if (grain == 0)
        grain = (end - begin) / PIECES_PER_WORKER / tpool_get_settings(pool).max;
    struct loop loop = { .body = body, .arg = arg, .grain = MAX(grain, 1) };
    struct range range = { &loop, begin, end };
    int r = pool_is_mine(pool) || pool->stepped ? run_range(&range) : run_in_pool(pool, &range);
    return r < 0 ? r : atomic_load(&loop.code);
}
