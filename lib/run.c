#include "pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

THREAD_LOCAL struct run *tpool_current_run;
THREAD_LOCAL const struct tpool_future *tpool_ending_job;
THREAD_LOCAL int tpool_cached_thread_id;
static THREAD_LOCAL char message_outside_tasks[TPOOL_MESSAGE_SIZE];

int tpool_refresh_thread_id(void)
{
    return tpool_cached_thread_id = gettid();
}

static char *current_message(void)
{
    return tpool_current_run ? tpool_current_run->message : message_outside_tasks;
}

int tpool_fail(int code, const char *format, ...)
{
    char message[TPOOL_MESSAGE_SIZE]; /* an argument may be tpool_message() */
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(message, sizeof message, format, arguments) < 0)
        message[0] = '\0';
    va_end(arguments);
    memcpy(current_message(), message, strlen(message) + 1);
    return code;
}

const char *tpool_message(void)
{
    return current_message();
}

void tpool_set_result(void *result)
{
    if (tpool_current_run)
        tpool_current_run->result = result;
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
    if (pool && pool->hooks.failed)
        pool->hooks.failed(task, outcome, pool->context);
    else
        print_failure(outcome);
}

void tpool_run_notify(struct tpool *pool, const struct tpool_task *task,
                      const struct tpool_outcome *outcome)
{
    if (task->done)
        task->done(task->arg, outcome);
    else if (outcome->state >= TPOOL_CANCELLED && pool->hooks.dropped)
        pool->hooks.dropped(task, outcome, pool->context);
}

void tpool_run_conclude(struct tpool *pool, const struct entry *entry, struct tpool_group *group,
                        struct tpool_outcome *outcome)
{
    struct tpool_future *job = entry_job(entry);
    struct tpool_task task = entry_task(entry);
    if (job_is_skipped(job)) { /* however it left the queue, the failure must not be lost */
        const struct tpool_outcome *failure = tpool_follower_previous(job);
        *outcome = entry_outcome(entry, TPOOL_FAILED, failure->code);
        outcome->message = failure->message;
    }
    bool held = job && tpool_job_decide(job, outcome);

    const struct tpool_future *outer = tpool_ending_job;
    tpool_ending_job = job;
    if (group && outcome->state != TPOOL_SUCCEEDED)
        tpool_group_fail(group, outcome);
    else if (outcome->state == TPOOL_FAILED && (!held || job_is_periodic(job)))
        tpool_run_report(pool, &task, outcome);
    tpool_run_notify(pool, &task, outcome);
    tpool_ending_job = outer;
}

void tpool_run_end(struct run *run, const struct entry *entry, int code)
{
    struct tpool_outcome outcome = run_outcome(run, entry, code);
    tpool_run_conclude(run->pool, entry, run->group, &outcome);
}

void tpool_run_drop(struct tpool *pool, const struct entry *entry, enum tpool_state state)
{
    struct tpool_outcome outcome = entry_outcome(entry, state, 0);
    tpool_run_conclude(pool, entry, NULL, &outcome);
    tpool_job_publish(entry_job(entry));
}

bool tpool_run_drop_if_skipped(struct tpool *pool, const struct entry *entry)
{
    bool skipped = job_is_skipped(entry_job(entry));
    if (skipped)
        tpool_run_drop(pool, entry, TPOOL_FAILED);
    return skipped;
}

struct tpool_future *tpool_run_refuse(struct tpool *pool, struct tpool_future *job, int reason)
{
    struct entry entry = job_entry(job);
    bool failed = reason != -ESHUTDOWN && reason != -ECANCELED;
    struct tpool_outcome outcome =
        entry_outcome(&entry, failed ? TPOOL_FAILED : TPOOL_CANCELLED, reason);
    tpool_run_conclude(pool, &entry, NULL, &outcome);
    return job;
}

int tpool_run_exited(struct run *run)
{
    tpool_current_run = run;
    return tpool_fail(-EOWNERDEAD, "The task ended its thread");
}

void tpool_run_abandon(struct run *run, const struct entry *entry)
{
    tpool_job_publish(run_finish(run, entry, tpool_run_exited(run)));
    run->credit += run->group != NULL;
    tpool_group_leave(run);
}

struct nested {
    struct run run;
    const struct work *work;
};

static void abandon_nested(void *arg)
{
    struct nested *nested = arg;
    tpool_run_abandon(&nested->run, &nested->work->entry);
    run_leave(&nested->run);
}

void tpool_run_nested(struct tpool *pool, const struct work *work, bool with_hooks)
{
    struct nested nested;
    nested.work = work;
    run_enter(&nested.run, pool);
    pthread_cleanup_push(abandon_nested, &nested);
    run_to_end(&nested.run, work, with_hooks);
    pthread_cleanup_pop(false);
    tpool_group_leave(&nested.run);
    run_leave(&nested.run);
}
