#include "ctl/top/pager.h"

#include "ctl/client.h"
#include "ctl/stream.h"
#include "ctl/top/board.h"
#include "model/run_spec.h"
#include "report/shown_line.h"

#include <inttypes.h>
#include <string.h>

enum { TAB_WIDTH = 8, OUTPUT_LINES = 500, OUTPUT_BYTES = 128 << 10 };

static void clear_cell(void *cell)
{
    g_free(((struct cell *)cell)->text);
}

static GArray *new_lines(void)
{
    GArray *lines = g_array_new(FALSE, FALSE, sizeof(struct cell));
    g_array_set_clear_func(lines, clear_cell);
    return lines;
}

static char *expand_tabs(const char *text)
{
    g_auto(GStrv) pieces = g_strsplit(text, "\t", -1);
    GString *line = g_string_new(NULL);
    for (char **piece = pieces; *piece; piece++) {
        int gap = piece[1] ? TAB_WIDTH - (int)(style_width(*piece) % TAB_WIDTH) : 0;
        g_string_append_printf(line, "%s%*s", *piece, gap, "");
    }
    return g_string_free(line, FALSE);
}

static void add_text(struct pager *pager, enum tone tone, const char *text, size_t length)
{
    for (const char *line = text, *end = text + length; line < end;) {
        const char *newline = memchr(line, '\n', end - line), *stop = newline ? newline : end;
        g_autoptr(GString) shown = g_string_new(NULL);
        shown_line_append(shown, line, stop - line, NULL);
        g_array_append_vals(pager->lines, &(struct cell){ expand_tabs(shown->str), tone }, 1);
        line = stop + 1;
    }
}

static void add_line(struct pager *pager, enum tone tone, const char *text)
{
    add_text(pager, tone, text, strlen(text));
}

static struct pager *pager_new(char *title, json_t *request)
{
    struct pager *pager = g_new(struct pager, 1);
    *pager = (struct pager){ title, request, new_lines(), .follows = request != NULL };
    return pager;
}

struct pager *pager_for_help(void)
{
    struct pager *pager = pager_new(g_strdup("Keys"), NULL);
    add_line(pager, TONE_PLAIN,
             "\n"
             "  Up, Down, k, j    Choose a row\n"
             "  PgUp, PgDn        Move by a page; Home and End go all the way\n"
             "  Tab, Shift-Tab    Go to the next or the previous list\n"
             "  /                 Show only the tasks whose names contain a text\n"
             "  Esc               Show them all again\n"
             "\n"
             "  r                 Run the task now\n"
             "  c                 Cancel the run\n"
             "  p                 Pause or resume the task or the pool\n"
             "  o, Enter          Show the output of the run or the task\n"
             "  q                 Go back, or quit\n"
             "\n"
             "  THREADS is the busy threads over the pool's max. QUEUE is the queued runs\n"
             "  over queue_size, then +N for runs that wait for room outside the queue.\n"
             "  REJECTED counts from the daemon's start, and says when the last one was.\n");
    return pager;
}

struct pager *pager_for_output(const char *name, const char *task, int64_t run)
{
    json_t *request = client_request("logs");
    wire_set_number(request, "lines", OUTPUT_LINES);
    wire_set_number(request, "bytes", OUTPUT_BYTES);
    wire_set_nonzero(request, "run", run);
    wire_set_text(request, "task", run ? NULL : task);
    return pager_new(run ? g_strdup_printf("Output of run %" PRId64 ": %s", run, name)
                         : g_strconcat("Last output of ", name, NULL),
                     request);
}

/* Rows may end anywhere in a line, so output is gathered until something else comes. */
static void add_gathered(struct pager *pager, GString *output)
{
    add_text(pager, TONE_PLAIN, output->str, output->len);
    g_string_truncate(output, 0);
}

static void add_row(struct pager *pager, const json_t *row, GString *output)
{
    if (row_is(row, "output")) {
        stream_append_text(output, row);
        return;
    }
    add_gathered(pager, output);
    if (row_is(row, "gap") || wire_text(row, "message")) {
        g_autofree char *text = stream_describe(row), *line = g_strconcat("-- ", text, NULL);
        add_line(pager, TONE_FAINT, line);
    }
}

void pager_fill(struct pager *pager, const json_t *answer)
{
    const json_t *rows = json_object_get(answer, "rows");
    g_array_set_size(pager->lines, 0);
    g_autoptr(GString) output = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(rows); i++)
        add_row(pager, json_array_get(rows, i), output);
    add_gathered(pager, output);
    if (!wire_flag(answer, "ok"))
        add_line(pager, TONE_BAD, wire_text(answer, "message"));
    if (!pager->lines->len)
        add_line(pager, TONE_FAINT,
                 is_fleet_id(wire_number(pager->request, "run"))
                     ? "No output yet. What another host runs shows here once it has ended."
                     : "No output yet.");
}

void pager_scroll(struct pager *pager, int rows)
{
    pager->first = MAX((int64_t)pager->first + rows, 0);
    pager->follows &= rows > 0;
}

static void wrap(GArray *rows, const struct cell *line, size_t width)
{
    const char *text = line->text;
    do {
        const char *end = style_advance(text, MAX(width, 2));
        g_array_append_vals(rows, &(struct cell){ g_strndup(text, end - text), line->tone }, 1);
        text = end;
    } while (*text);
}

GArray *pager_rows(struct pager *pager, size_t width, size_t height)
{
    GArray *rows = new_lines();
    for (unsigned i = 0; i < pager->lines->len; i++)
        wrap(rows, &g_array_index(pager->lines, struct cell, i), width);

    size_t last_page = rows->len - MIN(rows->len, height);
    if (pager->follows || pager->first >= last_page) {
        pager->first = last_page;
        pager->follows = pager->request != NULL;
    }
    if (pager->first)
        g_array_remove_range(rows, 0, pager->first);
    return g_array_set_size(rows, MIN(rows->len, height));
}

void pager_free(struct pager *pager)
{
    g_array_unref(pager->lines);
    json_decref(pager->request);
    g_free(pager->title);
    g_free(pager);
}
