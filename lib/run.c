#include "pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

THREAD_LOCAL struct run *tpool_current_run;
THREAD_LOCAL int tpool_cached_thread_id;

int tpool_refresh_thread_id(void)
{
    return tpool_cached_thread_id = gettid();
}

int tpool_fail(int code, const char *format, ...)
{
    if (tpool_current_run) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(tpool_current_run->message, TPOOL_MESSAGE_SIZE, format, arguments);
        va_end(arguments);
    }
    return code;
}

void tpool_set_result(void *result)
{
    if (tpool_current_run)
        tpool_current_run->result = result;
}

bool tpool_stop_requested(void)
{
    const struct run *run = tpool_current_run;
    return run && (atomic_load(&run->pool->stops_all) ||
                   (run->job && atomic_load(&run->job->word) & JOB_STOP));
}

int tpool_sleep(int64_t duration)
{
    futex_t never = 0;
    futex_t *requests = tpool_current_run ? &tpool_current_run->pool->stop_requests : &never;
    for (int64_t deadline = deadline_in(duration);;) {
        uint32_t seen = atomic_load(requests);
        if (tpool_stop_requested())
            return -ECANCELED;
        if (deadline_passed(deadline))
            return 0;
        tpool_futex_wait(requests, seen, deadline);
    }
}

const char *tpool_worker_name(void)
{
    const struct tpool_worker *worker = current_worker();
    return worker ? worker->name : NULL;
}

int tpool_run_with_hooks(struct run *run, const struct entry *entry)
{
    const struct tpool *pool = run->pool;
    struct tpool_task task = entry_task(entry);
    if (pool->hooks.before)
        pool->hooks.before(&task, pool->context);
    int code = task.fn(task.arg);
    if (pool->hooks.after) {
        struct tpool_outcome outcome = run_outcome(run, entry, code);
        pool->hooks.after(&task, &outcome, pool->context);
    }
    return code;
}

/* A message may quote anything, so it is kept to one line that cannot drive a terminal. */
static void print_failure(const struct tpool_outcome *outcome)
{
    char line[3 * TPOOL_MESSAGE_SIZE];
    snprintf(line, sizeof line, "tpool: task from %s (thread %d) failed with code %d: %s",
             outcome->origin ? outcome->origin : "an unknown place", outcome->thread, outcome->code,
             outcome->message);
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = ' ';
    fprintf(stderr, "%s\n", line);
}

void tpool_run_report(struct tpool *pool, const struct tpool_task *task,
                      const struct tpool_outcome *outcome)
{
    if (pool->hooks.failed)
        pool->hooks.failed(task, outcome, pool->context);
    else if (task)
        print_failure(outcome);
    else
        fprintf(stderr, "tpool: %s\n", outcome->message);
}

void tpool_run_notify(struct tpool *pool, const struct tpool_task *task,
                      const struct tpool_outcome *outcome)
{
    if (task->done)
        task->done(task->arg, outcome);
    else if (outcome->state >= TPOOL_CANCELLED && pool->hooks.dropped)
        pool->hooks.dropped(task, outcome, pool->context);
}

void tpool_run_conclude(struct tpool *pool, const struct entry *entry,
                        struct tpool_outcome *outcome)
{
    struct tpool_future *job = entry_job(entry);
    struct tpool_task task = entry_task(entry);
    bool held = job && tpool_job_decide(job, outcome);

    if (outcome->state == TPOOL_FAILED && (!held || job_is_periodic(job)))
        tpool_run_report(pool, &task, outcome);
    tpool_run_notify(pool, &task, outcome);
}

static void end(struct tpool *pool, const struct entry *entry, struct tpool_outcome outcome)
{
    tpool_run_conclude(pool, entry, &outcome);
    if (entry_job(entry))
        tpool_job_publish(entry_job(entry));
}

void tpool_run_drop(struct tpool *pool, const struct entry *entry, enum tpool_state state)
{
    if (entry_job(entry) || pool->hooks.dropped)
        end(pool, entry, entry_outcome(entry, state, 0));
}

void tpool_run_in_caller(struct tpool *pool, const struct entry *entry)
{
    struct run run;
    struct run *outer = run_enter(&run, pool, entry_job(entry));
    int code = entry_call(entry);
    tpool_current_run = outer;
    if (code || run.job)
        end(pool, entry, run_outcome(&run, entry, code));
}
