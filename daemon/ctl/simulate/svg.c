/* The timeline as an SVG. A slot is one unit wide. */
#include "ctl/simulate/report.h"

#include "ctl/simulate/chart.h"
#include "report/format.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <string.h>

enum {
    POOL_LANES = 12,
    TASK_LANES = 48,
    TICKS = 12,
    LABEL_CHARACTERS = 20,
    MARGIN = 20,
    LEFT = 184,
    RIGHT = LEFT + SLOT_COUNT,
    WIDTH = RIGHT + 96,
    LANE = 20,
    BAR = 12,
    LOAD = 30,
    LETTER = 7,
};

#define FAINT "#6e7781"
#define THREADS_COLOUR "#6ea3dc"

struct drawing {
    GString *out;
    GArray *ticks;
    int y;
};

void svg_append_text(GString *out, const char *text)
{
    g_autofree char *printable = text_printable(text, -1);
    g_autofree char *escaped = g_markup_escape_text(printable, -1);
    g_string_append(out, escaped);
}

static void draw_text(struct drawing *drawing, int x, int y, const char *attributes,
                      const char *text)
{
    g_string_append_printf(drawing->out, "<text x='%d' y='%d' %s>", x, y, attributes);
    svg_append_text(drawing->out, text);
    g_string_append(drawing->out, "</text>\n");
}

static void draw_box(struct drawing *drawing, int x, int y, int width, int height, const char *fill)
{
    g_string_append_printf(drawing->out, "<rect x='%d' y='%d' width='%d' height='%d' fill='%s'/>\n",
                           x, y, width, height, fill);
}

/* Trouble is a pointer at its slot; the rest is a bar. */
static void draw_mark(struct drawing *drawing, const struct look *look, int x, int y, int width)
{
    if (look->mark <= MARK_WAITING)
        draw_box(drawing, x, y, width, BAR, look->colour);
    else
        g_string_append_printf(drawing->out, "<path d='M%d %dh%dl-5 %dh%dz' fill='%s'/>\n", x - 4,
                               y - 2, width + 9, BAR, 1 - width, look->colour);
}

/* Draws each stretch of slots whose most important mark within mask is the same. */
static void draw_marks(struct drawing *drawing, const uint8_t *marks, unsigned mask, int y)
{
    for (int start = 0, end; start < SLOT_COUNT; start = end) {
        const struct look *look = look_of(marks[start] & mask);
        for (end = start + 1; end < SLOT_COUNT && look_of(marks[end] & mask) == look;)
            end++;
        if (look)
            draw_mark(drawing, look, LEFT + start, y, end - start);
    }
}

static int tick_x(const struct drawing *drawing, unsigned index)
{
    return LEFT +
           (int)(g_array_index(drawing->ticks, struct tick, index).position * SLOT_COUNT + .5);
}

static void draw_ground(struct drawing *drawing, int height)
{
    draw_box(drawing, LEFT, drawing->y, SLOT_COUNT, height, "#f6f8fa");
    for (unsigned i = 0; i < drawing->ticks->len; i++)
        draw_box(drawing, tick_x(drawing, i), drawing->y, 1, height, "#d8dee4");
}

static void draw_load(struct drawing *drawing, const struct pool_forecast *pool, bool of_queue)
{
    uint32_t values[SLOT_COUNT], peak = 0;
    uint8_t marks[SLOT_COUNT];
    for (size_t i = 0; i < SLOT_COUNT; i++) {
        values[i] = of_queue ? pool->slots[i].queued : pool->slots[i].active;
        marks[i] = pool->slots[i].marks;
        peak = MAX(peak, values[i]);
    }
    if (!peak && !(of_queue && pool->totals.rejected))
        return;

    int base = drawing->y + LOAD;
    draw_ground(drawing, LOAD);
    g_string_append_printf(drawing->out, "<path d='M%d %d", LEFT, base);
    for (size_t i = 0; peak && i < SLOT_COUNT; i++)
        if (i == 0 || values[i] != values[i - 1])
            g_string_append_printf(drawing->out, "H%zuV%d", LEFT + i,
                                   base -
                                       (int)(((uint64_t)values[i] * (LOAD - 4) + peak - 1) / peak));
    g_string_append_printf(drawing->out, "H%dV%dz' fill='%s'/>\n", RIGHT, base,
                           of_queue ? look_of(MARK_WAITING)->colour : THREADS_COLOUR);
    if (of_queue)
        draw_marks(drawing, marks, MARK_REJECTED | MARK_DROPPED, drawing->y + 2);

    g_autofree char *top = g_strdup_printf("peak %" PRIu32, peak);
    draw_text(drawing, LEFT - 10, base - 10, "text-anchor='end' fill='" FAINT "'",
              of_queue ? "queue" : "busy threads");
    draw_text(drawing, RIGHT + 8, base - 10, "fill='" FAINT "'", top);
    drawing->y += LOAD + 2;
}

static void draw_task(struct drawing *drawing, const struct task_forecast *task)
{
    int top = drawing->y + (LANE - BAR) / 2, baseline = top + BAR - 2;
    g_autofree char *name = style_fit(task->behaviour->conf->name, LABEL_CHARACTERS);
    g_autofree char *duration = duration_format_rough(task->behaviour->duration);
    g_autofree char *note = g_strconcat(duration, forecast_guesses(task) ? " (guess)" : "", NULL);

    g_string_append(drawing->out, "<g><title>");
    svg_append_text(drawing->out, task->behaviour->conf->name);
    g_string_append_printf(
        drawing->out, ": %" PRIu64 " started, %" PRIu64 " dropped, %" PRIu64 " skipped</title>\n",
        task->totals.started, task->totals.dropped, task->totals.skipped);
    draw_ground(drawing, LANE);
    draw_text(drawing, LEFT - 10, baseline, "text-anchor='end'", name);
    if (task->totals.started)
        draw_text(drawing, RIGHT + 8, baseline, "fill='" FAINT "'", note);
    draw_marks(drawing, task->marks, MARK_WAITING, top);
    draw_marks(drawing, task->marks, MARK_BRIEF | MARK_RUNNING, top);
    draw_marks(drawing, task->marks, ~(MARK_SKIPPED - 1U), top);
    g_string_append(drawing->out, "</g>\n");
    drawing->y += LANE;
}

static void draw_group(struct drawing *drawing, const struct chart_group *group)
{
    g_autofree char *name = style_fit(group->pool->conf->name, LABEL_CHARACTERS - 5);
    g_autofree char *title = g_strconcat("Pool ", name, NULL);
    drawing->y += 28;
    draw_text(drawing, MARGIN, drawing->y, "font-weight='bold'", title);
    for (unsigned i = 0; i < drawing->ticks->len; i++)
        draw_text(drawing, tick_x(drawing, i), drawing->y, "font-size='11' fill='" FAINT "'",
                  g_array_index(drawing->ticks, struct tick, i).label);
    drawing->y += 6;

    draw_load(drawing, group->pool, false);
    draw_load(drawing, group->pool, true);
    for (unsigned i = 0; i < group->tasks->len; i++)
        draw_task(drawing, group->tasks->pdata[i]);
}

static void draw_heading(struct drawing *drawing, const struct forecast *forecast)
{
    g_autofree char *verdict = forecast_verdict(forecast);
    g_autofree char *period = chart_period(forecast->scenario);
    g_autofree char *subtitle = g_strconcat("Simulated: ", period, NULL);
    g_autofree char *style =
        g_strdup_printf("font-size='16' font-weight='bold' fill='%s'",
                        look_of(forecast->totals.dropped ? MARK_DROPPED : MARK_RUNNING)->colour);
    draw_text(drawing, MARGIN, drawing->y += 32, style, verdict);
    draw_text(drawing, MARGIN, drawing->y += 20, "fill='" FAINT "'", subtitle);
}

static void draw_legend(struct drawing *drawing, const struct chart *chart)
{
    int x = LEFT;
    drawing->y += 28;
    for (const struct look *look = looks; look->mark; look++) {
        if (!(chart->marks & look->mark))
            continue;
        bool is_bar = look->mark <= MARK_WAITING;
        draw_mark(drawing, look, is_bar ? x : x + 5, drawing->y - (is_bar ? 10 : 8),
                  is_bar ? BAR : 1);
        draw_text(drawing, x + 17, drawing->y, "", look->meaning);
        x += 30 + LETTER * (int)strlen(look->meaning);
    }
    if (chart->left_out)
        draw_text(drawing, LEFT, drawing->y += 22, "fill='" FAINT "'", chart->left_out);
}

char *timeline_svg(const struct forecast *forecast)
{
    g_autoptr(GString) body = g_string_new(NULL);
    g_autoptr(GArray) ticks = chart_ticks(forecast->scenario, TICKS);
    struct drawing drawing = { body, ticks, 0 };
    struct chart chart;
    chart_init(&chart, forecast, POOL_LANES, TASK_LANES);

    draw_heading(&drawing, forecast);
    for (unsigned i = 0; i < chart.groups->len; i++)
        draw_group(&drawing, &g_array_index(chart.groups, struct chart_group, i));
    draw_legend(&drawing, &chart);
    chart_clear(&chart);

    int height = drawing.y + MARGIN;
    return g_strdup_printf(
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d'\n"
        " font-family='sans-serif' font-size='12' fill='#24292f'>\n"
        "<rect width='100%%' height='100%%' fill='white'/>\n%s</svg>\n",
        WIDTH, height, WIDTH, height, body->str);
}
