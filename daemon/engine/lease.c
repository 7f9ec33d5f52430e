#include "engine/lease.h"

#include "engine/cancel.h"
#include "engine/conditions.h"
#include "engine/duty.h"
#include "engine/ending.h"
#include "engine/fleet_runs.h"
#include "engine/gate.h"
#include "engine/health.h"
#include "engine/intake.h"
#include "engine/locks.h"
#include "engine/place.h"
#include "engine/run.h"
#include "engine/timers.h"

/* How long a run keeps its place in a pool for the fleet's answer. */
#define ANSWER_PATIENCE (100 * USEC_MS)
#define BRIEF (50 * USEC_MS)

static const char *overlap_of(const struct run *run)
{
    enum overlap_policy policy = run->task->conf->overlap;
    bool never_merges = run->spec.cause == CAUSE_CHAIN || run->spec.attempt > 1;
    return goes_in_series(run->spec.cause) || (never_merges && policy != OVERLAP_ALLOW)
               ? "turn"
               : overlap_policy_names[policy];
}

bool lease_is_needed(const struct run *run)
{
    return run->lease.id || is_fleet_task(run->task) || needs_fleet_turn(run) ||
           (run->task->engine->options.fleet && run->pool->conf->fleet_max);
}

static void send_claim(struct run *run, bool holds_place)
{
    struct fleet *fleet = run->task->engine->options.fleet;
    struct claim claim = {
        .task = run->task->name,
        .run = run->spec.id,
        .overlap = overlap_policy_names[OVERLAP_ALLOW],
        .pool = run->pool->name,
        .fleet_max = run->pool->conf->fleet_max,
        .turn = fleet_turn_for(run),
        .is_urgent = holds_place,
    };
    if (is_fleet_task(run->task)) {
        claim.due = run_is_due_time(run) ? run->spec.scheduled : 0;
        claim.schedule = &run->task->conf->schedule;
        claim.overlap = overlap_of(run);
        claim.locks = (const char *const *)run->exclusive_locks;
        claim.shared_locks = (const char *const *)run->shared_locks;
    }
    run->awaits_fleet = true;
    fleet->claim(fleet, &claim);
}

static void step_aside(struct run *run)
{
    if (run->state != RUN_CLAIMING)
        return;
    place_give_back(run);
    run_move(run, ON_FLEET_BUSY);
}

/* Has it join its pool's queue again. A stop keeps it or drops it there. */
static void come_back(struct run *run, usec_t wait)
{
    struct engine *engine = run->task->engine;
    step_aside(run);
    run->waits_for_room = true; /* it was admitted once */
    if (wait && engine->phase == PHASE_RUNNING)
        run_wake_at(run, engine->now + wait);
    else
        run_proceed(run);
}

static void on_answer_late(void *arg)
{
    struct run *run = arg;
    struct engine *engine = run->task->engine;
    run->timer = 0;
    engine->fleet_is_slow = true;
    if (run->cancelled)
        run_finish_unstarted(run, RESULT_CANCELLED, NULL);
    else if (engine->phase == PHASE_RUNNING)
        step_aside(run);
    else
        come_back(run, 0);
}

static bool is_brief(const struct run *run)
{
    const struct task_health *health = &run->task->record.health;
    usec_t duration = health->last_finished        ? health->last_duration
                      : pool_is_flowing(run->pool) ? run->pool->intake.duration
                                                   : USEC_NEVER;
    return !run->spec.submission && duration < BRIEF;
}

void lease_note_arrival(const struct run *run)
{
    if (!is_brief(run))
        run->pool->intake.last_long_run = run->spec.id;
}

/* Brief runs would spend their places on waiting, and go to the database a few at a time. But none
 * makes way for a long one. */
static bool may_step_aside(const struct run *run)
{
    const struct run *other = run_find(run->task->engine, run->pool->intake.last_long_run);
    return is_brief(run) && !(other && other->state <= RUN_QUEUED);
}

void lease_claim(struct run *run)
{
    struct engine *engine = run->task->engine;
    if (run->lease.id && engine->now < run->lease.term_at) {
        gate_enter(run);
        return;
    }
    if (intake_give_back(run))
        return;

    run_release_lease(run, RESULT_NONE);
    run_move(run, ON_FLEET_ASKED);
    bool holds_place = !engine->fleet_is_slow && !may_step_aside(run);
    if (!run->awaits_fleet)
        send_claim(run, holds_place);
    if (holds_place)
        timer_set(engine, &run->timer, engine->now + ANSWER_PATIENCE, on_answer_late, run);
    else
        step_aside(run);
}

static void skip_for_host(struct run *run, const char *reason, const char *text, const char *host)
{
    g_autofree char *whole = g_strconcat(text, host, NULL);
    run_skip(run, reason, whole, 0);
}

static void do_without_database(struct run *run, usec_t wait)
{
    struct task *task = run->task;
    if (!is_fleet_task(task) || run->spec.cause == CAUSE_CHAIN || goes_in_series(run->spec.cause) ||
        run->spec.attempt > 1) {
        come_back(run, wait);
        return;
    }
    if (!run_is_due_time(run) || task->removed) {
        run_skip(run, "no_database", "the fleet's database is away", 0);
        return;
    }
    run_skip(run, "no_database",
             "the fleet's database is away; when it is back, `missed` decides about this time", 0);
    task->cursor = MIN(task->cursor, run->spec.scheduled - 1);
    task->last_due = 0;
    duty_await_mark(task);
}

static void follow_verdict(struct run *run, const struct claim_answer *answer)
{
    if (answer->verdict == CLAIM_TAKEN || answer->verdict == CLAIM_SUPERSEDED)
        run->task->duty.stands_in = false;
    switch (answer->verdict) {
    case CLAIM_WON:
        if (run->state == RUN_CLAIMING)
            gate_enter(run);
        else
            come_back(run, 0);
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
        come_back(run, answer->ask_again_in);
    }
}

bool lease_answered(struct run *run, const struct claim_answer *answer)
{
    if (!run->awaits_fleet || run->state > RUN_CLAIMING)
        return false;
    run->awaits_fleet = false;
    if (answer->verdict == CLAIM_WON)
        run->lease = answer->lease;
    if (answer->verdict == CLAIM_WON && is_fleet_task(run->task) && !run->task->removed)
        health_set_failures(run->task, answer->failures);

    /* In any other state it is on its way to its place, and asks again from there if it must. */
    if (run->state == RUN_CLAIMING && run->cancelled)
        run_finish_unstarted(run, RESULT_CANCELLED, NULL);
    else if (run->state == RUN_CLAIMING || run->state == RUN_DELAYED)
        follow_verdict(run, answer);
    return true;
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
