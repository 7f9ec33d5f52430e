/* The state, drawn at whatever size the terminal has. */
#include "base/text.h"
#include "ctl/top/state.h"

#include "schedule/duration.h"

#include <inttypes.h>
#include <string.h>

#define SILENCE_WORTH_SAYING (3 * USEC_SEC)
enum {
    FEWEST_LINES = 3 + 2 * PANEL_ALERTS,
    FEWEST_COLUMNS = 40,
    HEADER_LINES = 2,
    MARGIN = 2,
    GAP = 2,
    NARROWEST_NAME = 13,
    STATE_WIDTH = 8,
    TIME_WIDTH = 13,
    CELL_WIDTH_MAX = 28,
};

static attr_t tones[TONE_FAINT + 1] = { [TONE_BAD] = A_BOLD, [TONE_FAINT] = A_DIM };
static attr_t title_look = A_BOLD | A_UNDERLINE;

void draw_prepare(void)
{
    static const short colours[] = {
        [TONE_GOOD] = COLOR_GREEN, [TONE_WARNING] = COLOR_YELLOW, [TONE_BAD] = COLOR_RED
    };
    if (!tone_colour(TONE_BAD) || !has_colors() || start_color() == ERR)
        return;
    use_default_colors();
    for (int tone = TONE_GOOD; tone <= TONE_BAD; tone++) {
        init_pair(tone, colours[tone], -1);
        tones[tone] |= COLOR_PAIR(tone);
    }
    init_pair(TONE_FAINT + 1, COLOR_BLACK, COLOR_CYAN);
    title_look = COLOR_PAIR(TONE_FAINT + 1);
}

/* Returns the column after the text, which is cut to width and to the screen. */
static int put(int y, int x, int width, attr_t look, const char *text)
{
    width = MIN(width, COLS - x);
    if (width <= 0)
        return x;
    g_autofree char *fitted = style_fit(text, width);
    attrset(look);
    mvaddstr(y, x, fitted);
    return x + (int)style_width(fitted);
}

static int put_right(int y, attr_t look, const char *text)
{
    int x = COLS - (int)style_width(text);
    put(y, MAX(x, 0), COLS, look, text);
    return x;
}

static void fill_line(int y, attr_t look)
{
    attrset(A_NORMAL);
    mvhline(y, 0, ' ' | look, COLS);
}

/* Headings */

static const char *trouble_of(const struct top *top)
{
    if (top->asked_at && g_get_monotonic_time() - top->asked_at > SILENCE_WORTH_SAYING)
        return "tpoold is not answering";
    if (top->outage)
        return top->outage;
    if (!top->board)
        return NULL;
    const char *trouble = wire_text(top->board->status, "trouble");
    return trouble ? trouble
                   : wire_text(json_object_get(top->board->answers, "runs"), "fleet_trouble");
}

static void draw_counts(const json_t *status)
{
    g_autofree char *unwell = style_counts(status, unwell_keys);
    g_autofree char *ends = style_counts(json_object_get(status, "counts"), ending_keys);
    g_autofree char *tasks =
        g_strdup_printf("Tasks: %" PRId64 "%s", wire_number(status, "tasks"), *unwell ? ", " : "");
    g_autofree char *runs = g_strconcat("   Ended: ", *ends ? ends : "none yet", NULL);
    int x = put(1, 0, COLS, A_NORMAL, tasks);
    x = put(1, x, COLS, tones[TONE_WARNING], unwell);
    put(1, x, COLS, A_NORMAL, runs);
}

static void draw_state(const struct top *top, int width)
{
    const json_t *status = top->board->status;
    const char *state = top->outage ? "unreachable" : wire_text(status, "state");
    usec_t age = MAX(g_get_real_time() - wire_number(status, "started_usec"), 0);
    g_autofree char *uptime = duration_format_rough(age / USEC_SEC * USEC_SEC);
    g_autofree char *rest =
        g_strdup_printf(" for %s   Runs: %" PRId64 " running, %" PRId64 " waiting", uptime,
                        wire_number(status, "running"), wire_number(status, "waiting"));
    int x = put(0, 0, width, A_BOLD, "tpoold ");
    x = put(0, x, width - x, tones[top->outage ? TONE_BAD : tone_of(state)], state);
    put(0, x, width - x, A_NORMAL, top->outage ? "; this is the last that was seen" : rest);
}

static void draw_header(const struct top *top)
{
    g_autofree char *now = style_local(g_get_real_time());
    int clock = put_right(0, A_NORMAL, strchr(now, ' '));
    if (top->board)
        draw_state(top, clock);
    else
        put(0, 0, clock, A_BOLD, "Waiting for tpoold");

    if (trouble_of(top))
        put(1, 0, COLS, tones[TONE_BAD], trouble_of(top));
    else if (top->board)
        draw_counts(top->board->status);
}

static void draw_hints(int x, const char *const *hints)
{
    for (; *hints; hints += 2) {
        x = put(LINES - 1, x, COLS, A_BOLD, hints[0]);
        x = put(LINES - 1, x + 1, COLS, A_NORMAL, hints[1]) + GAP;
    }
}

static void draw_footer(const struct top *top)
{
    int y = LINES - 1;
    g_autofree char *match = g_strconcat("Name contains: ", top->match->str, NULL);
    const struct item *item = cursor_item(top);
    if (top->proposal) {
        int x = put(y, 0, COLS - 16, A_BOLD | tones[TONE_WARNING], top->question);
        draw_hints(x + GAP, STRING_LIST("y", "yes", "n", "no"));
    } else if (top->edits_match) {
        int x = put(y, put(y, 0, COLS, A_BOLD, match), 1, A_REVERSE, " ");
        draw_hints(x + GAP, STRING_LIST("Enter", "keep", "Esc", "clear"));
    } else if (top->notice && g_get_monotonic_time() < top->notice_until) {
        put(y, 0, COLS, tones[top->notice_tone], top->notice);
    } else if (top->pager) {
        draw_hints(0, STRING_LIST("↑↓", "scroll", "q", "back"));
    } else if (top->match->len) {
        draw_hints(put(y, 0, COLS / 2, tones[TONE_WARNING], match) + GAP,
                   STRING_LIST("Esc", "clear", "?", "help", "q", "quit"));
    } else if (top->read_only) {
        draw_hints(0, STRING_LIST("↑↓", "choose", "/", "find", "?", "help", "q", "quit"));
        put_right(y, A_DIM, "read-only ");
    } else {
        draw_hints(0, STRING_LIST("↑↓", "choose", "r", "run", "c", "cancel", "p",
                                  item && item->is_paused ? "resume" : "pause", "o", "output", "/",
                                  "find", "?", "help", "q", "quit"));
    }
}

/* Panels */

/* Deals out the lines one at a time to the panels that can use them. The tasks get what is left,
 * and empty panels keep a little room, so that the layout stays still as runs come and go. */
static void share_lines(struct top *top, int panels, int lines)
{
    unsigned reserve = MAX(lines / 5, 1), *heights = top->heights;
    memset(heights, 0, sizeof top->heights);
    for (int before = 0; lines != before;) {
        before = lines;
        for (enum panel_kind panel = 0; (int)panel < panels && lines > 0; panel++) {
            unsigned wanted = MAX(top->board->panels[panel].items->len, 1);
            if (heights[panel] < MAX(wanted, panel == PANEL_RUNS ? reserve : 0)) {
                heights[panel]++;
                lines--;
            }
        }
    }
    heights[PANEL_RUNS] += MIN((unsigned)lines, reserve);
}

static int widest_cell(const struct panel *panel, size_t column)
{
    size_t width = style_width(panel->titles[column]);
    for (unsigned i = 0; i < panel->items->len; i++) {
        const struct item *item = &g_array_index(panel->items, struct item, i);
        if (column + 1 < item->cell_count)
            width = MAX(width, style_width(item->cells[column].text));
    }
    return (int)width;
}

/* The names are as wide in every panel, and give way to what the pools' gauges need. */
static int name_width(const struct board *board)
{
    int widest = NARROWEST_NAME;
    for (enum panel_kind panel = 0; panel < PANEL_COUNT; panel++)
        widest = MAX(widest, widest_cell(&board->panels[panel], 0));
    return MIN(widest, MAX(NARROWEST_NAME, MIN(COLS - 64, COLS / 2)));
}

/* The last column takes the rest of the line. */
static void measure(const struct panel *panel, int names, int widths[CELLS_MAX])
{
    static const int least[CELLS_MAX] = { [1] = STATE_WIDTH, [2] = TIME_WIDTH, [3] = STATE_WIDTH };
    size_t column = 1;
    widths[0] = names;
    for (; panel->titles[column + 1]; column++) {
        int widest = widest_cell(panel, column);
        widths[column] = CLAMP(widest, least[column], CELL_WIDTH_MAX);
    }
    widths[column] = COLS;
}

static void draw_item(const struct top *top, const struct item *item, int y, const int *widths)
{
    bool is_chosen = item == cursor_item(top);
    if (is_chosen) {
        fill_line(y, A_REVERSE);
        put(y, 0, 1, A_REVERSE, ">");
    }
    for (int i = 0, x = MARGIN; i < (int)item->cell_count; x += widths[i++] + GAP) {
        attr_t look = top->outage ? A_DIM : tones[item->cells[i].tone];
        int width = i + 1 < (int)item->cell_count ? widths[i] : COLS;
        put(y, x, width, is_chosen ? A_REVERSE : look, item->cells[i].text);
    }
}

static unsigned scroll_to_cursor(struct top *top, enum panel_kind kind)
{
    unsigned count = top->board->panels[kind].items->len, height = top->heights[kind];
    unsigned first = 0, index = top->cursor.index;
    if (top->cursor.panel == kind && cursor_item(top))
        first = CLAMP(top->scroll[kind], index + 1 - MIN(index + 1, height), index);
    return top->scroll[kind] = MIN(first, count - MIN(count, height));
}

static void draw_titles(const struct panel *panel, int y, const int *widths, unsigned first,
                        unsigned shown)
{
    fill_line(y, title_look);
    int end = COLS;
    if (shown < panel->items->len + panel->unlisted) {
        g_autofree char *range = g_strdup_printf(" %u-%u of %" PRIu64 " ", first + 1, first + shown,
                                                 panel->items->len + panel->unlisted);
        end = put_right(y, title_look, range);
    }
    for (int i = 0, x = MARGIN; panel->titles[i]; x += widths[i++] + GAP)
        put(y, x, MIN(widths[i], end - x), title_look, panel->titles[i]);
}

static void draw_panel(struct top *top, enum panel_kind kind, int y, int names)
{
    const struct panel *panel = &top->board->panels[kind];
    int widths[CELLS_MAX];
    measure(panel, names, widths);
    unsigned first = scroll_to_cursor(top, kind);
    unsigned shown = MIN(top->heights[kind], panel->items->len);

    draw_titles(panel, y++, widths, first, shown);
    for (unsigned i = 0; i < shown; i++)
        draw_item(top, &g_array_index(panel->items, struct item, first + i), y++, widths);
    if (!shown)
        put(y, MARGIN, COLS, A_DIM, panel->if_empty);
}

static void draw_board(struct top *top)
{
    bool has_alerts = top->board->panels[PANEL_ALERTS].items->len && LINES >= FEWEST_LINES + 2;
    int panels = has_alerts ? PANEL_COUNT : PANEL_ALERTS;
    int lines = LINES - HEADER_LINES - 1 - panels;
    int spacing = lines >= 6 * panels;
    share_lines(top, panels, lines - spacing * (panels + 1));

    int names = name_width(top->board), y = HEADER_LINES + spacing;
    for (enum panel_kind kind = 0; (int)kind < panels; kind++) {
        draw_panel(top, kind, y, names);
        y += 1 + (int)top->heights[kind] + spacing;
    }
}

static void draw_pager(struct pager *pager)
{
    fill_line(0, title_look);
    put(0, 1, COLS, title_look, pager->title);
    g_autoptr(GArray) rows = pager_rows(pager, COLS, LINES - 2);
    for (unsigned i = 0; i < rows->len; i++) {
        const struct cell *row = &g_array_index(rows, struct cell, i);
        put(1 + (int)i, 0, COLS, tones[row->tone], row->text);
    }
}

void draw_screen(struct top *top)
{
    erase();
    if (LINES < FEWEST_LINES || COLS < FEWEST_COLUMNS) {
        put(0, 0, COLS, A_NORMAL, "Window too small");
    } else if (top->pager) {
        draw_pager(top->pager);
        draw_footer(top);
    } else {
        draw_header(top);
        if (top->board)
            draw_board(top);
        draw_footer(top);
    }
    refresh();
}
