#include "engine/fleet_runs.h"

#include "engine/ending.h"
#include "engine/place.h"
#include "engine/records.h"
#include "engine/run.h"

bool pool_is_flowing(const struct pool *pool)
{
    return pool->intake.last_end && pool->engine->now - pool->intake.last_end < FLOWING_TIME;
}

static void note_duration(struct pool *pool, usec_t duration)
{
    struct intake *intake = &pool->intake;
    intake->duration =
        MAX(pool_is_flowing(pool) ? (intake->duration * 3 + duration) / 4 : duration, 1);
    intake->last_end = pool->engine->now;
}

bool is_fleet_flow(const struct flow *flow)
{
    return flow && flow->first && flow->has_after && is_fleet_task(flow->first);
}

void fleet_flow_goes_on(struct flow *flow, uint64_t lease)
{
    struct fleet *fleet = flow->engine->options.fleet;
    flow->has_fleet_turn = true;
    fleet->hold_turn(fleet, flow->id, lease);
}

bool needs_fleet_turn(const struct run *run)
{
    return run->spec.after && is_fleet_flow(run->flow) &&
           run->flow->first->conf->overlap != OVERLAP_ALLOW;
}

struct fleet_turn fleet_turn_for(const struct run *run)
{
    if (!needs_fleet_turn(run))
        return (struct fleet_turn){ 0 };
    fleet_flow_goes_on(run->flow, 0);
    return (struct fleet_turn){ run->flow->first->name, run->flow->id };
}

struct task_conf *fleet_run_starts(const struct run *run)
{
    struct fleet *fleet = run->task->engine->options.fleet;
    fleet->start(fleet, run->spec.id);
    return task_conf_ref(run->step_conf ? run->step_conf : run->pool->intake.conf);
}

static void send_step(const struct run *run, bool is_called_off)
{
    struct fleet *fleet = run->task->engine->options.fleet;
    fleet->hand_off(fleet,
                    &(struct fleet_step){ &run->spec, run->task->name, pool_for(run)->name,
                                          priority_of(run), fleet_turn_for(run), is_called_off });
}

bool fleet_step_update(const struct run *run)
{
    if (!run->task->engine->config->fleet.name)
        return false;
    records_save_run(run, SAVED_OWED);
    records_require(run->task->engine, COMMIT_WRITTEN);
    send_step(run, run->cancelled);
    return true;
}

void run_release_lease(struct run *run, enum run_result result)
{
    struct fleet *fleet = run->task->engine->options.fleet;
    if (run->lease.id && fleet)
        fleet->release(fleet, run->lease.id, result);
    run->lease.id = 0;
}

static void share_failure(struct run *run, const struct event *last)
{
    struct fleet *fleet = run->task->engine->options.fleet;
    bool is_late = last->result == RESULT_LOST || run->task->engine->now >= run->lease.term_at;
    fleet->fail(fleet, run->lease.id, last, is_late);

    /* So that they come once, on_failure and mail are left to engine_fleet_lost(). */
    if (is_late)
        g_clear_pointer(&run->ending->last, event_free);
}

void fleet_run_ends(struct run *run, const struct event *last, enum run_result result)
{
    struct fleet *fleet = run->task->engine->options.fleet;
    if (run->is_handed_off)
        send_step(run, true);
    if (!run->lease.id || !fleet)
        return;
    if (run->attempt)
        note_duration(run->pool, last->duration);

    if (is_fleet_id(run->spec.id) && last->kind == EVENT_FINISHED)
        fleet->report(fleet, last);
    else if (is_fleet_id(run->spec.id))
        fleet->release(fleet, run->lease.id, RESULT_NONE);
    else if (!run->spec.flow && result == RESULT_OK && is_fleet_flow(run->flow))
        fleet_flow_goes_on(run->flow, run->lease.id);
    else if (last->kind == EVENT_FINISHED && event_is_failure(last) && is_fleet_task(run->task) &&
             !run->task->removed)
        share_failure(run, last);
    else
        fleet->release(fleet, run->lease.id, result == RESULT_NONE ? RESULT_CANCELLED : result);
    run->lease.id = 0;
}
