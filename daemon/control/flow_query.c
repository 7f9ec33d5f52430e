/* A flow as it stands: its unfinished runs from the engine, and the rest from history. */
#include "base/numbers.h"
#include "base/text.h"
#include "control/request.h"

/* The id of the first run in the flow of a run, or else the id itself. */
static uint64_t flow_of(struct call *call, uint64_t id)
{
    g_autoptr(GArray) live = engine_flow_runs(call->daemon->engine, id);
    uint64_t flow = live->len ? g_array_index(live, struct run_view, 0).flow : 0;

    g_autofree char *error = NULL;
    struct history_query query = { .id = id, .limit = 1 };
    g_autoptr(GPtrArray) past =
        live->len ? NULL : history_list(call->daemon->database, &query, &error);
    if (past && past->len)
        flow = ((struct event *)past->pdata[0])->flow;
    return flow ? flow : id;
}

/* Of the steps before it, a user is told only of their own. A parent has the lower id. */
static void add_step(const struct call *call, GTree *steps, json_t *row, const char *const *after,
                     uint64_t parent_run)
{
    g_autoptr(json_t) names = json_array();
    FOR_EACH_STRING (name, after)
        if (own_tasks_have(call->own, *name))
            json_array_append_new(names, wire_from_bytes(*name, -1));
    if (json_array_size(names))
        json_object_set(row, "after", names);
    g_autoptr(json_t) parent = json_pack("{sI}", "run", (json_int_t)parent_run);
    if (!call->own || g_tree_lookup(steps, parent))
        wire_set_nonzero(row, "parent_run", parent_run);
    g_tree_replace(steps, row, row);
}

static int by_run(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
    return COMPARE(wire_number(a, "run"), wire_number(b, "run"));
}

static gboolean append_row(void *row, G_GNUC_UNUSED void *value, void *array)
{
    return json_array_append(array, row);
}

void answer_show_run(struct call *call)
{
    uint64_t id = flow_of(call, wire_number(call->request, "run"));

    /* In this order, a run that ends meanwhile is in one or the other. */
    g_autoptr(GArray) live = engine_flow_runs(call->daemon->engine, id);
    g_autofree char *error = NULL;
    g_autoptr(GPtrArray) past = history_flow(call->daemon->database, id, &error);
    if (!past) {
        call_fail(call, WIRE_REFUSED, "%s", error);
        return;
    }
    if (!live->len && !past->len) {
        request_fail_unknown_run(call, id);
        return;
    }

    g_autoptr(GTree) steps = g_tree_new_full(by_run, NULL, (GDestroyNotify)json_decref, NULL);
    bool has_failed = false, is_running = false;
    for (unsigned i = 0; i < past->len; i++) {
        const struct event *event = past->pdata[i];
        if (!own_tasks_cover_event(call->own, event))
            continue;
        add_step(call, steps, own_event_row(call->own, event), event->after, event->parent_run);
        has_failed |= event_fails_flow(event);
    }
    for (unsigned i = 0; i < live->len; i++) {
        const struct run_view *run = &g_array_index(live, struct run_view, i);
        if (!own_tasks_cover(call->own, run->task, run->id, 0))
            continue;
        add_step(call, steps, own_run_row(call->own, run), (const char *const *)run->after,
                 run->parent_run);
        is_running = true;
    }

    json_t *rows = json_array();
    g_tree_foreach(steps, append_row, rows);
    json_int_t first = call->own ? wire_number(json_array_get(rows, 0), "run") : (json_int_t)id;
    const char *state = is_running ? "running" : has_failed ? "failed" : "ok";
    call_succeed(call, json_pack("{sI ss so}", "flow", first, "state", state, "steps", rows));
}
