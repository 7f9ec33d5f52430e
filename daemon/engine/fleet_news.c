/* What the fleet tells the engine. */
#include "engine/advance.h"
#include "engine/alerts.h"
#include "engine/cancel.h"
#include "engine/chain.h"
#include "engine/conditions.h"
#include "engine/due.h"
#include "engine/duty.h"
#include "engine/ending.h"
#include "engine/fleet_flows.h"
#include "engine/fleet_runs.h"
#include "engine/flow.h"
#include "engine/health.h"
#include "engine/intake.h"
#include "engine/lease.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/timers.h"

/* Takes the lock, and returns NULL once it is too late for the news. */
static struct task *lock_task(struct engine *engine, const char *name)
{
    engine_lock(engine);
    return engine->phase == PHASE_RUNNING ? task_find(engine, name) : NULL;
}

void engine_fleet_answered(struct engine *engine, const struct claim_answer *answers, size_t count)
{
    struct fleet *fleet = engine->options.fleet;
    engine_lock(engine);
    engine->fleet_is_slow = false;
    for (const struct claim_answer *answer = answers; answer < answers + count; answer++) {
        struct run *run = engine->phase == PHASE_STOPPED ? NULL : run_find(engine, answer->run);
        if (!(run && lease_answered(run, answer)) && answer->verdict == CLAIM_WON)
            fleet->release(fleet, answer->lease.id, RESULT_NONE);
    }
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_fleet_may_have_room(struct engine *engine, uint64_t id)
{
    engine_lock(engine);
    struct run *run = engine->phase == PHASE_RUNNING ? run_find(engine, id) : NULL;
    if (run && run->state == RUN_DELAYED && !run->spec.not_before && !run->awaits_fleet)
        run_proceed(run);
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_fleet_took(struct engine *engine, struct taken_run *runs, size_t count)
{
    engine_lock(engine);
    for (size_t i = 0; i < count; i++)
        intake_accept(engine, &runs[i]);
    engine_advance(engine);
    engine_unlock(engine);
}

/* It comes after each start and reload, and so is also the moment to say what the pools want
 * and which flows go on. */
void engine_fleet_duties(struct engine *engine, GHashTable *ranks, GHashTable *last)
{
    engine_lock(engine);
    for (unsigned i = 0; engine->phase == PHASE_RUNNING && i < engine->tasks->len; i++) {
        struct task *task = engine->tasks->pdata[i];
        void *rank;
        if (g_hash_table_lookup_extended(ranks, task->name, NULL, &rank))
            duty_set_rank(task, GPOINTER_TO_SIZE(rank), g_hash_table_contains(last, task->name));
        else
            duty_set_rank(task, is_fleet_task(task) ? RANK_OFF_DUTY : 0, false);
    }
    for (unsigned i = 0; i < engine->pools->len; i++)
        intake_update(engine->pools->pdata[i]);
    g_autoptr(GList) flows = g_hash_table_get_values(engine->flows);
    for (const GList *link = flows; link; link = link->next) {
        struct flow *flow = link->data;
        if (is_fleet_flow(flow) && flow->first_has_ended)
            fleet_flow_goes_on(flow, 0);
    }
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_fleet_renewed(struct engine *engine, uint64_t id, const struct fleet_lease *lease,
                          bool replaced)
{
    engine_lock(engine);
    struct run *run = engine->phase == PHASE_STOPPED ? NULL : run_find(engine, id);
    if (run)
        lease_renewed(run, lease, replaced);
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_fleet_mark(struct engine *engine, const char *name, usec_t mark)
{
    struct task *task = lock_task(engine, name);
    if (task && task->conf->enabled && follows_wall(task))
        duty_follow_mark(task, is_fleet_task(task) ? mark : 0);
    engine_advance(engine);
    engine_unlock(engine);
}

static void follow_loss(struct task *task, const struct fleet_loss *loss, const char *text)
{
    if (loss->last) {
        chain_follow(task, loss->last, loss->last->result, loss->last->last_output);
    } else {
        struct run_spec spec = { .cause = CAUSE_REQUEST,
                                 .scheduled = loss->due,
                                 .origin = g_strdup(loss->host) };
        run_finish_unstarted(run_new(task, &spec), RESULT_LOST, text);
        engine_advance(task->engine);
    }
    health_set_failures(task, loss->failures);
    health_stop_if_failing(task);
}

void engine_fleet_lost(struct engine *engine, const struct fleet_loss *loss)
{
    /* Also during a stop: no other host is told, so the alert is left for the next start. */
    engine_lock(engine);
    struct task *task = engine->phase == PHASE_STOPPED ? NULL : task_find(engine, loss->task);
    g_autofree char *text = g_strconcat("its lease ran out on ", loss->host, NULL);
    if (task && task->conf->scope == SCOPE_FLEET)
        follow_loss(task, loss, text);
    else if (engine->phase != PHASE_STOPPED)
        tally_say(engine, EVENT_TROUBLE, NULL, loss->host, "a run of %s is lost: %s", loss->task,
                  text);
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_fleet_succeeded(struct engine *engine, const char *name, usec_t age)
{
    struct task *task = lock_task(engine, name);
    if (task && is_fleet_task(task))
        health_note_success(task, engine->now_wall - age);
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_fleet_paused(struct engine *engine, const char *name, const struct fleet_pause *pause)
{
    struct task *task = lock_task(engine, name);
    if (task && is_fleet_task(task)) {
        bool is_over = pause->until && pause->until <= engine->now_wall;
        task->duty.is_mirroring = true;
        pause_task(task, is_over ? PAUSE_NONE : pause->reason, is_over ? 0 : pause->until,
                   pause->origin);
        task->duty.is_mirroring = false;
        if (pause->until && !is_over)
            pauses_end_due(engine);
    }
    engine_advance(engine);
    engine_unlock(engine);
}

static void follow_teller(struct alert *alert, enum alert_teller teller)
{
    struct alert_claim *claim = &alert->claim;
    claim->is_asking = false;
    claim->is_granted = teller != TELLER_ANOTHER;
    claim->was_told_alone = teller == TELLER_UNKNOWN;

    enum alert_step step;
    if (!claim->is_granted && alert_step_is_due(alert, &step) &&
        step == (claim->is_for_recovery ? STEP_TELL_RECOVERED : STEP_TELL_FAILING))
        alert_was_told(&alert->record, step, alert->engine->now_wall);
    alert_changed(alert);
}

void engine_fleet_alert_claimed(struct engine *engine, const char *name, enum alert_teller teller)
{
    engine_lock(engine);
    struct alert *alert = g_hash_table_lookup(engine->alerts.by_name, name);
    if (alert && engine->phase != PHASE_STOPPED)
        follow_teller(alert, teller);
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_fleet_submission_failed(struct engine *engine, uint64_t id, const struct event *failure)
{
    engine_lock(engine);
    if (engine->phase != PHASE_STOPPED)
        alerts_note_submission(engine, id, failure);
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_fleet_step_ended(struct engine *engine, uint64_t id, const struct event *end,
                             const char *host)
{
    engine_lock(engine);
    struct run *run = engine->phase == PHASE_STOPPED ? NULL : run_find(engine, id);
    if (run && run->is_handed_off && run->state == RUN_DELAYED)
        fleet_step_ended(run, end, host);
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_fleet_flow_replaced(struct engine *engine, uint64_t id)
{
    engine_lock(engine);
    struct flow *flow = engine->phase == PHASE_STOPPED ? NULL : flow_find(engine, id);
    if (flow)
        flow_cancel(flow, NULL);
    engine_advance(engine);
    engine_unlock(engine);
}
