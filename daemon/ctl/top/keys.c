/* What each key does. */
#include "ctl/top/state.h"

#include "config/bounds.h"
#include "ctl/client.h"

#include <inttypes.h>

#define NOTICE_TIME (5 * USEC_SEC)
enum { ESCAPE = 27, DELETE = 127, FAR = INT_MAX / 2 };

void top_notice(struct top *top, enum tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_free(top->notice);
    top->notice = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    top->notice_tone = tone;
    top->notice_until = g_get_monotonic_time() + NOTICE_TIME;
}

/* Consumes request and done, which says what a success means. */
static void act(struct top *top, json_t *request, char *done)
{
    top_notice(top, TONE_FAINT, "Waiting for the daemon...");
    if (!round_trip_send(TRIP_ACTION, json_pack("{so}", "action", request), done))
        top_notice(top, TONE_BAD, "Cannot start a thread, so nothing was done.");
}

void top_drop_proposal(struct top *top)
{
    json_decref(g_steal_pointer(&top->proposal));
    g_clear_pointer(&top->question, g_free);
    g_clear_pointer(&top->proposal_done, g_free);
}

static void answer_question(struct top *top, bool yes)
{
    if (yes)
        act(top, g_steal_pointer(&top->proposal), g_steal_pointer(&top->proposal_done));
    top_drop_proposal(top);
}

static void propose_run(struct top *top, const struct item *item)
{
    if (!item->task || *item->task == '@') {
        top_notice(top, TONE_WARNING, "Choose a task to run.");
        return;
    }
    top->proposal = json_pack("{ss ss}", "command", "run", "task", item->task);
    top->question = g_strdup_printf("Run %s now?", item->task);
    top->proposal_done = g_strdup_printf("Asked for a run of %s.", item->task);
}

/* The item's own run, or else its task's first. */
static const struct item *unfinished_run(const struct top *top, const struct item *item)
{
    const GArray *runs = top->board->panels[PANEL_RUNS].items;
    for (unsigned i = 0; i < runs->len; i++) {
        const struct item *run = &g_array_index(runs, struct item, i);
        if (item->run ? run->run == item->run : g_strcmp0(run->task, item->task) == 0)
            return run;
    }
    return NULL;
}

static void propose_cancel(struct top *top, const struct item *item)
{
    const struct item *run = unfinished_run(top, item);
    if (!run) {
        top_notice(top, TONE_WARNING, "Choose something that is running or waiting to cancel.");
        return;
    }
    top->proposal = json_pack("{ss sI}", "command", "cancel", "run", (json_int_t)run->run);
    top->question = g_strdup_printf("Cancel run %" PRId64 " of %s?", run->run, run->cells[0].text);
    top->proposal_done = g_strdup_printf("Cancelled run %" PRId64 ".", run->run);
}

static void toggle_pause(struct top *top, const struct item *item)
{
    if (!item->pool && top->cursor.panel != PANEL_TASKS) {
        top_notice(top, TONE_WARNING, "Choose a pool, or a task under NEXT DUE, to pause.");
        return;
    }
    const char *kind = item->pool ? "pool" : "task", *name = item->pool ? item->pool : item->task;
    act(top, json_pack("{ss ss}", "command", item->is_paused ? "resume" : "pause", kind, name),
        g_strdup_printf("%s %s %s.", item->is_paused ? "Resumed" : "Paused", kind, name));
}

static void show_output(struct top *top, const struct item *item)
{
    if (!item->task) {
        top_notice(top, TONE_WARNING, "Choose a run or a task to see its output.");
        return;
    }
    top->pager = pager_for_output(item->cells[0].text, item->task, item->run);
    top->refresh_at = 0;
}

static void with_item(struct top *top, void (*action)(struct top *, const struct item *))
{
    const struct item *item = cursor_item(top);
    if (top->read_only)
        top_notice(top, TONE_WARNING, "Members of control_group may only look here.");
    else if (!item)
        top_notice(top, TONE_WARNING, "Choose a row first, with the arrow keys.");
    else
        action(top, item);
}

static void clear_match(struct top *top)
{
    g_string_truncate(top->match, 0);
    top->refresh_at = 0;
}

static void edit_match(struct top *top, int key, wint_t character)
{
    GString *match = top->match;
    if (key == ESCAPE) {
        clear_match(top);
    } else if (key == KEY_BACKSPACE || key == DELETE || key == '\b') {
        const char *last = g_utf8_find_prev_char(match->str, match->str + match->len);
        g_string_truncate(match, last ? last - match->str : 0);
    } else if (g_unichar_isprint(character) && match->len < NAME_BYTES_MAX) {
        g_string_append_unichar(match, character);
    }
    top->edits_match = key != ESCAPE && key != '\n';
    top->refresh_at = 0;
}

/* How many rows the key moves by, or 0. */
static int movement(int key, int page)
{
    switch (key) {
    case KEY_UP:
    case 'k':
        return -1;
    case KEY_DOWN:
    case 'j':
        return 1;
    case KEY_PPAGE:
        return -page;
    case KEY_NPAGE:
    case ' ':
        return page;
    case KEY_HOME:
    case 'g':
        return -FAR;
    case KEY_END:
    case 'G':
        return FAR;
    default:
        return 0;
    }
}

static void press_in_pager(struct top *top, int key)
{
    int rows = movement(key, MAX(LINES - 3, 1));
    if (rows) {
        pager_scroll(top->pager, rows);
    } else if (key == 'q' || key == ESCAPE || key == 'o' || key == '\n' || key == '?') {
        g_clear_pointer(&top->pager, pager_free);
        top->refresh_at = 0;
    }
}

static void press_on_board(struct top *top, int key)
{
    int rows = movement(key, MAX((int)top->heights[top->cursor.panel], 1));
    if (rows)
        cursor_move(top, rows);
    else if (key == '\t' || key == KEY_BTAB)
        cursor_to_panel(top, key == '\t' ? 1 : -1);
    else if (key == 'r')
        with_item(top, propose_run);
    else if (key == 'c')
        with_item(top, propose_cancel);
    else if (key == 'p')
        with_item(top, toggle_pause);
    else if (key == 'o' || key == '\n')
        with_item(top, show_output);
    else if (key == '/')
        top->edits_match = true;
    else if (key == ESCAPE)
        clear_match(top);
    else if (key == '?' || key == 'h' || key == KEY_F(1))
        top->pager = pager_for_help();
    else if (key == 'q')
        top->quits = true;
}

void top_press(struct top *top, wint_t key, bool is_special)
{
    /* Characters above ASCII share their numbers with the special keys. */
    int code = is_special || key <= DELETE ? (int)key : 0;
    if (code == KEY_RESIZE)
        return;
    code = code == KEY_ENTER ? '\n' : code;
    g_clear_pointer(&top->notice, g_free);

    if (code == ('L' & 0x1f))
        clearok(curscr, TRUE);
    else if (top->proposal)
        answer_question(top, code == 'y' || code == 'Y');
    else if (top->edits_match)
        edit_match(top, code, is_special ? 0 : key);
    else if (top->pager)
        press_in_pager(top, code);
    else
        press_on_board(top, code);
}
