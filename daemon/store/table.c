#include "store/table.h"

#include "base/text.h"

#include <string.h>

static void append_declaration(GString *text, const struct column *column)
{
    static const char *const declared_types[] = {
        [COLUMN_INT64] = "INTEGER", [COLUMN_INT] = "INTEGER",  [COLUMN_BOOL] = "INTEGER",
        [COLUMN_ENUM] = "TEXT",     [COLUMN_TEXT] = "TEXT",    [COLUMN_STRINGS] = "BLOB",
        [COLUMN_BYTES] = "BLOB",    [COLUMN_PADDING] = "BLOB",
    };
    g_string_append_printf(text, "%s %s", column->name, declared_types[column->type]);
}

static void add_column(struct sql *sql, const struct table *table, const struct column *column)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "ALTER TABLE %s ADD COLUMN ", table->name);
    append_declaration(text, column);
    if (column->type == COLUMN_ENUM)
        g_string_append_printf(text, " DEFAULT '%s'", column->names[0]);
    else if (column->type < COLUMN_ENUM)
        g_string_append(text, " DEFAULT 0");
    sql_script(sql, text->str);
}

static void create(struct sql *sql, const struct table *table)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "CREATE TABLE IF NOT EXISTS %s (", table->name);
    for (const struct column *column = table->columns; column->name; column++) {
        append_declaration(text, column);
        g_string_append(text, ", ");
    }
    g_string_append_printf(text, "PRIMARY KEY (%s))%s", table->columns->name,
                           table->columns->type == COLUMN_TEXT ? " WITHOUT ROWID" : "");
    sql_script(sql, text->str);
}

void table_complete(struct sql *sql, const struct table *table)
{
    create(sql, table);
    g_autoptr(GHashTable) present = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    sqlite3_stmt *select =
        sql_query(sql, "SELECT name FROM pragma_table_info(?)", VALUES(STRING(table->name)));
    while (sql_next(sql, select))
        g_hash_table_add(present, g_strdup((const char *)sqlite3_column_text(select, 0)));

    for (const struct column *column = table->columns; column->name; column++)
        if (!g_hash_table_contains(present, column->name))
            add_column(sql, table, column);
    if (table->companions)
        sql_script(sql, table->companions);
}

static const char *insert_statement(struct table *table)
{
    if (table->insert)
        return table->insert;
    g_autoptr(GString) names = g_string_new(NULL), places = g_string_new(NULL);
    for (const struct column *column = table->columns; column->name; column++) {
        g_string_append_printf(names, "%s%s", column->name, column[1].name ? ", " : "");
        g_string_append(places, column[1].name ? "?, " : "?");
    }
    g_autofree char *text =
        g_strdup_printf("REPLACE INTO %s (%s) VALUES (%s)", table->name, names->str, places->str);
    table->insert = g_intern_string(text);
    return table->insert;
}

static int bind_strings(sqlite3_stmt *statement, int index, char *const *strings)
{
    if (!strings)
        return sqlite3_bind_null(statement, index);
    GString *blob = g_string_new(NULL);
    for (; *strings; strings++)
        g_string_append_len(blob, *strings, strlen(*strings) + 1);
    size_t size = blob->len;
    return sqlite3_bind_blob64(statement, index, g_string_free(blob, FALSE), size, g_free);
}

static int bind_bytes(sqlite3_stmt *statement, int index, GBytes *bytes)
{
    if (!bytes)
        return sqlite3_bind_null(statement, index);
    size_t size;
    const void *data = g_bytes_get_data(bytes, &size);
    return sqlite3_bind_blob64(statement, index, size ? data : "", size, SQLITE_STATIC);
}

static int bind_column(sqlite3_stmt *statement, int index, const struct column *column,
                       const void *field)
{
    switch (column->type) {
    case COLUMN_INT64:
        return sqlite3_bind_int64(statement, index, *(const int64_t *)field);
    case COLUMN_INT:
        return sqlite3_bind_int(statement, index, *(const int *)field);
    case COLUMN_BOOL:
        return sqlite3_bind_int(statement, index, *(const bool *)field);
    case COLUMN_ENUM:
        return sqlite3_bind_text(statement, index, column->names[*(const unsigned *)field], -1,
                                 SQLITE_STATIC);
    case COLUMN_TEXT:
        return sqlite3_bind_text(statement, index, *(char *const *)field, -1, SQLITE_STATIC);
    case COLUMN_STRINGS:
        return bind_strings(statement, index, *(char **const *)field);
    case COLUMN_BYTES:
        return bind_bytes(statement, index, *(GBytes *const *)field);
    default:
        return sqlite3_bind_zeroblob(statement, index, TABLE_PAGE_BYTES);
    }
}

void table_put(struct sql *sql, struct table *table, const void *row)
{
    sqlite3_stmt *insert = sql_query(sql, insert_statement(table), NULL);
    for (int i = 0; sql_ok(sql) && table->columns[i].name; i++) {
        const struct column *column = &table->columns[i];
        sql_check(sql, bind_column(insert, i + 1, column, (const char *)row + column->offset));
    }
    sql_next(sql, insert);
}

static unsigned read_enum(struct sql *sql, const char *const *names, const char *name)
{
    unsigned value = word_index(names, name);
    if (name && !names[value])
        sql_fail(sql, SQLITE_CORRUPT, "a row holds an unknown keyword");
    return value;
}

static char **read_strings(const char *blob, size_t size)
{
    GPtrArray *strings = g_ptr_array_new();
    for (size_t at = 0; at < size;) {
        size_t length = strnlen(blob + at, size - at);
        g_ptr_array_add(strings, g_strndup(blob + at, length));
        at += length + 1;
    }
    g_ptr_array_add(strings, NULL);
    return (char **)g_ptr_array_free(strings, FALSE);
}

static void read_column(struct sql *sql, sqlite3_stmt *select, int index,
                        const struct column *column, void *field)
{
    bool is_null = sqlite3_column_type(select, index) == SQLITE_NULL;
    const char *data = column->type >= COLUMN_ENUM && !is_null
                           ? (const char *)sqlite3_column_text(select, index)
                           : NULL;
    size_t size = data ? sqlite3_column_bytes(select, index) : 0;

    if (column->type == COLUMN_INT64)
        *(int64_t *)field = sqlite3_column_int64(select, index);
    else if (column->type == COLUMN_INT)
        *(int *)field = sqlite3_column_int(select, index);
    else if (column->type == COLUMN_BOOL)
        *(bool *)field = sqlite3_column_int(select, index);
    else if (column->type == COLUMN_ENUM)
        *(unsigned *)field = read_enum(sql, column->names, data);
    else if (column->type == COLUMN_TEXT)
        *(char **)field = g_strdup(data);
    else if (column->type == COLUMN_STRINGS && data)
        *(char ***)field = read_strings(data, size);
    else if (column->type == COLUMN_BYTES && data)
        *(GBytes **)field = g_bytes_new(data, size);
}

/* A file has its columns in the order in which they were added, which need not be the list's. */
static const struct column *column_named(const struct table *table, const struct column *likely,
                                         const char *name)
{
    if (likely->name && strcmp(likely->name, name) == 0)
        return likely;
    for (const struct column *column = table->columns; column->name; column++)
        if (strcmp(column->name, name) == 0)
            return column;
    return NULL;
}

bool table_next(struct sql *sql, sqlite3_stmt *select, const struct table *table, void *row)
{
    if (!sql_next(sql, select))
        return false;
    const struct column *likely = table->columns;
    for (int i = 0, count = sqlite3_column_count(select); i < count; i++) {
        const struct column *column = column_named(table, likely, sqlite3_column_name(select, i));
        if (!column)
            continue;
        read_column(sql, select, i, column, (char *)row + column->offset);
        likely = column + 1;
    }
    return true;
}

bool table_get(struct sql *sql, struct table *table, int64_t key, void *row)
{
    if (!table->select) {
        g_autofree char *text =
            g_strdup_printf("SELECT * FROM %s WHERE %s = ?", table->name, table->columns->name);
        table->select = g_intern_string(text);
    }
    sqlite3_stmt *select = sql_query(sql, table->select, VALUES(NUMBER(key)));
    bool found = table_next(sql, select, table, row);
    sqlite3_reset(select);
    return found;
}

void table_clear_row(const struct table *table, void *row)
{
    for (const struct column *column = table->columns; column->name; column++) {
        void *field = (char *)row + column->offset;
        if (column->type == COLUMN_TEXT)
            g_clear_pointer((char **)field, g_free);
        else if (column->type == COLUMN_STRINGS)
            g_clear_pointer((char ***)field, g_strfreev);
        else if (column->type == COLUMN_BYTES)
            g_clear_pointer((GBytes **)field, g_bytes_unref);
    }
}
