#include "store/state_rows.h"
#include "store/run_rows.h"
#include "store/table.h"

#include <string.h>

static const char *const pause_names[] = {
    [PAUSE_NONE] = "no",
    [PAUSE_REQUEST] = "request",
    [PAUSE_FAILURES] = "failures",
    NULL,
};

/* There is only one. */
struct marks_row {
    int64_t id;
    struct saved_marks marks;
};

#define TASK(field) .offset = offsetof(struct saved_task, field)
#define MARKS(field) .offset = offsetof(struct marks_row, field)

static const struct column task_columns[] = {
    { "name", COLUMN_TEXT, TASK(name) },
    { "schedule", COLUMN_INT64, TASK(record.schedule) },
    { "position", COLUMN_INT64, TASK(record.position) },
    { "high_mark", COLUMN_INT64, TASK(record.high_mark) },
    { "boot", COLUMN_INT64, TASK(record.boot) },
    { "watched_since", COLUMN_INT64, TASK(record.watched_since) },
    { "paused", COLUMN_ENUM, TASK(record.health.paused), pause_names },
    { "overdue", COLUMN_BOOL, TASK(record.health.overdue) },
    { "failures_in_a_row", COLUMN_INT, TASK(record.health.failures_in_a_row) },
    { "last_result", COLUMN_ENUM, TASK(record.health.last_result), run_result_names },
    { "last_finished", COLUMN_INT64, TASK(record.health.last_finished) },
    { "last_duration", COLUMN_INT64, TASK(record.health.last_duration) },
    { "last_success", COLUMN_INT64, TASK(record.health.last_success) },
    { 0 },
};

static const struct column marks_columns[] = {
    { "id", COLUMN_INT64, MARKS(id) },
    { "records", COLUMN_INT64, MARKS(marks.records) },
    { "last_end", COLUMN_INT64, MARKS(marks.last_end) },
    { "restarted_at", COLUMN_INT64, MARKS(marks.restarted_at) },
    { 0 },
};

static struct table tasks = { "tasks", .columns = task_columns };
static struct table marks = { "marks", .columns = marks_columns };

void state_rows_complete(struct sql *sql)
{
    table_complete(sql, &tasks);
    table_complete(sql, &marks);
    sql_script(sql, "CREATE TABLE IF NOT EXISTS paused_pools (name TEXT PRIMARY KEY) WITHOUT ROWID;"
                    "CREATE TABLE IF NOT EXISTS ids (next INTEGER)");
    run_rows_complete(sql);
}

void state_rows_load(struct sql *sql, struct saved *saved)
{
    saved->next_id = sql_number(sql, "SELECT next FROM ids", NULL);
    if (!saved->next_id)
        sql_fail(sql, SQLITE_CORRUPT, "the next run id is missing");

    struct marks_row row = { 0 };
    table_get(sql, &marks, 0, &row);
    saved->marks = row.marks;

    sqlite3_stmt *select = sql_query(sql, "SELECT * FROM tasks", NULL);
    for (struct saved_task task = { 0 }; table_next(sql, select, &tasks, &task);
         task = (struct saved_task){ 0 })
        g_array_append_val(saved->tasks, task);

    select = sql_query(sql, "SELECT name FROM paused_pools", NULL);
    while (sql_next(sql, select))
        g_ptr_array_add(saved->paused_pools, g_strdup((char *)sqlite3_column_text(select, 0)));

    run_rows_load(sql, saved);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(struct task_change *const *)a)->name, (*(struct task_change *const *)b)->name);
}

static void write_task(void *item, void *sql)
{
    struct task_change *change = item;
    if (change->kind == CHANGE_SAVE)
        table_put(sql, &tasks, &(struct saved_task){ change->name, change->record });
    else if (change->kind == CHANGE_FORGET)
        sql_run(sql, "DELETE FROM tasks WHERE name = ?", VALUES(STRING(change->name)));
}

static void write_pool(void *name, void *paused, void *sql)
{
    sql_run(sql,
            paused ? "REPLACE INTO paused_pools VALUES (?)"
                   : "DELETE FROM paused_pools WHERE name = ?",
            VALUES(STRING(name)));
}

bool state_rows_write(struct sql *sql, const struct changes *changes, usec_t now)
{
    if (changes->id_limit)
        sql_run(sql, "UPDATE ids SET next = ?", VALUES(NUMBER(changes->id_limit)));
    if (changes->has_marks)
        table_put(sql, &marks, &(struct marks_row){ 0, changes->marks });
    g_hash_table_foreach(changes->pools, write_pool, sql);
    g_autoptr(GPtrArray) task_changes = changes_in_order(changes->tasks, compare_names);
    g_ptr_array_foreach(task_changes, write_task, sql);
    return run_rows_write(sql, changes, now);
}
