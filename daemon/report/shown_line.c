#include "report/shown_line.h"

#include "report/format.h"

#include <stdlib.h>
#include <string.h>

enum { SEQUENCE_MAX = 64, COLOUR_MAX = 256, UTF8_MAX_LENGTH = 4 };

struct cell {
    const char *text;
    size_t length;
    const char *colour; /* from g_string_chunk_insert_const(), so equal ones are the same */
};

struct line {
    GArray *cells;
    size_t column;
    GString *colour; /* may be NULL */
    GStringChunk *colours;
};

/* The length of "ESC [" and the parameters after it, or 0. */
static size_t sequence_start(const char *text, size_t length)
{
    if (length < 2 || text[0] != '\033' || text[1] != '[')
        return 0;
    size_t at = 2;
    while (at < MIN(length, SEQUENCE_MAX) &&
           (g_ascii_isdigit(text[at]) || (text[at] && strchr(";:?", text[at]))))
        at++;
    return at;
}

static void blank(struct line *line, size_t count)
{
    for (size_t i = 0; i < MIN(count, line->cells->len); i++)
        g_array_index(line->cells, struct cell, i) =
            (struct cell){ " ", 1, g_string_chunk_insert_const(line->colours, "") };
}

static void erase(struct line *line, unsigned long part)
{
    if (part == 0)
        g_array_set_size(line->cells, MIN(line->column, line->cells->len));
    else if (part == 1)
        blank(line, line->column + 1);
    else
        g_array_set_size(line->cells, 0);
}

static void set_colour(GString *colour, const char *sequence, size_t length, bool resets)
{
    if (resets || colour->len + length > COLOUR_MAX)
        g_string_truncate(colour, 0);
    if (!resets || memchr(sequence, ';', length))
        g_string_append_len(colour, sequence, (gssize)length);
}

/* Returns the length of the sequence that it has obeyed, or 0. */
static size_t obey(struct line *line, const char *text, size_t length)
{
    if (length >= 3 && memcmp(text, "\033(B", 3) == 0) /* `tput sgr0` begins so */
        return 3;
    size_t end = sequence_start(text, length);
    if (!end || end == length)
        return 0;
    if (end == 5 && memcmp(text + 2, "?25", 3) == 0 && (text[end] == 'l' || text[end] == 'h'))
        return end + 1; /* hides or shows the cursor */
    if (memchr(text, '?', end) || (text[end] != 'm' && text[end] != 'K' && text[end] != 'G'))
        return 0;

    unsigned long number = strtoul(text + 2, NULL, 10);
    if (text[end] == 'K')
        erase(line, number);
    else if (text[end] == 'G')
        line->column = MIN(number - (number > 0), line->cells->len);
    else if (line->colour)
        set_colour(line->colour, text, end + 1, number == 0);
    return end + 1;
}

static size_t put_character(struct line *line, const char *text, size_t length)
{
    bool is_valid = g_unichar_validate(g_utf8_get_char_validated(text, (gssize)length));
    struct cell cell = { text, is_valid ? (size_t)(g_utf8_next_char(text) - text) : 1,
                         g_string_chunk_insert_const(line->colours,
                                                     line->colour ? line->colour->str : "") };

    /* Only after the whole line was erased can the column be past its end. */
    line->column = MIN(line->column, line->cells->len);
    if (line->column == line->cells->len)
        g_array_append_val(line->cells, cell);
    g_array_index(line->cells, struct cell, line->column++) = cell;
    return cell.length;
}

static void append_cells(GString *out, const struct line *line)
{
    const char *plain = g_string_chunk_insert_const(line->colours, ""), *colour = plain;
    for (size_t i = 0; i < line->cells->len; i++) {
        const struct cell *cell = &g_array_index(line->cells, struct cell, i);
        if (cell->colour != colour)
            g_string_append(g_string_append(out, colour == plain ? "" : COLOUR_RESET),
                            cell->colour);
        colour = cell->colour;
        text_append_printable(out, cell->text, (gssize)cell->length);
    }
}

void shown_line_append(GString *out, const char *text, size_t length, GString *colour)
{
    while (length && text[length - 1] == '\r')
        length--;
    if (!memchr(text, '\r', length) && !memchr(text, '\033', length) &&
        !memchr(text, '\b', length)) {
        if (colour)
            g_string_append(out, colour->str);
        text_append_printable(out, text, (gssize)length);
        return;
    }

    g_autoptr(GArray) cells = g_array_new(FALSE, FALSE, sizeof(struct cell));
    g_autoptr(GStringChunk) colours = g_string_chunk_new(COLOUR_MAX);
    struct line line = { cells, 0, colour, colours };
    for (size_t at = 0, used; at < length; at += used) {
        used = 1;
        if (text[at] == '\r')
            line.column = 0;
        else if (text[at] == '\b')
            line.column -= line.column > 0;
        else if (!(used = obey(&line, text + at, length - at)))
            used = put_character(&line, text + at, length - at);
    }
    append_cells(out, &line);
}

size_t shown_line_whole_length(const char *line, size_t length)
{
    const char *escape = memrchr(line, '\033', length);
    size_t rest = escape ? (size_t)(line + length - escape) : 0;
    if (escape && (rest == 1 || sequence_start(escape, rest) == rest))
        return length - rest;
    for (size_t last = 1; last < MIN(length + 1, UTF8_MAX_LENGTH); last++)
        if ((size_t)g_utf8_skip[(guchar)line[length - last]] > last)
            return length - last;
    return length;
}

void shown_lines_append(GString *out, const char *bytes, size_t length)
{
    while (length) {
        const char *newline = memchr(bytes, '\n', length);
        size_t line = newline ? (size_t)(newline - bytes) : length;
        shown_line_append(out, bytes, line, NULL);
        g_string_append_c(out, '\n');
        bytes += line + !!newline;
        length -= line + !!newline;
    }
}
