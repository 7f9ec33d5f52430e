#include "engine/fleet_flows.h"

#include "base/text.h"
#include "engine/attempt.h"
#include "engine/ending.h"
#include "engine/fleet_runs.h"
#include "engine/place.h"
#include "engine/run.h"
#include "engine/tally.h"

#include <inttypes.h>

/* Whoever can write to the queue can start it, and so it must have no more rights than they do. */
struct task_conf *fleet_step_conf(const struct pool *pool, const char *name)
{
    const struct task *task = name ? task_find(pool->engine, name) : NULL;
    struct task_conf *conf = task && task->pool == pool ? task->conf : NULL;
    return conf && conf->after && conf->enabled && pool->conf->scope == SCOPE_FLEET &&
                   conf->action != ACTION_NONE && !conf->group &&
                   g_strcmp0(conf->user, pool->conf->user) == 0
               ? conf
               : NULL;
}

static bool output_may_be_read(const struct run *run)
{
    for (const GList *link = run->flow->runs.head; link; link = link->next) {
        const struct task_conf *conf = ((const struct run *)link->data)->task->conf;
        if (g_strcmp0(conf->stdin_from, run->task->name) == 0)
            return true;
    }
    return run->task->conf->on_success != NULL;
}

static bool may_hand_off(const struct run *run)
{
    const struct task_conf *conf = run->task->conf;
    return run->spec.after && is_fleet_flow(run->flow) && !conf->only_if && !conf->stdin_from &&
           fleet_step_conf(pool_for(run), run->task->name) && !output_may_be_read(run);
}

bool fleet_hand_off(struct run *run)
{
    if (!run->is_handed_off && !may_hand_off(run))
        return false;
    run_move(run, ON_FLEET_BUSY);
    run->is_handed_off = true;
    if (!fleet_step_update(run))
        run_finish_unstarted(run, run->cancelled ? RESULT_CANCELLED : RESULT_LOST,
                             "it was in the queue of a fleet that this host has left");
    return true;
}

void fleet_step_ended(struct run *run, const struct event *end, const char *host)
{
    run->is_handed_off = false;
    if (!end) {
        run_finish_unstarted(run, RESULT_CANCELLED, NULL);
        return;
    }

    /* Its task's retries are for these too. */
    bool was_cut_short = end->result == RESULT_LOST || end->result == RESULT_INTERRUPTED;
    const char *verb = was_cut_short ? run_result_names[end->result] : host ? "ran" : "queued";
    g_autofree char *text =
        g_strdup_printf("%s%s%s as run %" PRIu64 "%s%s", verb, host ? " on " : "", host ? host : "",
                        end->run, end->text ? ": " : "", end->text ? end->text : "");
    struct event event = run_event(run, EVENT_FINISHED);
    event.result = was_cut_short ? RESULT_FAILED : end->result;
    event.text = end->result == RESULT_OK ? NULL : text;
    event.exit_status = end->exit_status;
    event.signal = end->signal;
    event.started = end->started;
    event.duration = end->duration;
    event.last_output = end->last_output;
    attempt_conclude(run, &event, end->last_output);
}

void fleet_flow_ends(const struct flow *flow)
{
    struct fleet *fleet = flow->engine->options.fleet;
    if (flow->has_fleet_turn || is_fleet_flow(flow))
        fleet->end_turn(fleet, flow->id, flow->failed ? RESULT_FAILED : RESULT_OK);
}
