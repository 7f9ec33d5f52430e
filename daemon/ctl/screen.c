#include "ctl/screen.h"

#include "ctl/stream.h"
#include "ctl/style.h"
#include "report/shown_line.h"

#include <string.h>

enum { LINE_MAX_BYTES = 64 << 10 };

static void append_time(GString *text, usec_t time)
{
    g_autofree char *local = style_local(time);
    if (local)
        g_string_append_printf(text, "%s.%03d ", local, (int)(time % USEC_SEC / USEC_MS));
}

/* Brings the screen up to date with so much of the line. */
static void draw(struct screen *screen, size_t length, GString *colour)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (screen->has_times)
        append_time(text, screen->time);
    shown_line_append(text, screen->line->str, length, screen->has_colour ? colour : NULL);

    bool has_colour = memchr(text->str, '\033', text->len);
    bool only_grew =
        g_str_has_prefix(text->str, screen->shown->str) && (!screen->shown->len || !has_colour);
    if (!only_grew)
        fputs("\r\033[K", screen->file);
    fputs(text->str + (only_grew ? screen->shown->len : 0), screen->file);
    if (has_colour)
        fputs(COLOUR_RESET, screen->file);
    g_string_assign(screen->shown, text->str);
}

static void draw_unfinished(struct screen *screen)
{
    g_autoptr(GString) colour = g_string_new(screen->colour->str);
    draw(screen, shown_line_whole_length(screen->line->str, screen->line->len), colour);
}

static void finish_with(struct screen *screen, size_t length)
{
    draw(screen, length, screen->colour);
    g_string_erase(screen->line, 0, (gssize)length);
    g_string_truncate(screen->shown, 0);
}

static void end_line(struct screen *screen)
{
    finish_with(screen, screen->line->len);
    fputc('\n', screen->file);
}

/* A progress bar may draw one line for days, but only its last turns show. */
static void bound_line(struct screen *screen)
{
    GString *line = screen->line;
    if (line->len <= LINE_MAX_BYTES)
        return;
    const char *turn = memrchr(line->str, '\r', line->len - LINE_MAX_BYTES / 4);
    if (turn && turn > line->str)
        g_string_erase(line, 0, turn - line->str);
    else
        finish_with(screen, shown_line_whole_length(line->str, line->len));
}

static void turn_to(struct screen *screen, int64_t run, FILE *file)
{
    if (!screen->line) {
        screen->line = g_string_new(NULL);
        screen->shown = g_string_new(NULL);
        screen->colour = g_string_new(NULL);
    } else if (run != screen->run) {
        if (screen->line->len)
            end_line(screen);
        g_string_truncate(screen->colour, 0);
    }
    if (screen->file && file != screen->file)
        fflush(screen->file);
    screen->file = file;
    screen->run = run;
}

/* The length of the whole lines at the start of a text that need nothing done to them. */
static size_t plain_lines(const struct screen *screen, const char *text, const char *end)
{
    size_t length = 0;
    if (screen->has_times || screen->line->len || screen->colour->len)
        return 0;
    for (const char *at = text; at < end && (g_ascii_isprint(*at) || *at == '\n'); at++)
        if (*at == '\n')
            length = at + 1 - text;
    return length;
}

void screen_write(struct screen *screen, const json_t *row, FILE *file)
{
    turn_to(screen, wire_number(row, "run"), file);
    g_autoptr(GString) text = g_string_new(NULL);
    stream_append_text(text, row);
    usec_t time = wire_number(row, "time_usec");
    for (const char *at = text->str, *end = at + text->len; at < end;) {
        size_t plain = plain_lines(screen, at, end);
        fwrite(at, 1, plain, file);
        at += plain;
        const char *newline = memchr(at, '\n', end - at);
        if (!screen->line->len)
            screen->time = time;
        g_string_append_len(screen->line, at, (newline ? newline : end) - at);
        if (!newline)
            break;
        end_line(screen);
        at = newline + 1;
    }
    bound_line(screen);
    if (screen->is_live && screen->line->len)
        draw_unfinished(screen);
}

bool screen_flush(struct screen *screen)
{
    if (!screen->line)
        return false;
    bool is_unfinished = screen->line->len;
    if (is_unfinished)
        finish_with(screen, screen->line->len);
    fflush(screen->file);
    g_string_free(g_steal_pointer(&screen->line), TRUE);
    g_string_free(screen->shown, TRUE);
    g_string_free(screen->colour, TRUE);
    return is_unfinished;
}
