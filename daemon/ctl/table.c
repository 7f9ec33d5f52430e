#include "ctl/table.h"

#include "report/format.h"

#include <libsmartcols.h>
#include <stdio.h>
#include <unistd.h>

struct table {
    struct libscols_table *cells;
    struct libscols_line *line;
    size_t column_count, filled;
};

struct table *table_new(const struct column *columns)
{
    struct table *table = g_new0(struct table, 1);
    table->cells = scols_new_table();
    scols_table_enable_colors(table->cells, tone_colour(TONE_BAD) != NULL);
    scols_table_enable_noencoding(table->cells, true);
    scols_table_set_column_separator(table->cells, "  ");
    for (; columns->title; columns++, table->column_count++) {
        int flags = (columns->is_number ? SCOLS_FL_RIGHT : 0) |
                    (columns->may_cut && isatty(STDOUT_FILENO) ? SCOLS_FL_TRUNC : 0);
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

void table_finish(struct table *table, const char *if_empty)
{
    if (table->filled)
        scols_print_table(table->cells);
    else if (if_empty)
        puts(if_empty);
    scols_unref_table(table->cells);
    g_free(table);
}
