/* The report in the terminal. */
#include "ctl/simulate/report.h"

#include "base/text.h"
#include "ctl/simulate/chart.h"
#include "ctl/simulate/remedy.h"
#include "ctl/table.h"
#include "report/format.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { PLAIN_WIDTH = 80, NAMES_SHOWN = 8, POOLS_ADVISED = 5, INDENT = 4 };

struct page {
    const struct forecast *forecast;
    size_t width, names;
    bool in_full;
};

/* Breaks the line at spaces, and indents what follows the first break by hang. */
G_GNUC_PRINTF(5, 6)
static void print_wrapped(const struct page *page, enum tone tone, size_t indent, size_t hang,
                          const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = text_printable(raw, -1);
    g_auto(GStrv) words = g_strsplit(text, " ", -1);

    for (char **word = words; *word; indent = hang) {
        g_autoptr(GString) line = g_string_new(*word++);
        for (; *word && indent + style_width(line->str) + style_width(*word) < page->width; word++)
            g_string_append_printf(line, " %s", *word);
        printf("%*s", (int)indent, "");
        print_toned(tone, line->str);
        putchar('\n');
    }
}

static void add_count(struct table *table, enum tone tone, uint64_t count)
{
    table_addf(table, count ? tone : TONE_PLAIN, "%" PRIu64, count);
}

static void add_pool(struct table *table, const struct pool_forecast *pool)
{
    const struct totals *totals = &pool->totals;
    table_add(table, TONE_PLAIN, pool->conf->name);
    add_count(table, TONE_PLAIN, totals->started);
    table_addf(table, TONE_PLAIN, "%" PRIu64 "/%u", pool->peak_active, pool->last_max);
    if (pool->conf->queue == QUEUE_UNBOUNDED)
        add_count(table, TONE_PLAIN, pool->peak_queued);
    else
        table_addf(table, TONE_PLAIN, "%" PRIu64 "/%u", pool->peak_queued, pool->conf->queue_size);
    table_take(table, TONE_PLAIN,
               totals->longest_wait ? duration_format_rough(totals->longest_wait) : NULL);
    add_count(table, totals->dropped ? TONE_BAD : TONE_WARNING, totals->rejected);
    add_count(table, TONE_WARNING, totals->skipped);
}

static void print_pools(const struct forecast *forecast)
{
    static const struct column columns[] = {
        { "POOL", .may_cut = true },           { "STARTS", .is_number = true },
        { "PEAK THREADS", .is_number = true }, { "PEAK QUEUE", .is_number = true },
        { "LONGEST WAIT", .is_number = true }, { "REJECTED", .is_number = true },
        { "SKIPS", .is_number = true },        { 0 },
    };
    struct table *table = table_new(columns);
    for (size_t i = 0; i < forecast->scenario->config->pool_count; i++)
        if (forecast_uses_pool(&forecast->pools[i]))
            add_pool(table, &forecast->pools[i]);
    table_finish(table, NULL);
}

static void append_rest(GString *text, uint64_t total, uint64_t shown)
{
    if (total > shown)
        g_string_append_printf(text, " and %" PRIu64 " more", total - shown);
}

static char *describe_holders(const struct incident *incident, size_t limit)
{
    GString *text = g_string_new(NULL);
    size_t shown = MIN(incident->holder_count, MIN(limit, HOLDERS_KEPT));
    for (size_t i = 0; i < shown; i++) {
        const struct holder *holder = &incident->holders[i];
        usec_t age = incident->event->time - holder->since;
        g_autofree char *time = duration_format_rough(age);
        g_string_append_printf(text, "%s%s (run %" PRIu64 "%s%s)", i ? ", " : "", holder->task,
                               holder->run, age ? ", for " : "", age ? time : "");
    }
    append_rest(text, incident->holder_count, shown);
    return g_string_free(text, FALSE);
}

/* The log's message, less the pool's figures: the table and the holders say more. */
static void print_incident(const struct page *page, const struct incident *incident)
{
    const struct event *event = incident->event;
    g_autofree char *time = style_local(event->time);
    g_autofree char *message = event_message(event);
    if (event->kind == EVENT_REJECTED)
        *g_strrstr(message, " [") = '\0';
    print_wrapped(page, TONE_PLAIN, 2, INDENT, "%s  %s", time, message);

    g_autofree char *holders = describe_holders(incident, page->names);
    if (*holders)
        print_wrapped(page, TONE_FAINT, INDENT, INDENT + 2, "pool held by %s", holders);
}

static void print_incidents(const struct page *page)
{
    static const char *const titles[] = {
        [INCIDENT_DROP] = "Dropped",
        [INCIDENT_REJECTION] = "Rejected, but kept",
        [INCIDENT_FAILURE] = "Timed out or failed",
        [INCIDENT_SKIP] = "Skipped",
        [INCIDENT_WARNING] = "Overdue or paused",
    };
    for (size_t kind = 0; kind < INCIDENT_KIND_COUNT; kind++) {
        const struct incident_list *list = &page->forecast->incidents[kind];
        if (!list->total)
            continue;
        putchar('\n');
        print_wrapped(page, kind == INCIDENT_DROP ? TONE_BAD : TONE_WARNING, 0, 0, "%s: %" PRIu64,
                      titles[kind], list->total);
        for (unsigned i = 0; i < list->first->len; i++)
            print_incident(page, list->first->pdata[i]);
        if (list->total > list->first->len)
            printf("  ... and %" PRIu64 " more; --all lists them\n",
                   list->total - list->first->len);
    }
}

static void print_remedy(struct scenario *scenario, size_t pool, enum setting setting)
{
    fflush(stdout);
    struct remedy remedy = remedy_find(scenario, pool, setting);
    if (!remedy.value) {
        printf("  (a larger %s would not help)\n",
               setting == SETTING_THREADS ? "max" : "queue_size");
        return;
    }
    g_autofree char *keys = remedy_keys(&scenario->config->pools[pool], setting, remedy.value);
    g_autofree char *wait = duration_format_rough(remedy.longest_wait);
    printf("  %-22s # %s; %s%s\n", keys, remedy.is_smallest ? "the smallest" : "one less rejects",
           remedy.longest_wait ? "longest wait " : "no run waits", remedy.longest_wait ? wait : "");
}

static void print_remedies(const struct page *page, struct scenario *scenario)
{
    size_t rejecting = 0;
    for (size_t i = 0; i < scenario->config->pool_count; i++) {
        const struct pool_forecast *pool = &page->forecast->pools[i];
        if (!pool->totals.rejected || (++rejecting > POOLS_ADVISED && !page->in_full))
            continue;

        /* More threads would undo what a single pool is for. */
        bool is_single = pool->conf->type == POOL_SINGLE;
        putchar('\n');
        print_wrapped(page, TONE_PLAIN, 0, 0,
                      "Pool %s would reject nothing in this time with%s:", pool->conf->name,
                      is_single ? "" : " either of");
        if (!is_single)
            print_remedy(scenario, i, SETTING_THREADS);
        print_remedy(scenario, i, SETTING_QUEUE);
    }
    if (rejecting > POOLS_ADVISED && !page->in_full)
        printf("\n--all sizes the other %zu too.\n", rejecting - POOLS_ADVISED);
}

typedef bool task_test(const struct task_forecast *task);

/* NULL if no task passes. */
static char *list_tasks(const struct forecast *forecast, task_test *passes, bool with_durations,
                        size_t limit)
{
    GString *text = g_string_new(NULL);
    size_t count = 0;
    for (size_t i = 0; i < config_written_tasks(forecast->scenario->config); i++) {
        const struct behaviour *behaviour = forecast->tasks[i].behaviour;
        if (!passes(&forecast->tasks[i]) || count++ >= limit)
            continue;
        g_autofree char *duration = duration_format_rough(behaviour->duration);
        g_string_append_printf(text, "%s%s", text->len ? ", " : "", behaviour->conf->name);
        if (with_durations)
            g_string_append_printf(text, " %s", duration);
    }
    append_rest(text, count, limit);
    return g_string_free(text, count == 0);
}

char *summary_guesses(const struct forecast *forecast, size_t limit)
{
    return list_tasks(forecast, forecast_guesses, true, limit);
}

static bool uses_history(const struct task_forecast *task)
{
    return task->totals.started && task->behaviour->source == SOURCE_HISTORY;
}

static bool is_never_called(const struct task_forecast *task)
{
    return !task->marks && task->behaviour->conf->enabled && !task->behaviour->conf->schedule.kind;
}

static bool is_never_due(const struct task_forecast *task)
{
    return !task->marks && task->behaviour->conf->enabled && task->behaviour->conf->schedule.kind;
}

static bool is_shared(const struct task_forecast *task)
{
    return task->marks && task->behaviour->conf->scope == SCOPE_FLEET;
}

static void print_assumptions(const struct page *page)
{
    static const struct {
        task_test *passes;
        bool with_durations;
        enum tone tone;
        const char *title, *hint;
    } lists[] = {
        { uses_history, true, TONE_PLAIN, "Durations from history", "" },
        { forecast_guesses, true, TONE_WARNING, "Guessed durations",
          " Give the real ones with --duration TASK=TIME." },
        { is_shared, false, TONE_PLAIN, "Fleet tasks, taken to run all on this host", "" },
        { is_never_due, false, TONE_PLAIN, "Not due in this time", "" },
        { is_never_called, false, TONE_PLAIN, "Not run, as no schedule or chain calls for them",
          " Try --run or --fail." },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        g_autofree char *names =
            list_tasks(page->forecast, lists[i].passes, lists[i].with_durations, page->names);
        if (names)
            print_wrapped(page, lists[i].tone, 0, 2, "%s: %s.%s", lists[i].title, names,
                          lists[i].hint);
    }
    uint64_t left = page->forecast->left_waiting;
    if (left)
        printf("%" PRIu64 " run%s would still be waiting at the end.\n", left, plural(left));
}

void summary_print(const struct forecast *forecast, struct scenario *scenario, bool in_full)
{
    size_t screen = style_screen_width();
    struct page page = { forecast, screen ? screen : PLAIN_WIDTH, in_full ? SIZE_MAX : NAMES_SHOWN,
                         in_full };
    g_autofree char *period = chart_period(scenario);
    g_autofree char *verdict = forecast_verdict(forecast);
    uint64_t started = forecast->totals.started;

    printf("Simulated %s: %" PRIu64 " start%s.\n\n", period, started, plural(started));
    if (started) {
        timeline_print(forecast, page.width);
        putchar('\n');
        print_pools(forecast);
        print_incidents(&page);
        print_remedies(&page, scenario);
        putchar('\n');
    }
    print_assumptions(&page);
    print_wrapped(&page, forecast->totals.dropped ? TONE_BAD : TONE_GOOD, 0, 0, "%s", verdict);
}
