/* The requests that look at the daemon as a whole, or at all that is the client's own. */
#include "cgroup/pool_cgroups.h"
#include "control/request.h"
#include "control/rows.h"
#include "fleet/link.h"
#include "report/metrics.h"

#include <string.h>
#include <unistd.h>

enum { METRICS_PIECE_BYTES = 1024 * 1024, DEFAULT_HISTORY_LIMIT = 1000 };

static void add_counts(struct run_counts *sum, const struct run_counts *counts)
{
    sum->due += counts->due;
    sum->started += counts->started;
    for (size_t i = 0; i < FINISHED_RESULT_COUNT; i++)
        sum->finished[i] += counts->finished[i];
    sum->retried += counts->retried;
    sum->rejected += counts->rejected;
    sum->dropped += counts->dropped;
    sum->skipped += counts->skipped;
    sum->missed += counts->missed;
    sum->unfinished += counts->unfinished;
}

static struct status_view own_status(const struct call *call, const struct status_view *all)
{
    g_autoptr(GArray) alerts = own_alerts(call->own, call->daemon->engine, SIZE_MAX);
    struct status_view own = { .started = all->started,
                               .loaded = all->started, /* a later load may be another's edit */
                               .stopping = all->stopping,
                               .restart_pending = all->restart_pending,
                               .task_count = call->own->views->len,
                               .alerts = alerts->len };
    for (unsigned i = 0; i < own.task_count; i++) {
        const struct task_view *task = &g_array_index(call->own->views, struct task_view, i);
        own.paused_tasks += task->health.paused != PAUSE_NONE;
        own.overdue_tasks += task->health.overdue;
        own.failing_tasks += task->health.failures_in_a_row > 0;
        own.running += task->running;
        add_counts(&own.counts, &task->counts);
    }
    return own;
}

static void add_host_status(const struct control_options *daemon, json_t *row)
{
    g_autofree char *state_dir = g_path_get_dirname(database_path(daemon->database));
    g_autofree char *weaker = describe_weaker_limits(pool_cgroups_lacking(daemon->cgroups));
    g_autofree char *trouble = database_trouble(daemon->database);
    if (!trouble)
        trouble = fleet_link_trouble(daemon->fleet);
    json_object_set_new(row, "state_dir", wire_from_bytes(state_dir, -1));
    wire_set_text(row, "trouble", trouble);
    wire_set_text(row, "weaker_limits", weaker);
}

void answer_status(struct call *call)
{
    static const char *const access_names[] = {
        [ACCESS_OWN] = "own", [ACCESS_READ] = "read", [ACCESS_FULL] = "full"
    };
    struct status_view status;
    engine_status(call->daemon->engine, &status);
    if (call->own)
        status = own_status(call, &status);

    json_t *row = status_row(&status);
    wire_set_text(row, "version", TPOOLD_VERSION);
    wire_set_number(row, "pid", getpid());
    json_object_set_new(row, "config", wire_from_bytes(call->daemon->config_path, -1));
    wire_set_text(row, "access", access_names[call->access]);
    if (!call->own)
        add_host_status(call->daemon, row);
    call_succeed(call, row);
}

static GArray *measured_pools(const struct call *call)
{
    return pool_cgroups_measure(call->daemon->cgroups, engine_pools(call->daemon->engine));
}

static void write_pool(struct call *call, void *views, size_t index)
{
    call_row(call, pool_row(&g_array_index((GArray *)views, struct pool_view, index)));
}

void answer_pools(struct call *call)
{
    if (call->own) /* a pool's counts are those of everybody's runs */
        call_succeed(call, NULL);
    else
        call_list_array(call, measured_pools(call), write_pool, NULL);
}

static void write_alert(struct call *call, void *views, size_t index)
{
    call_row(call, alert_row(&g_array_index((GArray *)views, struct alert_record, index),
                             call->access != ACCESS_READ));
}

void answer_alerts(struct call *call)
{
    size_t limit = request_number_or(call, "limit", LIST_MAX_ROWS);
    call_list_array(call, own_alerts(call->own, call->daemon->engine, limit), write_alert, NULL);
}

static void write_run(struct call *call, void *views, size_t index)
{
    call_row(call, own_run_row(call->own, &g_array_index((GArray *)views, struct run_view, index)));
}

void answer_runs(struct call *call)
{
    size_t limit = request_number_or(call, "limit", LIST_MAX_ROWS);
    GArray *views = own_runs(call->own, call->daemon->engine, limit + 1);
    json_t *fields = json_pack("{sb}", "more", views->len > limit);
    call_list_array(call, g_array_set_size(views, MIN(views->len, limit)), write_run, fields);
}

static void write_metrics(struct call *call, void *text, size_t index)
{
    const char *piece = (const char *)text + index * METRICS_PIECE_BYTES;
    g_string_append_len(call->out, piece, (gssize)strnlen(piece, METRICS_PIECE_BYTES));
}

static char *host_metrics(const struct call *call, const GArray *alerts)
{
    struct status_view status;
    engine_status(call->daemon->engine, &status);
    g_autoptr(GArray) pools = measured_pools(call);
    g_autoptr(GArray) tasks = engine_tasks(call->daemon->engine, NULL);
    return metrics_text(&status, pools, tasks, alerts);
}

/* The lines go as they are: quoting them as JSON would take three quarters of the time. */
void answer_metrics(struct call *call)
{
    g_autoptr(GArray) alerts = own_alerts(call->own, call->daemon->engine, SIZE_MAX);
    char *text =
        call->own ? metrics_text(NULL, NULL, call->own->views, alerts) : host_metrics(call, alerts);
    call_list(call, &(struct listing){ text, g_free, strlen(text) / METRICS_PIECE_BYTES + 1, 1,
                                       write_metrics, NULL });
}

static void write_event(struct call *call, void *events, size_t index)
{
    call_row(call, own_event_row(call->own, g_ptr_array_index((GPtrArray *)events, index)));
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

struct history_query history_query_of(const struct call *call)
{
    return (struct history_query){
        .task = wire_text(call->request, "task"),
        .id = wire_number(call->request, "run"),
        .failed = wire_flag(call->request, "failed"),
        .since = wire_number(call->request, "since_usec"),
        .limit = request_number_or(call, "limit", DEFAULT_HISTORY_LIMIT) + 1
    };
}

void answer_history(struct call *call)
{
    struct history_query query = history_query_of(call);
    size_t limit = query.limit - 1;
    g_autofree char *error = NULL;
    g_autoptr(GPtrArray) events = own_history(call->own, call->daemon->database, query, &error);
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
