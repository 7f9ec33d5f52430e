#include "ctl/table.h"

#include "report/format.h"

#include <libsmartcols.h>
#include <stdio.h>
#include <string.h>

#define GAP "  "
enum { NARROWEST_CUT = 8 };

struct table {
    const struct column *columns;
    struct libscols_table *cells;
    struct libscols_line *line;
    size_t column_count, filled;
};

struct table *table_new(const struct column *columns)
{
    struct table *table = g_new0(struct table, 1);
    table->columns = columns;
    table->cells = scols_new_table();
    scols_table_set_termforce(table->cells, SCOLS_TERMFORCE_NEVER); /* it would cut with no mark */
    scols_table_enable_colors(table->cells, tone_colour(TONE_BAD) != NULL);
    scols_table_enable_noencoding(table->cells, true);
    scols_table_set_column_separator(table->cells, GAP);
    for (; columns->title; columns++, table->column_count++) {
        int flags = (columns->is_number ? SCOLS_FL_RIGHT : 0) |
                    (columns->is_optional ? SCOLS_FL_HIDDEN : 0);
        struct libscols_column *column =
            scols_table_new_column(table->cells, columns->title, 0, flags);
        scols_cell_set_color(scols_column_get_header(column), "bold");
    }
    return table;
}

void table_add(struct table *table, enum tone tone, const char *text)
{
    size_t column = table->filled++ % table->column_count;
    if (column == 0)
        table->line = scols_table_new_line(table->cells, NULL);
    g_autofree char *printable = g_strdelimit(text_printable(text ? text : "-", -1), "\t", ' ');
    struct libscols_cell *cell = scols_line_get_cell(table->line, column);
    scols_cell_set_data(cell, printable);
    struct libscols_column *shown = scols_table_get_column(table->cells, column);
    if (text)
        scols_column_set_flags(shown, scols_column_get_flags(shown) & ~SCOLS_FL_HIDDEN);
    if (tone_colour(tone))
        scols_cell_set_color(cell, tone_colour(tone));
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

static void cut_cell(struct libscols_cell *cell, size_t width)
{
    g_autofree char *cut = style_fit(scols_cell_get_data(cell), width);
    scols_cell_set_data(cell, cut);
}

/* Cuts the column to at most limit, and returns its width. */
static size_t cut_column(struct table *table, size_t column, size_t limit)
{
    size_t width = style_width(table->columns[column].title);
    struct libscols_iter *lines = scols_new_iter(SCOLS_ITER_FORWARD);
    for (struct libscols_line *line; scols_table_next_line(table->cells, lines, &line) == 0;) {
        struct libscols_cell *cell = scols_line_get_cell(line, column);
        cut_cell(cell, limit);
        width = MAX(width, style_width(scols_cell_get_data(cell)));
    }
    scols_free_iter(lines);
    return width;
}

/* The widest columns that may be cut give way first. */
static void fit(struct table *table, size_t screen)
{
    size_t *widths = g_new(size_t, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        widths[i] = cut_column(table, i, screen);

    size_t limit = screen;
    for (; limit > NARROWEST_CUT; limit--) {
        size_t total = 0;
        for (size_t i = 0; i < table->column_count; i++)
            if (!scols_column_is_hidden(scols_table_get_column(table->cells, i)))
                total +=
                    strlen(GAP) + (table->columns[i].may_cut ? MIN(widths[i], limit) : widths[i]);
        if (total <= screen + strlen(GAP))
            break;
    }
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].may_cut)
            cut_column(table, i, limit);
    g_free(widths);
}

void table_finish(struct table *table, const char *if_empty)
{
    size_t screen = style_screen_width();
    if (screen > NARROWEST_CUT)
        fit(table, screen);
    if (table->filled)
        scols_print_table(table->cells);
    else if (if_empty)
        puts(if_empty);
    scols_unref_table(table->cells);
    g_free(table);
}
