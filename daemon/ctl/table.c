#include "ctl/table.h"

#include "report/format.h"

#include <stdio.h>
#include <string.h>

enum { GAP = 2, NARROWEST_CUT = 8 };

struct cell {
    const char *text; /* printable */
    unsigned width;
    const char *colour;
};

struct table {
    const struct column *columns;
    size_t column_count;
    size_t *widths; /* 0 for an optional column that no row has a value for */
    GArray *cells;  /* row by row, the titles first */
    GStringChunk *texts;
    GString *scratch;
};

static void add_cell(struct table *table, const char *colour, const char *text, bool is_value)
{
    size_t column = table->cells->len % table->column_count;
    text_append_printable(g_string_truncate(table->scratch, 0), text, -1);
    const char *printable = g_strdelimit(table->scratch->str, "\t", ' ');
    struct cell cell = { g_string_chunk_insert(table->texts, printable), style_width(printable),
                         colour };
    g_array_append_val(table->cells, cell);
    if (is_value || !table->columns[column].is_optional) {
        size_t title = g_array_index(table->cells, struct cell, column).width;
        table->widths[column] = MAX(table->widths[column], MAX(cell.width, title));
    }
}

struct table *table_new(const struct column *columns)
{
    struct table table = { columns, .cells = g_array_new(FALSE, FALSE, sizeof(struct cell)),
                           .texts = g_string_chunk_new(BUFSIZ), .scratch = g_string_new(NULL) };
    while (columns[table.column_count].title)
        table.column_count++;
    table.widths = g_new0(size_t, table.column_count);
    for (; columns->title; columns++)
        add_cell(&table, tone_colour(TONE_BAD) ? "\033[1m" : NULL, columns->title, false);
    return g_memdup2(&table, sizeof table);
}

void table_add(struct table *table, enum tone tone, const char *text)
{
    add_cell(table, tone_colour(tone), text ? text : "-", text);
}

void table_take(struct table *table, enum tone tone, char *text)
{
    table_add(table, tone, text);
    g_free(text);
}

void table_addf(struct table *table, enum tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    table_take(table, tone, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

void table_add_field(struct table *table, enum tone tone, const json_t *row, const char *key)
{
    const json_t *value = json_object_get(row, key);
    if (json_is_integer(value))
        table_addf(table, tone, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else
        table_add(table, tone, json_string_value(value));
}

/* The widest columns that may be cut give way first. */
static void fit(struct table *table, size_t screen)
{
    for (size_t limit = screen; limit >= NARROWEST_CUT; limit--) {
        size_t total = 0;
        for (size_t i = 0; i < table->column_count; i++) {
            if (table->columns[i].may_cut)
                table->widths[i] = MIN(table->widths[i], limit);
            total += table->widths[i] ? table->widths[i] + GAP : 0;
        }
        if (total <= screen + GAP)
            return;
    }
}

static void print_row(const struct table *table, const struct cell *cells)
{
    GString *line = g_string_truncate(table->scratch, 0);
    size_t blanks = 0; /* owed, so that no line ends with any */
    for (size_t i = 0; i < table->column_count; i++) {
        size_t width = table->widths[i];
        if (!width)
            continue;
        g_autofree char *cut = cells[i].width > width ? style_fit(cells[i].text, width) : NULL;
        size_t room = width - (cut ? style_width(cut) : cells[i].width);
        for (blanks += table->columns[i].is_number ? room : 0; blanks; blanks--)
            g_string_append_c(line, ' ');
        if (cells[i].colour)
            g_string_append(line, cells[i].colour);
        g_string_append(line, cut ? cut : cells[i].text);
        if (cells[i].colour)
            g_string_append(line, "\033[0m");
        blanks = GAP + (table->columns[i].is_number ? 0 : room);
    }
    puts(line->str);
}

void table_finish(struct table *table, const char *if_empty)
{
    fit(table, style_screen_width());
    bool has_rows = table->cells->len > table->column_count;
    for (size_t i = 0; has_rows && i < table->cells->len; i += table->column_count)
        print_row(table, &g_array_index(table->cells, struct cell, i));
    if (!has_rows && if_empty)
        puts(if_empty);
    g_array_unref(table->cells);
    g_string_chunk_free(table->texts);
    g_string_free(table->scratch, TRUE);
    g_free(table->widths);
    g_free(table);
}
