/* A flow as it stands: its unfinished runs from the engine, and the rest from history. */
#include "control/request.h"
#include "control/rows.h"
#include "report/format.h"
#include "store/history.h"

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

static void add_step(GTree *steps, json_t *row, const char *const *after, uint64_t parent_run)
{
    if (after)
        json_object_set_new(row, "after", wire_from_strv(after));
    wire_set_nonzero(row, "parent_run", parent_run);
    g_tree_replace(steps, row, row);
}

static int by_run(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
    int64_t x = wire_number(a, "run"), y = wire_number(b, "run");
    return (x > y) - (x < y);
}

static void free_row(void *row)
{
    json_decref(row);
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

    g_autoptr(GTree) steps = g_tree_new_full(by_run, NULL, free_row, NULL);
    bool failed = false;
    for (unsigned i = 0; i < past->len; i++) {
        const struct event *event = past->pdata[i];
        json_t *row = event_json(event);
        wire_set_text(row, "note", event->kind == EVENT_FINISHED ? NULL : event->text);
        add_step(steps, row, event->after, event->parent_run);
        failed |= event_fails_flow(event);
    }
    for (unsigned i = 0; i < live->len; i++) {
        const struct run_view *run = &g_array_index(live, struct run_view, i);
        add_step(steps, run_row(run), (const char *const *)run->after, run->parent_run);
    }
    json_t *rows = json_array();
    g_tree_foreach(steps, append_row, rows);
    call_succeed(call, json_pack("{sI ss so}", "flow", (json_int_t)id, "state",
                                 live->len ? "running"
                                 : failed  ? "failed"
                                           : "ok",
                                 "steps", rows));
}
