/* The requests that look at tasks: tasks, next and show. */
#include "base/text.h"
#include "cgroup/pool_cgroups.h"
#include "control/request.h"
#include "control/rows.h"

#include <string.h>

enum { DEFAULT_NEXT_COUNT = 5, ENTRIES_READ = 1000, ATTEMPTS_COUNTED = 100, TREND_LENGTH = 30 };

struct choice {
    int64_t (*rank)(const struct task_view *task);
    const char *match;
    const struct own_tasks *own;
};

static int64_t as_configured(G_GNUC_UNUSED const struct task_view *task)
{
    return 0;
}

static int64_t soonest_due(const struct task_view *task)
{
    return task->next_due ? task->next_due : TASK_UNRANKED - 1;
}

static int64_t running_then_waiting(const struct task_view *task)
{
    return task->running || task->waiting ? !task->running : TASK_UNRANKED;
}

static int64_t latest_to_fail(const struct task_view *task)
{
    return task->health.failures_in_a_row ? -task->health.last_finished : TASK_UNRANKED;
}

static int64_t rank_if_matching(const void *context, const struct task_view *task)
{
    const struct choice *choice = context;
    bool matches = !choice->match || strstr(task->conf->name, choice->match);
    bool is_shown = own_tasks_have(choice->own, task->conf->name);
    return matches && is_shown ? choice->rank(task) : TASK_UNRANKED;
}

/* NULL if the order is not known. */
static GArray *tasks_in_order(const struct call *call)
{
    static const struct {
        const char *name;
        int64_t (*rank)(const struct task_view *task);
    } orders[] = {
        { NULL, as_configured },
        { "next", soonest_due },
        { "busy", running_then_waiting },
        { "failing", latest_to_fail },
    };
    const char *order = wire_text(call->request, "order");
    const char *match = wire_text(call->request, "match");
    int64_t limit = wire_number(call->request, "limit");
    if (!order && !match && !limit)
        return call->own ? g_array_ref(call->own->views) : engine_tasks(call->daemon->engine, NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(orders); i++)
        if (g_strcmp0(order, orders[i].name) == 0)
            return engine_first_tasks(call->daemon->engine, limit ? limit : LIST_MAX_ROWS,
                                      rank_if_matching,
                                      &(struct choice){ orders[i].rank, match, call->own });
    return NULL;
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
    task_row_append(call->out, &g_array_index((GArray *)views, struct task_view, index),
                    task_detail(call));
}

void answer_tasks(struct call *call)
{
    GArray *views = NULL;
    if (task_detail(call) < 0)
        call_fail(call, WIRE_BAD_REQUEST, "\"detail\" must be name, brief or full");
    else if ((views = tasks_in_order(call)))
        call_list_array(call, views, write_task, NULL);
    else
        call_fail(call, WIRE_BAD_REQUEST, "\"order\" must be next, busy or failing");
}

static void write_item(struct call *call, void *array, size_t index)
{
    call_row(call, json_incref(json_array_get(array, index)));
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
    g_autoptr(Zone) zone = name ? zone_open(name, &error) : zone_ref(own_zone);
    if (zone && (!from || zone_parse_time(own_zone, from, &after, &error))) {
        json_t *times = task_next_times(task, zone, after,
                                        request_number_or(call, "count", DEFAULT_NEXT_COUNT));
        call_list(call, &(struct listing){ times, (GDestroyNotify)json_decref,
                                           json_array_size(times), PAGE_ROWS, write_item, NULL });
    } else {
        call_fail(call, WIRE_BAD_REQUEST, "%s", error);
    }
}

static int compare_durations(const void *a, const void *b)
{
    return (*(const usec_t *)a > *(const usec_t *)b) - (*(const usec_t *)a < *(const usec_t *)b);
}

/* A cancel says nothing about the task. */
static bool counts(const struct event *event)
{
    return event->kind == EVENT_FINISHED && event->result != RESULT_CANCELLED;
}

/* NULL if history cannot be read. */
static json_t *recent_attempts(const struct call *call, const char *task)
{
    g_autofree char *error = NULL;
    struct history_query query = { .task = task, .limit = ENTRIES_READ };
    g_autoptr(GPtrArray) events = own_history(call->own, call->daemon->database, query, &error);
    if (!events)
        return NULL;

    g_autoptr(GArray) durations = g_array_new(FALSE, FALSE, sizeof(usec_t));
    json_t *trend = json_array();
    uint64_t attempts = 0, ok = 0;
    for (size_t i = 0, entries = 0; i < events->len && entries < ATTEMPTS_COUNTED; i++) {
        const struct event *event = events->pdata[i];
        if (!counts(event))
            continue;
        attempts += event_count(event);
        if (event->result == RESULT_OK) {
            ok += event_count(event);
            g_array_append_val(durations, event->duration);
        }
        if (entries++ < TREND_LENGTH)
            json_array_insert_new(trend, 0,
                                  json_pack("{ss sI}", "result", run_result_names[event->result],
                                            "duration_usec", (json_int_t)event->duration));
    }

    json_t *recent = json_pack("{sI sI so}", "attempts", (json_int_t)attempts, "ok", (json_int_t)ok,
                               "trend", trend);
    g_array_sort(durations, compare_durations);
    if (durations->len)
        wire_set_number(recent, "usual_usec", g_array_index(durations, usec_t, durations->len / 2));
    return recent;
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

    json_t *row = task_row(task);
    wire_set_text(row, "why_idle", why);
    g_autofree char *weaker = describe_weaker_limits(controllers_lacked_by(call, task->conf));
    wire_set_text(row, "weaker_limits", weaker);
    json_object_set_new(row, "next",
                        task_next_times(task, task->conf->schedule.zone, g_get_real_time(), count));
    json_object_set_new(row, "recent", recent_attempts(call, task->conf->name));
    json_object_set_new(row, "config", own_config_row(call->own, task->conf));
    call_succeed(call, row);
}
