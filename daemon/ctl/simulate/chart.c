#include "ctl/simulate/chart.h"

#include "base/numbers.h"
#include "schedule/duration.h"

#include <stdlib.h>
#include <time.h>

const struct look looks[] = {
    { MARK_BRIEF, "short run", "▪", "#8fc7a2", TONE_GOOD },
    { MARK_RUNNING, "running", "█", "#2f9e5f", TONE_GOOD },
    { MARK_WAITING, "waiting", "░", "#f0b849", TONE_WARNING },
    { MARK_SKIPPED, "skipped", "s", "#8a63d2", TONE_WARNING },
    { MARK_REJECTED, "rejected, but kept", "r", "#e07020", TONE_WARNING },
    { MARK_FAILED, "timed out or failed", "!", "#24292f", TONE_BAD },
    { MARK_DROPPED, "dropped", "X", "#d1242f", TONE_BAD },
    { 0 },
};

const struct look *look_of(unsigned marks)
{
    const struct look *found = NULL;
    for (const struct look *look = looks; look->mark; look++)
        if (marks & look->mark)
            found = look;
    return found;
}

/* Of pools or of tasks, which both begin with their totals. */
static int by_need(const void *a, const void *b)
{
    return totals_compare(*(struct totals *const *)a, *(struct totals *const *)b);
}

static int tasks_by_busy_time(const void *a, const void *b)
{
    return COMPARE((*(struct totals *const *)b)->busy, (*(struct totals *const *)a)->busy);
}

static int by_address(const void *a, const void *b)
{
    return COMPARE(*(char *const *)a, *(char *const *)b);
}

static void keep_first(GPtrArray *items, size_t limit)
{
    g_ptr_array_set_size(items, MIN(items->len, limit));
    g_ptr_array_sort(items, by_address);
}

/* A quarter of the lanes go to the busiest tasks: they cause the trouble, and have none. */
static void choose_tasks(GPtrArray *tasks, size_t limit)
{
    size_t troubled = limit - limit / 4;
    g_ptr_array_sort(tasks, by_need);
    if (tasks->len > limit)
        qsort(tasks->pdata + troubled, tasks->len - troubled, sizeof(void *), tasks_by_busy_time);
    keep_first(tasks, limit);
}

static void add_group(struct chart *chart, const struct pool_forecast *pool, const GPtrArray *tasks)
{
    struct chart_group group = { pool, g_ptr_array_new() };
    for (unsigned i = 0; i < tasks->len; i++) {
        struct task_forecast *task = tasks->pdata[i];
        if (task->pool != pool)
            continue;
        g_ptr_array_add(group.tasks, task);
        for (size_t slot = 0; slot < SLOT_COUNT; slot++)
            chart->marks |= task->marks[slot];
    }
    for (size_t slot = 0; slot < SLOT_COUNT; slot++)
        chart->marks |= pool->slots[slot].marks & (MARK_REJECTED | MARK_DROPPED);
    g_array_append_val(chart->groups, group);
}

void chart_init(struct chart *chart, const struct forecast *forecast, size_t pool_limit,
                size_t task_limit)
{
    const struct config *config = forecast->scenario->config;
    g_autoptr(GPtrArray) pools = g_ptr_array_new();
    for (size_t i = 0; i < config->pool_count; i++)
        if (forecast_uses_pool(&forecast->pools[i]))
            g_ptr_array_add(pools, &forecast->pools[i]);
    unsigned pool_count = pools->len, task_count = 0;
    g_ptr_array_sort(pools, by_need);
    keep_first(pools, pool_limit);

    g_autoptr(GPtrArray) tasks = g_ptr_array_new();
    for (size_t i = 0; i < config_written_tasks(config); i++) {
        struct task_forecast *task = &forecast->tasks[i];
        task_count += task->marks != NULL;
        if (task->marks && g_ptr_array_find(pools, task->pool, NULL))
            g_ptr_array_add(tasks, task);
    }
    choose_tasks(tasks, task_limit);

    *chart = (struct chart){ .groups = g_array_new(FALSE, FALSE, sizeof(struct chart_group)) };
    for (unsigned i = 0; i < pools->len; i++)
        add_group(chart, pools->pdata[i], tasks);
    if (pools->len < pool_count)
        chart->left_out = g_strdup_printf("The most troubled and busiest: %u of %u tasks, in %u of "
                                          "%u pools.",
                                          tasks->len, task_count, pools->len, pool_count);
    else if (tasks->len < task_count)
        chart->left_out = g_strdup_printf("The most troubled and busiest: %u of %u tasks.",
                                          tasks->len, task_count);
}

void chart_clear(struct chart *chart)
{
    for (unsigned i = 0; i < chart->groups->len; i++)
        g_ptr_array_unref(g_array_index(chart->groups, struct chart_group, i).tasks);
    g_array_unref(chart->groups);
    g_free(chart->left_out);
}

static usec_t tick_step(usec_t span, unsigned limit)
{
    static const int seconds[] = { 1,   2,   5,    10,   15,   30,    60,    120,   300,
                                   600, 900, 1800, 3600, 7200, 10800, 14400, 21600, 43200 };
    for (size_t i = 0; i < G_N_ELEMENTS(seconds); i++)
        if (seconds[i] * USEC_SEC * limit >= span)
            return seconds[i] * USEC_SEC;
    return ((span - 1) / limit / USEC_DAY + 1) * USEC_DAY;
}

static struct tm local_time(usec_t time)
{
    struct tm local = { 0 };
    localtime_r(&(time_t){ time / USEC_SEC }, &local);
    return local;
}

/* The first time from this one on that is a multiple of unit on the local clock. */
static usec_t round_up(usec_t time, usec_t unit)
{
    usec_t offset = local_time(time).tm_gmtoff * USEC_SEC;
    usec_t round = (time + offset + unit - 1) / unit * unit - offset;
    usec_t shifted = round + offset - local_time(round).tm_gmtoff * USEC_SEC;
    return shifted >= time ? shifted : round;
}

static void label_tick(struct tick *tick, usec_t time, usec_t step)
{
    struct tm local = local_time(time);
    if (step < USEC_MIN)
        strftime(tick->label, sizeof tick->label, "%T", &local);
    else if (step >= USEC_DAY || (local.tm_hour == 0 && local.tm_min == 0))
        strftime(tick->label, sizeof tick->label, "%b %d", &local);
    else
        strftime(tick->label, sizeof tick->label, "%R", &local);
}

GArray *chart_ticks(const struct scenario *scenario, unsigned limit)
{
    GArray *ticks = g_array_new(FALSE, FALSE, sizeof(struct tick));
    usec_t step = tick_step(scenario->span, limit), unit = MIN(step, USEC_DAY);
    for (usec_t time = round_up(scenario->from, unit);
         time < scenario->from + scenario->span && ticks->len < limit;
         time = round_up(time + step - unit / 2, unit)) {
        struct tick tick = { .position = (double)(time - scenario->from) / scenario->span };
        label_tick(&tick, time, step);
        g_array_append_val(ticks, tick);
    }
    return ticks;
}

char *chart_period(const struct scenario *scenario)
{
    g_autofree char *from = style_local(scenario->from);
    g_autofree char *span = duration_format(scenario->span);
    return g_strdup_printf("%s from %s %s", span, from, local_time(scenario->from).tm_zone);
}
