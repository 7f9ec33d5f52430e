#include "engine/flow.h"

#include "base/text.h"
#include "engine/run.h"

struct flow *flow_find(struct engine *engine, uint64_t id)
{
    return g_hash_table_lookup(engine->flows, &id);
}

static void step_free(void *data)
{
    struct step *step = data;
    g_clear_pointer(&step->waiters, g_array_unref);
    g_free(step);
}

static struct flow *flow_new(struct engine *engine, uint64_t id)
{
    struct flow *flow = g_new(struct flow, 1);
    *flow = (struct flow){
        .engine = engine,
        .id = id,
        .task_link.data = flow,
        .steps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, step_free),
        .ended = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
        .last_duration = USEC_NEVER,
    };
    g_hash_table_insert(engine->flows, &flow->id, flow);
    return flow;
}

static void count_cover(const struct flow *flow, int change)
{
    if (!flow->first || !flow_keeps_turn(flow))
        return;
    flow->first->covered_flows += change;
    flow->first->covered_series += goes_in_series(flow->cause) ? change : 0;
}

void flow_free(struct flow *flow)
{
    count_cover(flow, -1);
    if (flow->first)
        g_queue_unlink(&flow->first->flows, &flow->task_link);
    g_hash_table_remove(flow->engine->flows, &flow->id);
    g_hash_table_unref(flow->steps);
    g_hash_table_unref(flow->ended);
    g_free(flow);
}

struct step *flow_step(struct flow *flow, const char *task)
{
    struct step *step = g_hash_table_lookup(flow->steps, task);
    if (!step)
        g_hash_table_insert(flow->steps, g_strdup(task), step = g_new0(struct step, 1));
    return step;
}

static struct flow *flow_for(struct engine *engine, struct task *task, const struct run_spec *spec,
                             bool has_ended)
{
    uint64_t id = spec->flow ? spec->flow : spec->id;
    struct flow *flow = flow_find(engine, id);
    if (!flow)
        flow = flow_new(engine, id);

    count_cover(flow, -1);
    if (!spec->flow && task && !flow->first) {
        flow->first = task;
        flow->cause = spec->cause;
        g_queue_push_tail_link(&task->flows, &flow->task_link);
    }
    flow->has_after |= spec->after != NULL;
    flow->first_has_ended |= has_ended && !spec->flow;
    count_cover(flow, 1);
    return flow;
}

struct flow *flow_enter(struct run *run)
{
    if (run->flow)
        return run->flow;
    run->flow = flow_for(run->task->engine, run->task, &run->spec, false);
    g_queue_push_tail_link(&run->flow->runs, &run->flow_link);
    struct step *step = flow_step(run->flow, run->task->name);
    if (!step->run)
        step->run = run->spec.id;
    return run->flow;
}

struct flow *flow_add_ended(struct engine *engine, struct task *task, const struct saved_run *ended)
{
    struct flow *flow = flow_for(engine, task, &ended->spec, true);
    struct output_origin *output = g_new(struct output_origin, 1);
    *output = (struct output_origin){ ended->spec.id, ended->spec.attempt, ended->printed };
    g_hash_table_replace(flow->ended, &output->run, output);
    flow->failed |= ended->fails_flow;

    /* Several on_success can run one task again and again. Its first end counts. */
    struct step *step = flow_step(flow, ended->task);
    if (!step->has_ended)
        *step = (struct step){ ended->spec.id, true, ended->has_succeeded, step->waiters };
    return flow;
}

const struct output_origin *flow_output_for(const struct run *run, const char *task)
{
    if (!run->flow)
        return NULL;
    bool is_parent = g_strcmp0(run->spec.parent_task, task) == 0;
    uint64_t id = is_parent ? run->spec.parent_run : flow_step(run->flow, task)->run;
    return g_hash_table_lookup(run->flow->ended, &id);
}

const char *flow_unmet_parent(const struct run *run)
{
    FOR_EACH_STRING (parent, run->spec.after)
        if (!flow_step(run->flow, *parent)->has_succeeded)
            return *parent;
    return NULL;
}
