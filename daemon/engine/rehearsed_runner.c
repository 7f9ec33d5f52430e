#include "engine/rehearsed_runner.h"

#include <signal.h>
#include <string.h>
#include <tpool.h>

struct rehearsed_runner {
    struct runner runner; /* first, so that a cast leads back from it */
    const usec_t *now;
    bool keeps_records;
    rehearsal_planner *plan;
    void *context;
    struct tpool_timers *timers;
    GQueue attempts;
    uint64_t last_serial;
};

struct rehearsed_attempt {
    struct rehearsed_runner *owner;
    GList link;
    struct job *job; /* NULL while no engine has it */
    struct found_attempt record;
    struct rehearsal_plan plan;
    struct job_outcome outcome;
    _Atomic uint64_t logged;
    tpool_timer timer;
};

static void attempt_drop(struct rehearsed_attempt *attempt)
{
    tpool_timers_cancel(attempt->owner->timers, attempt->timer);
    g_queue_unlink(&attempt->owner->attempts, &attempt->link);
    g_free(attempt->record.task);
    g_free(attempt->record.pool);
    g_free(attempt);
}

static void report_end(struct rehearsed_attempt *attempt)
{
    struct rehearsed_runner *owner = attempt->owner;
    struct job *job = g_steal_pointer(&attempt->job);
    const char *output = attempt->plan.output;
    bool has_record = owner->keeps_records && !runs_in_process(job->task);
    if (has_record) {
        attempt->outcome.serial = ++owner->last_serial;
        attempt->outcome.receipt = (struct receipt){ &attempt->logged, 1 };
    }
    job->outcome = attempt->outcome;
    job->outcome.output = output ? g_bytes_new(output, strlen(output)) : NULL;
    job->ended(job);
    if (!has_record)
        attempt_drop(attempt);
}

static usec_t planned_end(const struct rehearsed_attempt *attempt)
{
    return usec_add(attempt->plan.duration, attempt->record.start.time);
}

/* 0 while it has been sent none that ends it. */
static int fatal_signal(const struct rehearsed_attempt *attempt)
{
    enum stop_level level = attempt->record.deadlines.level;
    if (level == STOP_NONE || (level == STOP_TERM && attempt->plan.ignores_term))
        return 0;
    return attempt->plan.ignores_term ? SIGKILL : SIGTERM;
}

static void on_timer(void *arg);

static void set_timer(struct rehearsed_attempt *attempt)
{
    struct rehearsed_runner *owner = attempt->owner;
    usec_t next = attempt->record.has_ended || fatal_signal(attempt)
                      ? *owner->now
                      : MIN(planned_end(attempt), deadlines_next(&attempt->record.deadlines));
    tpool_timers_cancel(owner->timers, attempt->timer);
    if (tpool_timers_add(owner->timers, next, on_timer, attempt, &attempt->timer) < 0)
        g_error("out of memory for a timer");
}

static void end(struct rehearsed_attempt *attempt, int signal)
{
    attempt->record.has_ended = true;
    attempt->outcome = (struct job_outcome){
        .ok = !signal && !attempt->plan.fails,
        .stopped_as = attempt->record.deadlines.stopped_as,
        .exit_status = signal ? -1 : attempt->plan.fails,
        .signal = signal,
        .ended = *attempt->owner->now,
    };
}

static void on_timer(void *arg)
{
    struct rehearsed_attempt *attempt = arg;
    usec_t now = *attempt->owner->now;
    bool ends_by_itself = planned_end(attempt) <= now;
    if (!attempt->record.has_ended && !ends_by_itself)
        deadlines_pass(&attempt->record.deadlines, now);
    if (!attempt->record.has_ended && (ends_by_itself || fatal_signal(attempt)))
        end(attempt, fatal_signal(attempt));

    if (!attempt->record.has_ended)
        set_timer(attempt);
    else if (attempt->job)
        report_end(attempt);
}

static void start(struct runner *runner, struct job *job)
{
    struct rehearsed_runner *owner = (struct rehearsed_runner *)runner;
    struct rehearsed_attempt *attempt = g_new(struct rehearsed_attempt, 1);
    *attempt = (struct rehearsed_attempt){
        .owner = owner,
        .link.data = attempt,
        .job = job,
        .record = { .run = job->spec->id,
                    .attempt = job->spec->attempt,
                    .cause = job->spec->cause,
                    .task = owner->keeps_records ? g_strdup(job->task->name) : NULL,
                    .pool = owner->keeps_records ? g_strdup(job->pool->name) : NULL,
                    .scheduled = job->spec->scheduled,
                    .start = job->start,
                    .deadlines = job->deadlines,
                    .handle = attempt },
        .plan = owner->plan(owner->context, job),
    };
    job->handle = attempt;
    g_queue_push_tail_link(&owner->attempts, &attempt->link);
    set_timer(attempt);
}

static void adopt(G_GNUC_UNUSED struct runner *runner, struct job *job)
{
    struct rehearsed_attempt *attempt = job->handle;
    attempt->job = job;
    set_timer(attempt);
}

static void stop(G_GNUC_UNUSED struct runner *runner, struct job *job, enum run_result reason,
                 enum stop_level level)
{
    struct rehearsed_attempt *attempt = job->handle;
    deadlines_stop(&attempt->record.deadlines, reason, level, *attempt->owner->now);
    set_timer(attempt);
}

static void renew(G_GNUC_UNUSED struct runner *runner, struct job *job,
                  const struct fleet_lease *lease)
{
    struct rehearsed_attempt *attempt = job->handle;
    attempt->record.deadlines.lease_term_at = lease->term_at;
    attempt->record.deadlines.lease_kill_at = lease->kill_at;
    set_timer(attempt);
}

static void forget(struct runner *runner, uint64_t serial)
{
    struct rehearsed_runner *owner = (struct rehearsed_runner *)runner;
    for (GList *link = owner->attempts.head, *next; link; link = next) {
        struct rehearsed_attempt *attempt = link->data;
        next = link->next;
        if (attempt->outcome.serial && attempt->outcome.serial <= serial)
            attempt_drop(attempt);
    }
    owner->last_serial = MAX(owner->last_serial, serial);
}

struct runner *rehearsed_runner_new(const usec_t *now, bool keeps_records, rehearsal_planner *plan,
                                    void *context)
{
    struct rehearsed_runner *owner = g_new(struct rehearsed_runner, 1);
    *owner = (struct rehearsed_runner){
        .runner = { start, adopt, stop, renew, forget },
        .now = now,
        .keeps_records = keeps_records,
        .plan = plan,
        .context = context,
    };
    if (tpool_timers_create(&owner->timers) < 0)
        g_error("out of memory for the timers");
    return &owner->runner;
}

void rehearsed_runner_free(struct runner *runner)
{
    struct rehearsed_runner *owner = (struct rehearsed_runner *)runner;
    for (GList *link = owner->attempts.head, *next; link; link = next) {
        next = link->next;
        attempt_drop(link->data);
    }
    tpool_timers_destroy(owner->timers);
    g_free(owner);
}

usec_t rehearsed_runner_next(struct runner *runner)
{
    return tpool_timers_next(((struct rehearsed_runner *)runner)->timers);
}

void rehearsed_runner_step(struct runner *runner)
{
    struct rehearsed_runner *owner = (struct rehearsed_runner *)runner;
    tpool_timers_run(owner->timers, *owner->now, 1);
}

void rehearsed_runner_detach(struct runner *runner)
{
    struct rehearsed_runner *owner = (struct rehearsed_runner *)runner;
    for (GList *link = owner->attempts.head, *next; link; link = next) {
        struct rehearsed_attempt *attempt = link->data;
        const struct job *job = g_steal_pointer(&attempt->job);
        next = link->next;
        if (job && runs_in_process(job->task))
            attempt_drop(attempt);
    }
}

static void add_found(void *item, void *found)
{
    struct rehearsed_attempt *attempt = item;
    attempt->outcome.serial = 0;
    g_array_append_val(found, attempt->record);
}

GArray *rehearsed_runner_found(struct runner *runner, uint64_t last_end)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof(struct found_attempt));
    forget(runner, last_end);
    g_queue_foreach(&((struct rehearsed_runner *)runner)->attempts, add_found, found);
    return found;
}
