#include "engine/lease.h"

#include "engine/cancel.h"
#include "engine/conditions.h"
#include "engine/due.h"
#include "engine/ending.h"
#include "engine/gate.h"
#include "engine/place.h"
#include "engine/run.h"
#include "engine/tally.h"

static const char *overlap_of(const struct run *run)
{
    enum overlap_policy policy = run->task->conf->overlap;
    bool never_merges = run->spec.cause == CAUSE_CHAIN || run->spec.attempt > 1;
    return goes_in_series(run->spec.cause) || (never_merges && policy != OVERLAP_ALLOW)
               ? "turn"
               : overlap_policy_names[policy];
}

void lease_claim(struct run *run)
{
    struct fleet *fleet = run->task->engine->options.fleet;
    run_move(run, ON_FLEET_ASKED);
    fleet->claim(fleet, &(struct claim){
                            .task = run->task->name,
                            .run = run->spec.id,
                            .due = run_is_due_time(run) ? run->spec.scheduled : 0,
                            .overlap = overlap_of(run),
                        });
}

static void skip_for_host(struct run *run, const char *reason, const char *text, const char *host)
{
    g_autofree char *whole = g_strconcat(text, host, NULL);
    run_skip(run, reason, whole, 0);
}

static void ask_again(struct run *run, usec_t wait)
{
    struct engine *engine = run->task->engine;
    place_give_back(run);
    run_move(run, ON_FLEET_BUSY);
    if (engine->phase == PHASE_RUNNING)
        run_wake_at(run, engine->now + wait);
    else
        run_proceed(run); /* to be kept or dropped */
}

static void do_without_database(struct run *run, usec_t wait)
{
    struct task *task = run->task;
    if (run->spec.cause == CAUSE_CHAIN || goes_in_series(run->spec.cause) ||
        run->spec.attempt > 1) {
        ask_again(run, wait);
        return;
    }
    if (!run_is_due_time(run) || task->removed || task->cursor != run->spec.scheduled) {
        run_skip(run, "no_database", "the fleet's database is away", 0);
        return;
    }
    run_skip(run, "no_database",
             "the fleet's database is away; when it is back, `missed` decides about this time", 0);
    task->cursor = run->spec.scheduled - 1;
    task->last_due = 0;
    fleet_await_mark(task);
}

void lease_answered(struct run *run, const struct claim_answer *answer)
{
    if (answer->verdict == CLAIM_WON)
        run->lease = answer->lease;
    if (run->cancelled) {
        run_finish_unstarted(run, RESULT_CANCELLED, NULL);
        return;
    }
    switch (answer->verdict) {
    case CLAIM_WON:
        gate_enter(run);
        break;
    case CLAIM_TAKEN:
        skip_for_host(run, "elsewhere", "taken by ", answer->host);
        break;
    case CLAIM_SUPERSEDED:
        run_skip(run, "superseded", "the fleet has gone on to a later due time", 0);
        break;
    case CLAIM_OVERLAPPED:
        skip_for_host(run, "overlap", "an earlier run was going on ", answer->host);
        break;
    case CLAIM_AWAY:
        do_without_database(run, answer->ask_again_in);
        break;
    default:
        ask_again(run, answer->ask_again_in);
    }
}

void lease_renewed(struct run *run, const struct fleet_lease *lease, bool replaced)
{
    struct engine *engine = run->task->engine;
    if (run->lease.id != lease->id || engine->now >= run->lease.term_at)
        return;
    run->lease = *lease;
    if (run->state == RUN_RUNNING)
        engine->options.runner->renew(engine->options.runner, &run->attempt->job, lease);
    if (replaced && !run->cancelled)
        run_cancel(run, NULL);
}

void fleet_await_mark(struct task *task)
{
    struct fleet *fleet = task->engine->options.fleet;
    due_arm(task, USEC_NEVER);
    fleet->ask_mark(fleet, task->name);
}

void fleet_follow_mark(struct task *task, usec_t mark)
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
