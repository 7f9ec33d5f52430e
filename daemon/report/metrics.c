#include "report/metrics.h"
#include "base/file.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

/* COUNT is a uint64_t, SMALL an unsigned. A MOMENT of 0 means "never", and has no sample. */
enum unit { COUNT, SIZE, SMALL, FLAG, PERCENT, SECONDS, MOMENT };

/* A row with no help text adds a series to the family above it. */
struct series {
    const char *name, *type, *help;
    enum unit unit;
    size_t offset;
    const char *label; /* beside the one that names the pool or task */
};

/* A task's view, with the values that are worked out from it. */
struct task_row {
    struct task_view view;
    uint64_t finished;
    bool paused;
};

#define STATUS(field) .offset = offsetof(struct status_view, field)
#define POOL(field) .offset = offsetof(struct pool_view, field)
#define ROW(field) .offset = offsetof(struct task_row, field)
#define TASK(field) ROW(view.field)

/* clang-format off */
static const struct series status_series[] = {
    { "start_time_seconds", "gauge", "When the daemon started.", MOMENT, STATUS(started) },
    { "config_load_time_seconds", "gauge", "When the config was last loaded.",
      MOMENT, STATUS(loaded) },
    { "tasks", "gauge", "Tasks in the config.", SIZE, STATUS(task_count) },
    { "alerts", "gauge", "Things that are wrong now.", SIZE, STATUS(alerts) },
    { "running_runs", "gauge", "Runs that are running.", COUNT, STATUS(running) },
    { "unfinished_runs", "gauge", "Runs that are running or waiting.",
      COUNT, STATUS(counts.unfinished) },
};

static const struct series pool_series[] = {
    { "pool_threads", "gauge", "Threads in the pool.", COUNT, POOL(size) },
    { "pool_active_threads", "gauge", "Threads that have a run.", COUNT, POOL(active) },
    { "pool_largest_threads", "gauge", "The most threads that the pool has had.",
      COUNT, POOL(largest_size) },
    { "pool_core_threads", "gauge", "The pool's core size.", SMALL, POOL(core) },
    { "pool_max_threads", "gauge", "The pool's maximum size.", SMALL, POOL(max) },
    { "pool_queued_runs", "gauge", "Runs in the queue.", COUNT, POOL(queued) },
    { "pool_queue_capacity", "gauge", "Room in the queue; 0 if it is direct or unbounded.",
      SMALL, POOL(queue_size) },
    { "pool_blocked_runs", "gauge", "Runs that wait for room outside the queue.",
      COUNT, POOL(blocked) },
    { "pool_paused", "gauge", "Whether the pool is paused.", FLAG, POOL(paused) },
    { "pool_completed_total", "counter", "Runs that the pool's threads have completed.",
      COUNT, POOL(completed) },
    { "pool_rejected_total", "counter", "Rejections, under any policy.", COUNT, POOL(rejected) },
};

/* Only of pools whose budget a cgroup keeps. */
static const struct series budget_series[] = {
    { "pool_memory_bytes", "gauge", "Memory that the pool's runs use, with their page cache.",
      COUNT, POOL(use.memory) },
    { "pool_memory_limit_bytes", "gauge", "The pool's limits.memory; 0 for none.",
      COUNT, POOL(budget.memory) },
    { "pool_cpu_seconds_total", "counter", "Processor time that the pool's runs have used.",
      SECONDS, POOL(use.cpu_time) },
    { "pool_cpu_limit_cores", "gauge", "The pool's limits.cpu; 0 for none.",
      PERCENT, POOL(budget.cpu) },
    { "pool_processes", "gauge", "Processes and threads of the pool's runs.",
      COUNT, POOL(use.processes) },
    { "pool_processes_limit", "gauge", "The pool's limits.processes; 0 for none.",
      SMALL, POOL(budget.processes) },
};

static const struct series alert_series = {
    "alert_since_time_seconds", "gauge", "When something that is wrong now went wrong.",
    MOMENT, .offset = offsetof(struct alert_record, since),
};

#define RESULT(result, name) \
    COUNT, TASK(counts.finished[result]), .label = "result=\"" name "\""

static const struct series task_series[] = {
    { "task_due_total", "counter", "Due times and requests to run.", COUNT, TASK(counts.due) },
    { "task_finished_total", "counter", "Attempts that ended, by result.",
      RESULT(RESULT_OK, "ok") },
    { "task_finished_total", NULL, NULL, RESULT(RESULT_FAILED, "failed") },
    { "task_finished_total", NULL, NULL, RESULT(RESULT_TIMEOUT, "timeout") },
    { "task_finished_total", NULL, NULL, RESULT(RESULT_CANCELLED, "cancelled") },
    { "task_finished_total", NULL, NULL, RESULT(RESULT_INTERRUPTED, "interrupted") },
    { "task_finished_total", NULL, NULL, RESULT(RESULT_LOST, "lost") },
    { "task_retried_total", "counter", "Attempts that were followed by a retry.",
      COUNT, TASK(counts.retried) },
    { "task_rejected_total", "counter", "Rejections, under any policy.",
      COUNT, TASK(counts.rejected) },
    { "task_dropped_total", "counter", "Rejected runs that never ran.",
      COUNT, TASK(counts.dropped) },
    { "task_skipped_total", "counter", "Due times that were skipped.",
      COUNT, TASK(counts.skipped) },
    { "task_missed_total", "counter", "Due times that were missed.", COUNT, TASK(counts.missed) },
    { "task_running_runs", "gauge", "Runs that are running.", SMALL, TASK(running) },
    { "task_waiting_runs", "gauge", "Unfinished runs that are not running.", SMALL, TASK(waiting) },
    { "task_lateness_seconds", "summary", "Time from due to start.",
      SECONDS, TASK(counts.late_sum) },
    { "task_lateness_seconds_count", NULL, NULL, COUNT, TASK(counts.started) },
    { "task_duration_seconds", "summary", "Time from start to end.",
      SECONDS, TASK(counts.duration_sum) },
    { "task_duration_seconds_count", NULL, NULL, COUNT, ROW(finished) },
    { "task_last_lateness_seconds", "gauge", "How late the last run started.",
      SECONDS, TASK(last_late) },
    { "task_last_duration_seconds", "gauge", "How long the last run took.",
      SECONDS, TASK(health.last_duration) },
    { "task_last_success_time_seconds", "gauge", "When a run last succeeded.",
      MOMENT, TASK(health.last_success) },
    { "task_next_due_time_seconds", "gauge", "When the task is next due.", MOMENT, TASK(next_due) },
    { "task_consecutive_failures", "gauge", "Runs that have failed since the last success.",
      SMALL, TASK(health.failures_in_a_row) },
    { "task_paused", "gauge", "Whether the task is paused, on request or by failures.",
      FLAG, ROW(paused) },
    { "task_overdue", "gauge", "Whether expect_success has run out.", FLAG, TASK(health.overdue) },
};
/* clang-format on */

/* What samples are taken from: rows of one type, and the label that names each. */
struct subjects {
    const void *rows;
    size_t row_size, count;
    char **labels;
};

static int64_t value_of(const struct series *series, const void *row)
{
    const void *field = (const char *)row + series->offset;
    switch (series->unit) {
    case SIZE:
        return *(const size_t *)field;
    case PERCENT:
        return *(const unsigned *)field * INT64_C(10000); /* in millionths */
    case SMALL:
        return *(const unsigned *)field;
    case FLAG:
        return *(const bool *)field;
    default:
        return *(const int64_t *)field;
    }
}

/* Not printf: that would follow the locale's decimal point, and take most of the time. */
static void append_number(GString *out, int64_t value, int decimals)
{
    char digits[24], *start = digits + sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    for (int place = 0; rest || place <= decimals; place++, rest /= 10) {
        if (place && place == decimals)
            *--start = '.';
        *--start = '0' + rest % 10;
    }
    if (value < 0)
        *--start = '-';
    g_string_append_len(out, start, digits + sizeof digits - start);
}

static void add_series(GString *out, const struct series *series, const struct subjects *subjects)
{
    if (series->help)
        g_string_append_printf(out, "# HELP tpoold_%s %s\n# TYPE tpoold_%s %s\n", series->name,
                               series->help, series->name, series->type);
    g_autofree char *before =
        g_strconcat("tpoold_", series->name, g_strcmp0(series->type, "summary") ? "" : "_sum",
                    subjects->labels ? "{" : " ", NULL);
    g_autofree char *after = series->label ? g_strconcat(",", series->label, "} ", NULL) : NULL;

    for (size_t i = 0; i < subjects->count; i++) {
        int64_t value = value_of(series, (const char *)subjects->rows + i * subjects->row_size);
        if (series->unit == MOMENT && (value == 0 || value == USEC_NEVER))
            continue;
        g_string_append(out, before);
        if (subjects->labels)
            g_string_append(g_string_append(out, subjects->labels[i]), after ? after : "} ");
        append_number(out, value, value && series->unit >= PERCENT ? 6 : 0);
        g_string_append_c(out, '\n');
    }
}

const usec_t lateness_bounds[LATENESS_BOUND_COUNT] = {
    100, 250, 500, USEC_MS, 2500, 10 * USEC_MS, 100 * USEC_MS, USEC_SEC, 10 * USEC_SEC, USEC_MIN,
};

static void add_sample(GString *out, const char *before, int64_t value, int decimals)
{
    append_number(g_string_append(out, before), value, decimals);
    g_string_append_c(out, '\n');
}

static void add_lateness(GString *out, const struct status_view *status)
{
    g_string_append(out, "# HELP tpoold_lateness_seconds Time from due to start, of all runs.\n"
                         "# TYPE tpoold_lateness_seconds histogram\n");
    for (int i = 0; i < LATENESS_BOUND_COUNT; i++) {
        char bound[G_ASCII_DTOSTR_BUF_SIZE];
        g_ascii_formatd(bound, sizeof bound, "%g", (double)lateness_bounds[i] / USEC_SEC);
        g_string_append_printf(out, "tpoold_lateness_seconds_bucket{le=\"%s", bound);
        add_sample(out, "\"} ", status->started_within[i], 0);
    }
    add_sample(out, "tpoold_lateness_seconds_bucket{le=\"+Inf\"} ", status->counts.started, 0);
    add_sample(out, "tpoold_lateness_seconds_sum ", status->counts.late_sum, 6);
    add_sample(out, "tpoold_lateness_seconds_count ", status->counts.started, 0);
}

static char *label_new(const char *name, const char *value)
{
    g_autofree char *valid = g_utf8_make_valid(value, -1);
    GString *label = g_string_append(g_string_new(name), "=\"");
    for (const char *c = valid; *c; c++) {
        if (strchr("\\\"\n", *c))
            g_string_append_c(label, '\\');
        g_string_append_c(label, *c == '\n' ? 'n' : *c);
    }
    return g_string_free(g_string_append_c(label, '"'), FALSE);
}

static void add_pool_series(GString *out, const GArray *pools, const struct series *series,
                            size_t count)
{
    g_auto(GStrv) labels = g_new0(char *, pools->len + 1);
    for (guint i = 0; i < pools->len; i++)
        labels[i] = label_new("pool", g_array_index(pools, struct pool_view, i).name);
    struct subjects subjects = { pools->data, sizeof(struct pool_view), pools->len, labels };
    for (size_t i = 0; i < count; i++)
        add_series(out, &series[i], &subjects);
}

static void add_pools(GString *out, const GArray *pools)
{
    add_pool_series(out, pools, pool_series, G_N_ELEMENTS(pool_series));
    g_autoptr(GArray) measured = g_array_new(FALSE, FALSE, sizeof(struct pool_view));
    for (guint i = 0; i < pools->len; i++)
        if (g_array_index(pools, struct pool_view, i).is_measured)
            g_array_append_val(measured, g_array_index(pools, struct pool_view, i));
    if (measured->len)
        add_pool_series(out, measured, budget_series, G_N_ELEMENTS(budget_series));
}

static void add_tasks(GString *out, const GArray *tasks)
{
    g_auto(GStrv) labels = g_new0(char *, tasks->len + 1);
    g_autofree struct task_row *rows = g_new0(struct task_row, tasks->len);
    for (guint i = 0; i < tasks->len; i++) {
        const struct task_view *view = &g_array_index(tasks, struct task_view, i);
        labels[i] = label_new("task", view->conf->name);
        rows[i].view = *view;
        rows[i].paused = view->health.paused != PAUSE_NONE;
        for (int result = 0; result < FINISHED_RESULT_COUNT; result++)
            rows[i].finished += view->counts.finished[result];
    }
    struct subjects subjects = { rows, sizeof *rows, tasks->len, labels };
    for (size_t i = 0; i < G_N_ELEMENTS(task_series); i++)
        add_series(out, &task_series[i], &subjects);
}

static void add_alerts(GString *out, const GArray *alerts)
{
    g_autoptr(GPtrArray) labels = g_ptr_array_new_full(alerts->len, g_free);
    for (guint i = 0; i < alerts->len; i++) {
        const struct alert_record *alert = &g_array_index(alerts, struct alert_record, i);
        g_autofree char *task = label_new("task", alert->name);
        g_ptr_array_add(
            labels, g_strconcat(task, ",reason=\"", alert_reason_names[alert->reason], "\"", NULL));
    }
    add_series(out, &alert_series,
               &(struct subjects){ alerts->data, sizeof(struct alert_record), alerts->len,
                                   (char **)labels->pdata });
}

char *metrics_text(const struct status_view *status, const GArray *pools, const GArray *tasks,
                   const GArray *alerts)
{
    GString *out = g_string_new(NULL);
    if (status) {
        for (size_t i = 0; i < G_N_ELEMENTS(status_series); i++)
            add_series(out, &status_series[i], &(struct subjects){ .rows = status, .count = 1 });
        add_lateness(out, status);
        add_pools(out, pools);
    }
    add_tasks(out, tasks);
    if (alerts && alerts->len)
        add_alerts(out, alerts);
    return g_string_free(out, FALSE);
}

bool metrics_write_file(const char *path, const char *text, char **error)
{
    struct stat like = { .st_mode = 0644, .st_uid = -1, .st_gid = -1 };
    if (file_replace(path, text, strlen(text), &like, false))
        return true;
    *error = g_strdup_printf("cannot write the metrics to %s: %s", path, g_strerror(errno));
    return false;
}
