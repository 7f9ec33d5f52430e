/* The timeline in the terminal. */
#include "ctl/simulate/report.h"

#include "ctl/simulate/chart.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    POOL_LANES = 6,
    TASK_LANES = 20,
    NARROWEST_LABEL = 19,
    WIDEST_LABEL = 28,
    FEWEST_COLUMNS = 40,
    MOST_COLUMNS = 144,
    TICK_COLUMNS = 9,
};

struct layout {
    size_t label, columns, slots_per_column;
    bool has_tick[MOST_COLUMNS];
};

static struct layout layout_for(size_t width)
{
    size_t columns = MOST_COLUMNS;
    while (columns > FEWEST_COLUMNS && (SLOT_COUNT % columns || columns + NARROWEST_LABEL >= width))
        columns--;
    size_t label = width > columns ? width - columns - 1 : 0;
    return (struct layout){ .label = CLAMP(label, NARROWEST_LABEL, WIDEST_LABEL),
                            .columns = columns,
                            .slots_per_column = SLOT_COUNT / columns };
}

static void print_label(const struct layout *layout, enum tone tone, const char *prefix,
                        const char *text)
{
    g_autofree char *whole = g_strconcat(prefix, text, NULL);
    g_autofree char *label = style_fit(whole, layout->label);
    print_toned(tone, label);
    printf("%*s", (int)(layout->label + 1 - style_width(label)), "");
}

static void print_axis(struct layout *layout, const struct scenario *scenario)
{
    g_autoptr(GArray) ticks = chart_ticks(scenario, layout->columns / TICK_COLUMNS);
    g_autoptr(GString) line = g_string_new(NULL);
    for (unsigned i = 0; i < ticks->len; i++) {
        const struct tick *tick = &g_array_index(ticks, struct tick, i);
        size_t column = (size_t)(tick->position * SLOT_COUNT + 1e-6) / layout->slots_per_column;
        if (column < line->len || column + strlen(tick->label) > layout->columns)
            continue;
        layout->has_tick[column] = true;
        g_string_append_printf(line, "%*s%s", (int)(column - line->len), "", tick->label);
    }
    printf("%*s%s\n", (int)layout->label + 1, "", line->str);
}

static void print_blank(const struct layout *layout, size_t column)
{
    print_toned(TONE_FAINT, layout->has_tick[column] ? "┊" : " ");
}

static struct pool_slot pool_column(const struct layout *layout, const struct pool_forecast *pool,
                                    size_t column)
{
    struct pool_slot most = { 0 };
    const struct pool_slot *slots = pool->slots + column * layout->slots_per_column;
    for (size_t i = 0; i < layout->slots_per_column; i++) {
        most.active = MAX(most.active, slots[i].active);
        most.queued = MAX(most.queued, slots[i].queued);
        most.marks |= slots[i].marks;
    }
    return most;
}

static void print_load(const struct layout *layout, const struct pool_forecast *pool, bool of_queue)
{
    static const char *const bars[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇" };
    uint64_t peak = of_queue ? 0 : pool->peak_active;
    for (size_t i = 0; of_queue && i < SLOT_COUNT; i++)
        peak = MAX(peak, pool->slots[i].queued);
    if (!peak && !(of_queue && pool->totals.rejected))
        return;

    g_autofree char *label = g_strdup_printf("%s 0-%" PRIu64, of_queue ? "queue" : "threads", peak);
    print_label(layout, TONE_FAINT, "  ", label);
    for (size_t column = 0; column < layout->columns; column++) {
        struct pool_slot load = pool_column(layout, pool, column);
        uint64_t value = of_queue ? load.queued : load.active;
        const struct look *look = look_of(load.marks & (MARK_REJECTED | MARK_DROPPED));
        if (of_queue && look)
            print_toned(look->tone, look->symbol);
        else if (value && peak)
            print_toned(of_queue ? TONE_WARNING : TONE_PLAIN,
                        bars[(value * G_N_ELEMENTS(bars) - 1) / peak]);
        else
            print_blank(layout, column);
    }
    putchar('\n');
}

/* Waiting and running show only where they fill half of the column, or nothing else is in it. */
static unsigned task_column(const struct layout *layout, const uint8_t *marks)
{
    unsigned all = 0;
    size_t running = 0, waiting = 0;
    for (size_t i = 0; i < layout->slots_per_column; i++) {
        all |= marks[i];
        running += (marks[i] & MARK_RUNNING) != 0;
        waiting += (marks[i] & MARK_WAITING) != 0;
    }
    if (running && running * 2 < layout->slots_per_column)
        all = (all & ~MARK_RUNNING) | MARK_BRIEF;
    if ((all & (MARK_RUNNING | MARK_BRIEF)) && waiting * 2 < layout->slots_per_column)
        all &= ~MARK_WAITING;
    return all;
}

/* Returns the marks that it drew. */
static unsigned print_task(const struct layout *layout, const struct task_forecast *task)
{
    unsigned drawn = 0;
    print_label(layout, TONE_PLAIN, forecast_guesses(task) ? "? " : "  ",
                task->behaviour->conf->name);
    for (size_t column = 0; column < layout->columns; column++) {
        const uint8_t *marks = task->marks + column * layout->slots_per_column;
        const struct look *look = look_of(task_column(layout, marks));
        if (look)
            print_toned(look->tone, look->symbol);
        else
            print_blank(layout, column);
        drawn |= look ? look->mark : 0;
    }
    putchar('\n');
    return drawn;
}

static void print_legend(unsigned marks, size_t width)
{
    size_t used = 0;
    for (const struct look *look = looks; look->mark; look++) {
        if (!(marks & look->mark))
            continue;
        size_t needed = strlen("  X ") + strlen(look->meaning);
        if (used && used + needed > width) {
            putchar('\n');
            used = 0;
        }
        fputs(used ? "  " : "", stdout);
        print_toned(look->tone, look->symbol);
        printf(" %s", look->meaning);
        used += needed;
    }
    putchar('\n');
}

void timeline_print(const struct forecast *forecast, size_t width)
{
    struct layout layout = layout_for(width);
    struct chart chart;
    chart_init(&chart, forecast, POOL_LANES, TASK_LANES);
    unsigned drawn = chart.marks & (MARK_REJECTED | MARK_DROPPED);
    bool guesses = false;

    print_axis(&layout, forecast->scenario);
    for (unsigned i = 0; i < chart.groups->len; i++) {
        const struct chart_group *group = &g_array_index(chart.groups, struct chart_group, i);
        fputs("Pool ", stdout);
        print_toned(TONE_PLAIN, group->pool->conf->name);
        putchar('\n');
        print_load(&layout, group->pool, false);
        print_load(&layout, group->pool, true);
        for (unsigned j = 0; j < group->tasks->len; j++) {
            drawn |= print_task(&layout, group->tasks->pdata[j]);
            guesses |= forecast_guesses(group->tasks->pdata[j]);
        }
    }

    putchar('\n');
    print_legend(drawn, width);
    g_autofree char *each = duration_format_rough(forecast->scenario->span / layout.columns);
    printf("One column is %s.%s\n", each, guesses ? " ? marks a guessed duration." : "");
    if (chart.left_out)
        puts(chart.left_out);
    chart_clear(&chart);
}
