/* The requests that only look. */
#include "base/text.h"
#include "control/request.h"

#include "cgroup/pool_cgroups.h"
#include "config/describe.h"
#include "config/limit_lint.h"
#include "control/recent_attempts.h"
#include "control/rows.h"
#include "control/task_order.h"
#include "fleet/link.h"
#include "report/format.h"
#include "report/metrics.h"
#include "store/history.h"

#include <string.h>
#include <unistd.h>

enum {
    PAGE_ROWS = 256,
    METRICS_PIECE_BYTES = 1024 * 1024,
    DEFAULT_NEXT_COUNT = 5,
    DEFAULT_HISTORY_LIMIT = 1000,
};

typedef void row_writer(struct call *call, void *items, size_t index);

static void list_views(struct call *call, GArray *views, row_writer *row, json_t *fields)
{
    call_list(call, &(struct listing){ views, (GDestroyNotify)g_array_unref, views->len, PAGE_ROWS,
                                       row, fields });
}

static int64_t number_or(const struct call *call, const char *key, int64_t fallback)
{
    int64_t number = wire_number(call->request, key);
    return number ? number : fallback;
}

json_t *daemon_row(const struct call *call, const struct status_view *status)
{
    json_t *row = status_row(status);
    wire_set_text(row, "version", TPOOLD_VERSION);
    wire_set_number(row, "pid", getpid());
    json_object_set_new(row, "config", wire_from_bytes(call->daemon->config_path, -1));
    return row;
}

static void note_weaker_limits(json_t *row, unsigned controllers)
{
    g_autofree char *text = describe_weaker_limits(controllers);
    wire_set_text(row, "weaker_limits", text);
}

static unsigned controllers_lacked_by(const struct call *call, const struct task_conf *task)
{
    struct config *config = engine_config(call->daemon->engine);
    const struct pool_conf *pool = config_find_pool(config, task->pool);
    unsigned needed =
        controllers_for(&task->limits.tree) | (pool ? controllers_for(&pool->limits) : 0);
    config_unref(config);
    return task->sandbox ? 0 : needed & pool_cgroups_lacking(call->daemon->cgroups);
}

static GArray *measured_pools(const struct call *call)
{
    return pool_cgroups_measure(call->daemon->cgroups, engine_pools(call->daemon->engine));
}

void answer_status(struct call *call)
{
    struct status_view status;
    engine_status(call->daemon->engine, &status);
    g_autofree char *trouble = database_trouble(call->daemon->database);
    if (!trouble)
        trouble = fleet_link_trouble(call->daemon->fleet);

    json_t *row = daemon_row(call, &status);
    g_autofree char *state_dir = g_path_get_dirname(database_path(call->daemon->database));
    json_object_set_new(row, "state_dir", wire_from_bytes(state_dir, -1));
    wire_set_text(row, "trouble", trouble);
    note_weaker_limits(row, pool_cgroups_lacking(call->daemon->cgroups));
    call_succeed(call, row);
}

static void write_pool(struct call *call, void *views, size_t index)
{
    call_row(call, pool_row(&g_array_index((GArray *)views, struct pool_view, index)));
}

void answer_pools(struct call *call)
{
    list_views(call, measured_pools(call), write_pool, NULL);
}

/* -1 if the request's word is not known. */
static int task_detail(const struct call *call)
{
    static const char *const names[] = { "name", "brief", "full", NULL };
    const char *name = wire_text(call->request, "detail");
    unsigned detail = name ? word_index(names, name) : DETAIL_FULL;
    return names[detail] ? (int)detail : -1;
}

static void write_task(struct call *call, void *views, size_t index)
{
    call_row(call,
             task_row(&g_array_index((GArray *)views, struct task_view, index), task_detail(call)));
}

void answer_tasks(struct call *call)
{
    GArray *views = NULL;
    if (task_detail(call) < 0)
        call_fail(call, WIRE_BAD_REQUEST, "\"detail\" must be name, brief or full");
    else if ((views = tasks_in_order(call)))
        list_views(call, views, write_task, NULL);
    else
        call_fail(call, WIRE_BAD_REQUEST, "\"order\" must be next, busy or failing");
}

static void write_run(struct call *call, void *views, size_t index)
{
    call_row(call, run_row(&g_array_index((GArray *)views, struct run_view, index)));
}

static bool is_own_task(const void *own, const char *name)
{
    return own_tasks_have(own, name);
}

static GArray *own_runs(const struct call *call, size_t limit)
{
    GArray *views = engine_runs_of(call->daemon->engine, limit, is_own_task, call->own);
    for (unsigned i = 0; i < views->len; i++) {
        struct run_view *run = &g_array_index(views, struct run_view, i);
        g_clear_pointer(&run->thread, g_free);
        run->flow = run->blocked_by = 0;
        if (!call_shown_origin(call, run->origin))
            g_clear_pointer(&run->origin, g_free);
    }
    return views;
}

void answer_runs(struct call *call)
{
    size_t limit = number_or(call, "limit", LIST_MAX_ROWS);
    GArray *views =
        call->own ? own_runs(call, limit + 1) : engine_runs(call->daemon->engine, limit + 1);
    bool more = views->len > limit;
    if (more)
        g_array_set_size(views, limit);
    list_views(call, views, write_run, json_pack("{sb}", "more", more));
}

static void write_metrics(struct call *call, void *text, size_t index)
{
    const char *piece = (const char *)text + index * METRICS_PIECE_BYTES;
    g_string_append_len(call->out, piece, (gssize)strnlen(piece, METRICS_PIECE_BYTES));
}

/* The lines go as they are: quoting them as JSON would take three quarters of the time. */
void list_metrics(struct call *call, char *text)
{
    call_list(call, &(struct listing){ text, g_free, strlen(text) / METRICS_PIECE_BYTES + 1, 1,
                                       write_metrics, NULL });
}

void answer_metrics(struct call *call)
{
    struct status_view status;
    engine_status(call->daemon->engine, &status);
    g_autoptr(GArray) pools = measured_pools(call);
    g_autoptr(GArray) tasks = engine_tasks(call->daemon->engine, NULL);
    g_autoptr(GArray) alerts = engine_alerts(call->daemon->engine, SIZE_MAX);

    list_metrics(call, metrics_text(&status, pools, tasks, alerts));
}

static json_t *next_times(const struct task_view *task, const struct zone *zone, usec_t after,
                          size_t count)
{
    json_t *times = json_array();
    while (count-- > 0 && (after = task_due_after(task, after)) <= WIRE_TIME_MAX) {
        g_autofree char *text = zone_format_time(zone, after);
        json_array_append_new(times,
                              json_pack("{ss? sI}", "time", text, "time_usec", (json_int_t)after));
    }
    return times;
}

static void write_item(struct call *call, void *array, size_t index)
{
    call_row(call, json_incref(json_array_get(array, index)));
}

static void free_json(void *value)
{
    json_decref(value);
}

void answer_next(struct call *call)
{
    g_autoptr(GArray) views = request_task(call);
    if (!views)
        return;
    const struct task_view *task = &g_array_index(views, struct task_view, 0);
    struct zone *own_zone = task->conf->schedule.zone;
    const char *from = wire_text(call->request, "from");
    const char *name = wire_text(call->request, "zone");

    g_autofree char *error = NULL;
    usec_t after = g_get_real_time();
    struct zone *zone = name ? zone_open(name, &error) : zone_ref(own_zone);
    if (zone && (!from || zone_parse_time(own_zone, from, &after, &error))) {
        json_t *times = next_times(task, zone, after, number_or(call, "count", DEFAULT_NEXT_COUNT));
        call_list(call, &(struct listing){ times, free_json, json_array_size(times), PAGE_ROWS,
                                           write_item, NULL });
    } else {
        call_fail(call, WIRE_BAD_REQUEST, "%s", error);
    }
    zone_unref(zone);
}

void answer_show(struct call *call)
{
    if (wire_number(call->request, "run")) {
        answer_show_run(call);
        return;
    }
    g_autoptr(GArray) views = request_task(call);
    if (!views)
        return;
    const struct task_view *task = &g_array_index(views, struct task_view, 0);
    g_autofree char *why = task_why_idle(task);
    size_t count = task->conf->enabled && !task->health.paused ? DEFAULT_NEXT_COUNT : 0;

    json_t *row = task_row(task, DETAIL_FULL);
    wire_set_text(row, "why_idle", why);
    note_weaker_limits(row, controllers_lacked_by(call, task->conf));
    json_object_set_new(row, "next",
                        next_times(task, task->conf->schedule.zone, g_get_real_time(), count));
    json_object_set_new(row, "recent", recent_attempts(call->daemon->database, task->conf->name));
    json_object_set_new(row, "config",
                        call->own ? own_task_describe(task->conf) : task_conf_describe(task->conf));
    call_succeed(call, row);
}

json_t *history_row(const struct call *call, const struct event *event)
{
    json_t *row = call_event_json(call, event);
    if (event->kind != EVENT_FINISHED)
        wire_set_text(row, "note", event->text);
    return row;
}

static void write_event(struct call *call, void *events, size_t index)
{
    call_row(call, history_row(call, g_ptr_array_index((GPtrArray *)events, index)));
}

/* Tells a mistyped name from an empty history. Passes the call if it returns false. */
static bool subject_exists(struct call *call, const struct history_query *query)
{
    if (query->task) {
        g_autoptr(GArray) views = request_task(call);
        return views != NULL;
    }
    if (!query->id || engine_unfinished(call->daemon->engine, query->id))
        return true;
    request_fail_unknown_run(call, query->id);
    return false;
}

static bool has_history(struct call *call, const struct history_query *query)
{
    g_autofree char *error = NULL;
    struct history_query any = { .task = query->task, .id = query->id, .limit = 1 };
    g_autoptr(GPtrArray) events = history_list(call->daemon->database, &any, &error);
    return events && events->len > 0;
}

static GPtrArray *own_history(const struct call *call, struct history_query query, char **error)
{
    g_autofree const char **names =
        (const char **)g_hash_table_get_keys_as_array(call->own->names, NULL);
    return history_list_of_tasks(call->daemon->database, query, names, error);
}

struct history_query history_query_of(const struct call *call)
{
    return (struct history_query){ .task = wire_text(call->request, "task"),
                                   .id = wire_number(call->request, "run"),
                                   .failed = wire_flag(call->request, "failed"),
                                   .since = wire_number(call->request, "since_usec"),
                                   .limit = number_or(call, "limit", DEFAULT_HISTORY_LIMIT) + 1 };
}

void answer_history(struct call *call)
{
    struct history_query query = history_query_of(call);
    size_t limit = query.limit - 1;
    g_autofree char *error = NULL;
    g_autoptr(GPtrArray) events = call->own && !query.task && !query.id
                                      ? own_history(call, query, &error)
                                      : history_list(call->daemon->database, &query, &error);
    if (!events) {
        call_fail(call, WIRE_REFUSED, "%s", error);
        return;
    }
    size_t count = events->len;
    if (count > 0 || has_history(call, &query) || subject_exists(call, &query))
        call_list(call,
                  &(struct listing){ g_steal_pointer(&events), (GDestroyNotify)g_ptr_array_unref,
                                     MIN(count, limit), PAGE_ROWS, write_event,
                                     json_pack("{sb}", "more", count > limit) });
}
