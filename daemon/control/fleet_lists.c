/* Lists that have the fleet's rows beside this host's own. If the database is slow, the client gets
 * this host's alone, with `fleet_trouble` in the last line. */
#include "control/fleet_call.h"
#include "control/fleet_requests.h"
#include "control/request.h"
#include "control/rows.h"
#include "fleet/encoding.h"
#include "report/format.h"
#include "store/history.h"

enum { MOST_FLEET_ROWS = 5000 };

#define TIMEOUT (300 * USEC_MS)
#define TIMEOUT_PER_ROW 200

/* Rows in their order: some this host's own, which are written only as the client reads. */
struct entry {
    json_t *row;
    const void *own;
};

struct merged {
    GArray *entries;
    json_t *(*row_of)(const struct call *call, const void *own);
    void *owned;
    GDestroyNotify free_owned;
};

static void clear_entry(void *entry)
{
    json_decref(((struct entry *)entry)->row);
}

static struct merged *merged_new(json_t *(*row_of)(const struct call *, const void *), void *owned,
                                 GDestroyNotify free_owned)
{
    struct merged merged = { g_array_new(FALSE, FALSE, sizeof(struct entry)), row_of, owned,
                             free_owned };
    g_array_set_clear_func(merged.entries, clear_entry);
    return g_memdup2(&merged, sizeof merged);
}

static void merged_free(void *items)
{
    struct merged *merged = items;
    g_array_unref(merged->entries);
    merged->free_owned(merged->owned);
    g_free(merged);
}

static void add_entry(struct merged *merged, struct entry entry)
{
    g_array_append_val(merged->entries, entry);
}

static void write_entry(struct call *call, void *items, size_t index)
{
    const struct merged *merged = items;
    const struct entry *entry = &g_array_index(merged->entries, struct entry, index);
    call_row(call, entry->row ? json_incref(entry->row) : merged->row_of(call, entry->own));
}

static void list_merged(struct call *call, struct merged *merged, size_t limit, bool has_more)
{
    json_t *fields = json_pack("{sb}", "more", has_more || merged->entries->len > limit);
    wire_set_text(fields, "fleet_trouble", ((struct fleet_call *)call->state)->error);
    call_list(call, &(struct listing){ merged, merged_free, MIN(merged->entries->len, limit),
                                       PAGE_ROWS, write_entry, fields });
}

static json_t *fleet_rows(const struct call *call, const char *key)
{
    return json_object_get(((struct fleet_call *)call->state)->answer, key);
}

static void ask_for_rows(struct call *call, const char *function, json_t *arguments, size_t limit,
                         call_step *then)
{
    limit = MIN(limit + 1, MOST_FLEET_ROWS);
    wire_set_number(arguments, "limit", limit);
    fleet_call_begin(call, sizeof(struct fleet_call));
    fleet_call_ask(
        call, (struct asking){ function, arguments, .timeout = TIMEOUT + limit * TIMEOUT_PER_ROW },
        then);
}

/* Runs */

static json_t *local_run_row(G_GNUC_UNUSED const struct call *call, const void *view)
{
    return run_row(view);
}

static json_t *fleet_run_row(json_t *run)
{
    json_t *row = json_pack("{ss}", "task", TASK_SUBMITTED), *value;
    const char *key;
    json_object_foreach(run, key, value)
    {
        if (!json_is_null(value))
            json_object_set(row, key, value);
    }
    g_auto(GStrv) argv = argv_from_base64(wire_text(run, "command"), wire_number(run, "batch"));
    g_autofree char *command = text_from_argv((const char *const *)argv);
    wire_set_text(row, "command", command);
    return row;
}

static void add_runs(struct merged *merged, const json_t *runs, bool has_answer, bool running)
{
    GArray *views = merged->owned;
    for (unsigned i = 0; i < views->len; i++) {
        const struct run_view *view = &g_array_index(views, struct run_view, i);
        if ((view->started != 0) == running && !(has_answer && is_fleet_id(view->id)))
            add_entry(merged, (struct entry){ .own = view });
    }
    for (size_t i = 0; i < json_array_size(runs); i++)
        if ((wire_text(json_array_get(runs, i), "host") != NULL) == running)
            add_entry(merged, (struct entry){ .row = fleet_run_row(json_array_get(runs, i)) });
}

static void list_runs(struct call *call)
{
    size_t limit = request_number_or(call, "limit", LIST_MAX_ROWS);
    const json_t *runs = fleet_rows(call, "runs");
    struct merged *merged = merged_new(local_run_row, engine_runs(call->daemon->engine, limit + 1),
                                       (GDestroyNotify)g_array_unref);
    add_runs(merged, runs, runs != NULL, true);
    add_runs(merged, runs, runs != NULL, false);
    list_merged(call, merged, limit, json_array_size(runs) >= MOST_FLEET_ROWS);
}

static void on_runs(struct call *call)
{
    call_offload(call, list_runs);
}

void fleet_runs(struct call *call)
{
    ask_for_rows(call, "unfinished", json_object(), request_number_or(call, "limit", LIST_MAX_ROWS),
                 on_runs);
}

/* Pools */

static void list_pools(struct call *call)
{
    const json_t *counts = fleet_rows(call, "pools");
    struct config *config = engine_config(call->daemon->engine);
    GArray *views = engine_pools(call->daemon->engine);
    struct merged *merged = merged_new(NULL, views, (GDestroyNotify)g_array_unref);
    for (unsigned i = 0; i < views->len; i++) {
        const struct pool_view *view = &g_array_index(views, struct pool_view, i);
        const struct pool_conf *conf = config_find_pool(config, view->name);
        const json_t *count = json_object_get(counts, view->name);
        json_t *row = pool_row(view);
        if (conf && conf->scope == SCOPE_FLEET && counts) {
            wire_set_number(row, "fleet_active", wire_number(count, "fleet_active"));
            wire_set_number(row, "fleet_queued", wire_number(count, "fleet_queued"));
            wire_set_nonzero(row, "fleet_max", conf->fleet_max);
        }
        add_entry(merged, (struct entry){ .row = row });
    }
    config_unref(config);
    list_merged(call, merged, views->len, false);
}

static void on_pools(struct call *call)
{
    call_offload(call, list_pools);
}

void fleet_pools(struct call *call)
{
    struct config *config = engine_config(call->daemon->engine);
    bool has_fleet_pool = false;
    for (size_t i = 0; i < config->pool_count; i++)
        has_fleet_pool |= config->pools[i].scope == SCOPE_FLEET;
    config_unref(config);
    if (has_fleet_pool)
        ask_for_rows(call, "pools", json_object(), 0, on_pools);
    else
        call_offload(call, answer_pools);
}

/* History */

static json_t *local_event_row(const struct call *call, const void *event)
{
    return own_event_row(call->own, event);
}

static json_t *history_arguments(const struct call *call)
{
    return json_pack("{sO* sb sI}", "run", json_object_get(call->request, "run"), "failed",
                     wire_flag(call->request, "failed"), "since",
                     (json_int_t)wire_number(call->request, "since_usec"));
}

static void list_history(struct call *call)
{
    struct history_query query = history_query_of(call);
    g_autofree char *error = NULL;
    GPtrArray *events = history_list(call->daemon->database, &query, &error);
    if (!events) {
        call_fail(call, WIRE_REFUSED, "%s", error);
        return;
    }
    const json_t *ends = fleet_rows(call, "ends");
    struct merged *merged = merged_new(local_event_row, events, (GDestroyNotify)g_ptr_array_unref);
    for (size_t own = 0, other = 0; own < events->len || other < json_array_size(ends);) {
        const struct event *event = own < events->len ? events->pdata[own] : NULL;
        const json_t *end = json_array_get(ends, other);
        if (!event || (end && wire_number(end, "ended") > event->time)) {
            add_entry(merged, (struct entry){ .row = fleet_end_row(call, end, false) });
            other++;
            continue;
        }
        if (!ends || !is_fleet_id(event->run))
            add_entry(merged, (struct entry){ .own = event });
        own++;
    }
    list_merged(call, merged, query.limit - 1,
                events->len == query.limit || json_array_size(ends) == MOST_FLEET_ROWS);
}

static void on_history(struct call *call)
{
    call_offload(call, list_history);
}

/* One run's or batch's is all in the database, and is fetched a page at a time. */
struct paging {
    struct fleet_call fleet;
    size_t left;    /* counting one more than is to be sent */
    int64_t before; /* a serial number, or 0 */
};

static void ask_for_page(struct call *call);

static void on_page(struct call *call)
{
    struct paging *paging = call->state;
    if (!fleet_call_answer(call))
        return;
    const json_t *ends = fleet_rows(call, "ends");
    for (size_t i = 0; i < json_array_size(ends) && --paging->left; i++) {
        call_row(call, fleet_end_row(call, json_array_get(ends, i), false));
        paging->before = wire_number(json_array_get(ends, i), "serial");
    }
    if (paging->left && json_array_size(ends) == PAGE_ROWS)
        call_then(call, ask_for_page);
    else
        call_succeed(call, json_pack("{sb}", "more", !paging->left));
}

static void ask_for_page(struct call *call)
{
    json_t *arguments = history_arguments(call);
    wire_set_number(arguments, "limit", PAGE_ROWS);
    wire_set_nonzero(arguments, "before", ((struct paging *)call->state)->before);
    fleet_call_ask(call, (struct asking){ "history", .arguments = arguments }, on_page);
}

void fleet_history(struct call *call)
{
    struct history_query query = history_query_of(call);
    if (!query.id) {
        ask_for_rows(call, "history", history_arguments(call), query.limit - 1, on_history);
        return;
    }
    ((struct paging *)fleet_call_begin(call, sizeof(struct paging)))->left = query.limit;
    ask_for_page(call);
}
