#include "ctl/top/board.h"

#include "base/text.h"
#include "ctl/client.h"

#include <inttypes.h>
#include <string.h>

enum { ROWS_FETCHED = 200, FAILURES_FETCHED = 50, GAUGE_WIDTH = 8 };
#define RECENT (10 * USEC_MIN)

static json_t *tasks_request(const char *order, int limit, const char *match)
{
    json_t *request = json_pack("{ss ss si}", "command", "tasks", "order", order, "limit", limit);
    wire_set_text(request, "match", *match ? match : NULL);
    return request;
}

json_t *board_requests(bool read_only, const char *match)
{
    json_t *requests =
        json_pack("{so so so}", "status", client_request("status"), "pools",
                  client_request("pools"), "tasks", tasks_request("next", ROWS_FETCHED, match));
    json_object_set_new(requests, "alerts",
                        json_pack("{ss si}", "command", "alerts", "limit", ROWS_FETCHED));
    if (read_only) {
        json_object_set_new(requests, "busy_tasks", tasks_request("busy", ROWS_FETCHED, match));
        json_object_set_new(requests, "failing_tasks",
                            tasks_request("failing", FAILURES_FETCHED, match));
    } else {
        json_object_set_new(requests, "runs",
                            json_pack("{ss si}", "command", "runs", "limit", ROWS_FETCHED));
        json_object_set_new(requests, "failures",
                            json_pack("{ss sb si}", "command", "history", "failed", true, "limit",
                                      FAILURES_FETCHED));
    }
    return requests;
}

const json_t *board_failure(const json_t *answers)
{
    const char *name;
    json_t *answer;
    json_object_foreach((json_t *)answers, name, answer)
    {
        /* A history that cannot be read must not hide the rest. */
        bool is_tolerable = g_str_equal(name, "failures") && client_error_is(answer, WIRE_REFUSED);
        if (!wire_flag(answer, "ok") && !is_tolerable)
            return answer;
    }
    return NULL;
}

/* Consumes text, which may be NULL. */
static void take(struct item *item, enum tone tone, char *text)
{
    item->cells[item->cell_count++] = (struct cell){ text ? text : g_strdup("-"), tone };
}

static void add_field(struct item *item, const json_t *row, const char *key)
{
    take(item, TONE_PLAIN, g_strdup(wire_text(row, key)));
}

static void add_word(struct item *item, const char *word)
{
    take(item, tone_of(word), g_strdup(word));
}

static void add_run_id(struct item *item)
{
    take(item, TONE_PLAIN, item->run ? g_strdup_printf("%" PRId64, item->run) : NULL);
}

/* Anything above 0 shows, and only the limit fills it. */
static GString *gauge(int64_t value, int64_t limit)
{
    int64_t filled = value >= limit ? GAUGE_WIDTH : value * GAUGE_WIDTH / limit;
    filled = value ? MAX(filled, 1) : 0;
    GString *text = g_string_new(NULL);
    for (int i = 0; i < GAUGE_WIDTH; i++)
        g_string_append(text, i < filled ? "■" : "·");
    g_string_append_printf(text, " %" PRId64, value);
    return text;
}

static void add_threads(struct item *item, const json_t *pool)
{
    int64_t active = wire_number(pool, "active"), max = wire_number(pool, "max");
    GString *text = gauge(active, max);
    g_string_append_printf(text, "/%" PRId64, max);
    enum tone busy = active >= max ? TONE_WARNING : TONE_GOOD;
    take(item, active ? busy : TONE_FAINT, g_string_free(text, FALSE));
}

static void add_queue(struct item *item, const json_t *pool)
{
    char *shared = style_fleet_load(pool);
    if (shared) {
        take(item, wire_number(pool, "fleet_queued") ? TONE_WARNING : TONE_FAINT, shared);
        return;
    }
    int64_t queued = wire_number(pool, "queued"), size = wire_number(pool, "queue_size");
    int64_t blocked = wire_number(pool, "blocked");
    bool is_unbounded = g_strcmp0(wire_text(pool, "queue"), "unbounded") == 0;
    GString *text = gauge(queued, is_unbounded ? INT64_MAX : size);
    if (!is_unbounded)
        g_string_append_printf(text, "/%" PRId64, size);
    if (blocked)
        g_string_append_printf(text, " +%" PRId64, blocked);
    enum tone busy = !is_unbounded && queued >= size ? TONE_BAD : TONE_WARNING;
    take(item, queued || blocked ? busy : TONE_FAINT, g_string_free(text, FALSE));
}

static void fill_pool(struct item *item, const json_t *pool)
{
    item->pool = wire_text(pool, "name");
    item->is_paused = wire_flag(pool, "paused");
    item->key = g_strconcat("pool ", item->pool, NULL);
    add_field(item, pool, "name");
    add_word(item, wire_text(pool, "state"));
    add_threads(item, pool);
    add_queue(item, pool);

    usec_t last = wire_number(pool, "last_rejection_usec");
    g_autofree char *when = style_relative(last);
    take(item, last > g_get_real_time() - RECENT ? TONE_BAD : TONE_PLAIN,
         last ? g_strdup_printf("%" PRId64 ", %s", wire_number(pool, "rejected"), when) : NULL);
}

static void fill_run(struct item *item, const json_t *run)
{
    item->task = wire_text(run, "task");
    item->run = wire_number(run, "run");
    item->key = g_strdup_printf("run %" PRId64, item->run);
    take(item, TONE_PLAIN, style_run_name(run));
    add_word(item, wire_text(run, "state"));
    take(item, TONE_PLAIN, style_run_time(run));
    add_field(item, run, "pool");
    add_run_id(item);
}

static void name_task(struct item *item, const json_t *task, const char *panel)
{
    item->task = wire_text(task, "name");
    item->is_paused = wire_flag(task, "paused");
    item->key = g_strconcat(panel, " ", item->task, NULL);
    add_field(item, task, "name");
}

static void fill_task(struct item *item, const json_t *task)
{
    name_task(item, task, "task");
    add_word(item, item->is_paused ? "paused" : wire_text(task, "state"));
    take(item, item->is_paused ? TONE_FAINT : TONE_PLAIN,
         style_relative(wire_number(task, "next_usec")));
    add_word(item, wire_text(task, "last_result"));
    add_field(item, task, "schedule");
}

static void fill_failure(struct item *item, const json_t *event)
{
    item->task = wire_text(event, "task");
    item->run = wire_number(event, "run");
    usec_t time = wire_number(event, "time_usec");
    item->key = g_strdup_printf("failure %" PRId64 " %" PRId64, item->run, time);
    take(item, TONE_PLAIN, style_run_name(event));
    add_word(item, style_result(event));
    take(item, TONE_PLAIN, style_relative(time));
    take(item, TONE_PLAIN, style_detail(event));
}

static void fill_busy_task(struct item *item, const json_t *task)
{
    name_task(item, task, "busy");
    add_word(item, wire_text(task, "state"));
    take(item, TONE_PLAIN, style_counts(task, STRING_LIST("running", "waiting")));
    add_field(item, task, "pool");
}

static void fill_failing_task(struct item *item, const json_t *task)
{
    name_task(item, task, "failing");
    add_word(item, wire_text(task, "last_result"));
    take(item, TONE_PLAIN, style_relative(wire_number(task, "last_finished_usec")));
    take(item, TONE_PLAIN,
         g_strdup_printf("%" PRId64 " in a row", wire_number(task, "failures_in_a_row")));
}

static void fill_alert(struct item *item, const json_t *alert)
{
    item->task = wire_text(alert, "task");
    item->run = wire_number(alert, "run");
    item->key = g_strconcat("alert ", item->task, NULL);
    add_field(item, alert, "task");
    take(item, TONE_BAD, g_strdup(wire_text(alert, "reason")));
    take(item, TONE_PLAIN, style_relative(wire_number(alert, "since_usec")));
    add_field(item, alert, "text");
}

static const struct source {
    const char *answer;
    enum panel_kind panel;
    void (*fill)(struct item *item, const json_t *row);
    const char *const *titles;
    const char *if_empty;
} sources[] = {
    { "pools", PANEL_POOLS, fill_pool,
      STRING_LIST("POOLS", "STATE", "THREADS", "QUEUE", "REJECTED"), "No pools." },
    { "runs", PANEL_RUNS, fill_run, STRING_LIST("RUNS", "STATE", "SINCE", "POOL", "RUN"),
      "Nothing is running or waiting." },
    { "busy_tasks", PANEL_RUNS, fill_busy_task, STRING_LIST("BUSY TASKS", "STATE", "RUNS", "POOL"),
      "No task is running or waiting." },
    { "tasks", PANEL_TASKS, fill_task, STRING_LIST("NEXT DUE", "STATE", "WHEN", "LAST", "SCHEDULE"),
      "No tasks. Add some with 'tpoolctl edit'." },
    { "failures", PANEL_FAILURES, fill_failure, STRING_LIST("FAILURES", "RESULT", "WHEN", "DETAIL"),
      "Nothing has failed." },
    { "failing_tasks", PANEL_FAILURES, fill_failing_task,
      STRING_LIST("FAILING TASKS", "RESULT", "WHEN", "DETAIL"), "No task is failing." },
    { "alerts", PANEL_ALERTS, fill_alert, STRING_LIST("ALERTS", "REASON", "SINCE", "LATEST"), "" },
};

static void clear_item(void *arg)
{
    struct item *item = arg;
    g_free(item->key);
    for (size_t i = 0; i < item->cell_count; i++)
        g_free(item->cells[i].text);
}

/* On a line of its own, below its pool's. */
static void add_budget(struct panel *panel, const json_t *pool)
{
    char *budget = style_budget(pool);
    if (!budget)
        return;
    struct item item = { .pool = wire_text(pool, "name"), .is_paused = wire_flag(pool, "paused") };
    item.key = g_strconcat("budget ", item.pool, NULL);
    take(&item, TONE_FAINT, g_strdup("  budget"));
    take(&item, TONE_PLAIN, budget);
    g_array_append_val(panel->items, item);
}

static void fill_panel(struct panel *panel, const struct source *source, const json_t *answer,
                       const char *match)
{
    const json_t *rows = json_object_get(answer, "rows");
    const char *if_empty = *match ? "Nothing matches." : source->if_empty;
    panel->titles = source->titles;
    panel->if_empty = wire_flag(answer, "ok") ? if_empty : wire_text(answer, "message");
    panel->items = g_array_new(FALSE, FALSE, sizeof(struct item));
    g_array_set_clear_func(panel->items, clear_item);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        struct item item = { 0 };
        source->fill(&item, json_array_get(rows, i));
        if (item.pool || strstr(item.cells[0].text, match))
            g_array_append_val(panel->items, item);
        else
            clear_item(&item);
        if (source->panel == PANEL_POOLS)
            add_budget(panel, json_array_get(rows, i));
    }
}

static void count_unlisted(struct panel *panel, int64_t total)
{
    panel->unlisted = panel->items->len == ROWS_FETCHED ? MAX(total - ROWS_FETCHED, 0) : 0;
}

struct board *board_new(json_t *answers, const char *match)
{
    struct board *board = g_new0(struct board, 1);
    board->answers = json_incref(answers);
    const json_t *status = board->status = json_object_get(answers, "status");
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        const json_t *answer = json_object_get(answers, sources[i].answer);
        if (answer)
            fill_panel(&board->panels[sources[i].panel], &sources[i], answer, match);
    }
    if (!*match && g_strcmp0(wire_text(status, "access"), "own") == 0) {
        board->panels[PANEL_POOLS].if_empty = "Pools are not shown to you.";
        board->panels[PANEL_TASKS].if_empty = "You have no tasks.";
    }
    if (!*match) {
        count_unlisted(&board->panels[PANEL_TASKS], wire_number(status, "tasks"));
        count_unlisted(&board->panels[PANEL_ALERTS], wire_number(status, "alerts"));
    }
    if (!*match && json_object_get(answers, "runs"))
        count_unlisted(&board->panels[PANEL_RUNS],
                       wire_number(status, "running") + wire_number(status, "waiting"));
    return board;
}

void board_free(struct board *board)
{
    if (!board)
        return;
    for (size_t i = 0; i < PANEL_COUNT; i++)
        g_array_unref(board->panels[i].items);
    json_decref(board->answers);
    g_free(board);
}
