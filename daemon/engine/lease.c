#include "engine/lease.h"

#include "engine/admission.h"
#include "engine/cancel.h"
#include "engine/due.h"
#include "engine/ending.h"
#include "engine/health.h"
#include "engine/monitor.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/task.h"
#include "engine/waits.h"

static bool is_due_time(const struct run *run)
{
    return run->source == SOURCE_SCHEDULE && !run->has_begun;
}

static const char *overlap_of(const struct run *run)
{
    enum overlap_policy policy = run->conf->overlap;
    bool never_merges = run->owed && policy != OVERLAP_ALLOW;
    return run->catches_up || never_merges ? "turn" : overlap_policy_names[policy];
}

static void on_lease_lapsed(void *run)
{
    run_stop(run, RESULT_LOST);
}

static void hold(struct run *run, const struct fleet_lease *lease)
{
    run->lease = *lease;
    timer_set(run->task->engine, &run->lease_timer, lease->term_at, on_lease_lapsed, run);
}

struct claim_answer lease_claim(struct run *run)
{
    struct engine *engine = run->task->engine;
    struct claim claim = {
        .task = run->conf->name,
        .run = run->spec.id,
        .due = is_due_time(run) ? run->spec.scheduled : 0,
        .overlap = overlap_of(run),
    };
    engine_unlock(engine);
    struct claim_answer answer = engine->options.fleet->claim(engine->options.fleet, &claim);
    engine_lock(engine);
    if (answer.verdict == CLAIM_WON)
        hold(run, &answer.lease);
    return answer;
}

static void skip(struct run *run, const char *reason, const char *text, const char *host)
{
    g_autofree char *whole = g_strconcat(text, host, NULL);
    struct event event = run_event(run, EVENT_SKIPPED);
    event.reason = reason;
    event.text = whole;
    run_end(run, &event, RESULT_NONE);
}

static void ask_again(struct run *run, usec_t wait)
{
    usec_t due = run->due;
    admission_leave(run);
    if (run->task->engine->phase != PHASE_RUNNING) {
        run_make_ready(run); /* for the stop to log it */
        return;
    }
    run_delay(run, run->task->engine->now + wait);
    run->due = due;
}

/* Makes the time due again, so that `missed` decides about it when the database is back. */
static void give_back_due_time(struct run *run)
{
    struct task *task = run->task;
    task->cursor = run->spec.scheduled - 1;
    task->last_due = 0;
    admission_leave(run);
    line_leave(run);
    tally_refused_run(task);
    run_free(run);
    fleet_await_mark(task);
}

static void do_without_database(struct run *run, usec_t wait)
{
    const struct task *task = run->task;
    if (run->owed || run->catches_up)
        ask_again(run, wait);
    else if (is_due_time(run) && !task->removed && task->cursor == run->spec.scheduled)
        give_back_due_time(run);
    else
        skip(run, "no_database", "the fleet's database is away", NULL);
}

void lease_defer(struct run *run, const struct claim_answer *answer)
{
    if (run->cancelled) {
        run_finish_unstarted(run, RESULT_CANCELLED, NULL);
        return;
    }
    switch (answer->verdict) {
    case CLAIM_TAKEN:
        skip(run, "elsewhere", "taken by ", answer->host);
        break;
    case CLAIM_SUPERSEDED:
        skip(run, "superseded", "the fleet has gone on to a later due time", NULL);
        break;
    case CLAIM_OVERLAPPED:
        skip(run, "overlap", "an earlier run was going on ", answer->host);
        break;
    case CLAIM_AWAY:
        do_without_database(run, answer->ask_again_in);
        break;
    default:
        ask_again(run, answer->ask_again_in);
    }
}

bool lease_has_lapsed(const struct run *run)
{
    return run->lease.id && run->task->engine->now >= run->lease.term_at;
}

void lease_release(struct run *run, enum run_result result)
{
    struct engine *engine = run->task->engine;
    if (!run->lease.id)
        return;
    timer_clear(engine, &run->lease_timer);
    engine->options.fleet->release(engine->options.fleet, run->lease.id, result);
    run->lease.id = 0;
}

void fleet_await_mark(struct task *task)
{
    struct fleet *fleet = task->engine->options.fleet;
    due_arm(task, USEC_NEVER);
    fleet->ask_mark(fleet, task->name);
}

static void follow_mark(struct task *task, usec_t mark)
{
    struct engine *engine = task->engine;
    const struct schedule *schedule = &task->conf->schedule;
    usec_t until = MIN(mark, engine->now_wall);
    uint64_t count = until > task->cursor ? schedule_count(schedule, task->cursor, until) : 0;
    if (count) {
        task->cursor = task->last_due = schedule_previous(schedule, until);
        struct event event = task_event(task, EVENT_SKIPPED);
        event.reason = "elsewhere";
        event.text = "left to the other hosts";
        event.count = count;
        event.scheduled = task->cursor;
        tally(engine, task, &event);
        due_settle(task);
    }
    due_arm(task, schedule_next(schedule, task->cursor));
    task->knows_mark = task->due <= engine->now_wall;
}

/* Takes the lock. NULL once the daemon is stopping. */
static struct task *lock_task(struct engine *engine, const char *name)
{
    engine_lock(engine);
    return engine->phase == PHASE_RUNNING ? task_find(engine, name) : NULL;
}

void engine_fleet_mark(struct engine *engine, const char *name, usec_t mark)
{
    struct task *task = lock_task(engine, name);
    if (task && task->conf->enabled && follows_wall(task))
        follow_mark(task, is_fleet_task(task) ? mark : 0);
    engine_unlock(engine);
}

void engine_fleet_renewed(struct engine *engine, uint64_t id, const struct fleet_lease *lease,
                          bool replaced)
{
    struct runner *runner = engine->options.runner;
    engine_lock(engine);
    struct run *run = run_find(engine, id);
    if (run && run->lease.id == lease->id && !lease_has_lapsed(run)) {
        hold(run, lease);
        if (run->state == RUN_RUNNING)
            runner->extend(runner, &run->job, lease->kill_at);
        if (replaced)
            run_cancel(run, NULL);
    }
    engine_unlock(engine);
}

void engine_fleet_lost(struct engine *engine, const char *name, usec_t due, const char *host)
{
    /* Also during a stop: no other host is told, so the alert is left for the next start. */
    engine_lock(engine);
    struct task *task = engine->phase == PHASE_STOPPED ? NULL : task_find(engine, name);
    g_autofree char *text = g_strconcat("its lease ran out on ", host, NULL);
    if (task) {
        struct run_spec spec = { .scheduled = due, .origin = g_strdup(host) };
        run_finish_unstarted(run_new(task, SOURCE_RETRY, &spec), RESULT_LOST, text);
    } else if (engine->phase != PHASE_STOPPED) {
        tally_say(engine, EVENT_TROUBLE, NULL, host, "a run of %s is lost: %s", name, text);
    }
    engine_unlock(engine);
}

void engine_fleet_succeeded(struct engine *engine, const char *name, usec_t age)
{
    struct task *task = lock_task(engine, name);
    if (task && is_fleet_task(task))
        health_note_success(task, engine->now_wall - age);
    engine_unlock(engine);
}
