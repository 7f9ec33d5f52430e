#include "store/salvage.h"

#include "store/history_rows.h"
#include "store/state_file.h"

struct transfer {
    struct sql *from, *to;
    const char *table;
    int64_t key; /* of the row last read, if its first column is a number */
};

static void put_row(struct transfer *transfer, sqlite3_stmt *select)
{
    int count = sqlite3_column_count(select);
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "INSERT OR IGNORE INTO \"%s\" VALUES (", transfer->table);
    for (int i = 1; i <= count; i++)
        g_string_append(text, i < count ? "?, " : "?)");
    sqlite3_stmt *insert = sql_query(transfer->to, g_intern_string(text->str), NULL);
    for (int i = 0; insert && i < count; i++)
        sqlite3_bind_value(insert, i + 1, sqlite3_column_value(select, i));
    sql_next(transfer->to, insert);
    transfer->key = sqlite3_column_int64(select, 0);
}

/* Returns false if damage has cut it short. */
static bool copy_rows(struct transfer *transfer, const char *clauses, int64_t key)
{
    g_autofree char *text = g_strdup_printf("SELECT * FROM \"%s\" %s", transfer->table, clauses);
    sqlite3_stmt *select = sql_query(transfer->from, g_intern_string(text), VALUES(NUMBER(key)));
    while (sql_next(transfer->from, select))
        put_row(transfer, select);
    bool is_whole = sql_ok(transfer->from);
    sql_recover(transfer->from);
    return is_whole;
}

/* Jumps ever further past damage. From where it lands, it reads both ways. */
static void copy_by_id(struct transfer *transfer)
{
    for (int64_t reached = transfer->key, jump = 1; jump < INT64_MAX / 4;) {
        if (reached < 0 || reached > INT64_MAX / 2)
            return;
        int64_t start = reached + jump;
        copy_rows(transfer, "WHERE id < ? ORDER BY id DESC", start);
        transfer->key = reached;
        if (copy_rows(transfer, "WHERE id >= ? ORDER BY id", start))
            return;
        jump = transfer->key > reached ? 1 : jump * 2;
        reached = MAX(reached, transfer->key);
    }
}

static void copy_table(struct transfer *transfer)
{
    if (copy_rows(transfer, "", 0))
        return;
    if (sql_number(transfer->to, "SELECT 1 FROM pragma_table_info(?) WHERE name = 'id'",
                   VALUES(STRING(transfer->table))))
        copy_by_id(transfer);
    else
        copy_rows(transfer, "ORDER BY 1 DESC", 0);
}

void salvage_copy(struct sql *from, struct sql *to)
{
    /* This makes SQLite read a file that has been cut short. */
    sql_script(from, "PRAGMA writable_schema = ON");
    int format = state_file_format(from);
    state_file_set_layout(to);
    sql_script(to, "BEGIN");
    state_file_stamp(to, format);

    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func(g_free);
    sqlite3_stmt *select = sql_query(
        from,
        "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
        NULL);
    while (sql_next(from, select)) {
        g_ptr_array_add(tables, g_strdup((const char *)sqlite3_column_text(select, 0)));
        sql_script(to, (const char *)sqlite3_column_text(select, 1));
    }
    if (!format || !sql_ok(from))
        sql_fail(to, SQLITE_ERROR, sql_ok(from) ? "it has no tables" : from->message);

    for (guint i = 0; sql_ok(to) && i < tables->len; i++)
        copy_table(&(struct transfer){ from, to, tables->pdata[i], 0 });
    sql_script(to, "COMMIT");
}

void salvage_mend(struct sql *sql)
{
    sql_script(
        sql, "DELETE FROM batches WHERE id NOT IN (SELECT id FROM submissions);"
             "DELETE FROM runs WHERE submission > 0 AND submission NOT IN (SELECT id FROM batches);"
             "DELETE FROM commands WHERE submission NOT IN (SELECT id FROM batches);"
             "DELETE FROM batches"
             " WHERE id NOT IN (SELECT submission FROM runs UNION SELECT submission FROM commands);"
             "DELETE FROM submissions WHERE id NOT IN (SELECT id FROM batches);"
             "DELETE FROM recent WHERE id IN (SELECT id FROM history);"
             "INSERT INTO ids SELECT 1000000 + (SELECT max(id) FROM (SELECT 0 AS id"
             " UNION ALL SELECT id FROM runs UNION ALL SELECT last_run FROM batches"
             " UNION ALL SELECT run FROM history)) WHERE NOT EXISTS (SELECT 1 FROM ids)");
    history_rows_recount(sql);
}
