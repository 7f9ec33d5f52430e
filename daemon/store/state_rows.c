#include "store/state_rows.h"

#include "store/run_rows.h"
#include "store/table.h"

#include <string.h>

/* A path need not be UTF-8. SQLite keeps and compares the bytes of a text as they are. */
static void seen_files_complete(struct sql *sql)
{
    sql_script(sql, "CREATE TABLE IF NOT EXISTS seen_files"
                    " (task TEXT, path TEXT, stamp INTEGER, PRIMARY KEY (task, path))"
                    " WITHOUT ROWID");
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp((*(struct file_change *const *)a)->path, (*(struct file_change *const *)b)->path);
}

static void seen_files_write(struct sql *sql, const struct changes *changes)
{
    g_autoptr(GPtrArray) files = changes_in_order(changes->files, compare_paths);
    for (guint i = 0; i < files->len; i++) {
        const struct file_change *file = files->pdata[i];
        sql_run(sql,
                file->stamp ? "REPLACE INTO seen_files VALUES (?, ?, ?)"
                            : "DELETE FROM seen_files WHERE task = ? AND path = ?",
                VALUES(STRING(file->task), STRING(file->path), NUMBER(file->stamp)));
    }
}

static void seen_files_forget_task(struct sql *sql, const char *task)
{
    sql_run(sql, "DELETE FROM seen_files WHERE task = ?", VALUES(STRING(task)));
}

void seen_files_read(struct sql *sql, const char *task, seen_file_found *found, void *context)
{
    /* A full disk may have kept the writer from making it. */
    if (!sql_number(sql, "SELECT 1 FROM sqlite_master WHERE name = 'seen_files'", NULL))
        return;
    sqlite3_stmt *select =
        sql_query(sql, "SELECT path, stamp FROM seen_files WHERE task = ?", VALUES(STRING(task)));
    while (sql_next(sql, select))
        found(context, &(struct seen_file){ (const char *)sqlite3_column_text(select, 0),
                                            sqlite3_column_int64(select, 1) });
}

static const char *const pause_names[] = {
    [PAUSE_NONE] = "no",
    [PAUSE_REQUEST] = "request",
    [PAUSE_FAILURES] = "failures",
    [PAUSE_ALL] = "all",
    NULL,
};

/* There is only one. */
struct marks_row {
    int64_t id;
    struct saved_marks marks;
};

#define TASK(field) .offset = offsetof(struct saved_task, field)
#define POOL(field) .offset = offsetof(struct saved_pool, field)
#define ALERT(field) .offset = offsetof(struct alert_record, field)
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
    { "usual_duration", COLUMN_INT64, TASK(record.usual_duration) },
    { "stretch_end_1", COLUMN_INT64, TASK(record.stretch_ends[0]) },
    { "stretch_end_2", COLUMN_INT64, TASK(record.stretch_ends[1]) },
    { "stretch_end_3", COLUMN_INT64, TASK(record.stretch_ends[2]) },
    { "paused_until", COLUMN_INT64, TASK(record.health.paused_until) },
    { "first_run", COLUMN_INT64, TASK(record.tenure.first_run) },
    { "began", COLUMN_INT64, TASK(record.tenure.began) },
    { "owner", COLUMN_INT, TASK(record.tenure.owner) },
    { "follows_other_owner", COLUMN_BOOL, TASK(record.tenure.follows_other_owner) },
    { 0 },
};

static const struct column pool_columns[] = {
    { "name", COLUMN_TEXT, POOL(name) },
    { "paused", COLUMN_BOOL, POOL(record.paused) },
    { "until", COLUMN_INT64, POOL(record.until) },
    { "core", COLUMN_INT, POOL(record.core) },
    { "max", COLUMN_INT, POOL(record.max) },
    { "configured_core", COLUMN_INT, POOL(record.configured_core) },
    { "configured_max", COLUMN_INT, POOL(record.configured_max) },
    { 0 },
};

static const struct column marks_columns[] = {
    { "id", COLUMN_INT64, MARKS(id) },
    { "records", COLUMN_INT64, MARKS(marks.records) },
    { "last_end", COLUMN_INT64, MARKS(marks.last_end) },
    { "restarted_at", COLUMN_INT64, MARKS(marks.restarted_at) },
    { 0 },
};

static const struct column alert_columns[] = {
    { "name", COLUMN_TEXT, ALERT(name) },
    { "reason", COLUMN_ENUM, ALERT(reason), alert_reason_names },
    { "text", COLUMN_TEXT, ALERT(text) },
    { "output", COLUMN_TEXT, ALERT(output) },
    { "run", COLUMN_INT64, ALERT(run) },
    { "last_wrong", COLUMN_INT64, ALERT(last_wrong) },
    { "since", COLUMN_INT64, ALERT(since) },
    { "count", COLUMN_INT64, ALERT(count) },
    { "reasons", COLUMN_INT, ALERT(reasons) },
    { "has_news", COLUMN_BOOL, ALERT(has_news) },
    { "told_at", COLUMN_INT64, ALERT(told_at) },
    { "recovered_at", COLUMN_INT64, ALERT(recovered_at) },
    { "recovery", COLUMN_TEXT, ALERT(recovery) },
    { "settle", COLUMN_INT64, ALERT(settle) },
    { "closed_at", COLUMN_INT64, ALERT(closed_at) },
    { 0 },
};

static struct table alerts = { "alerts", .columns = alert_columns };
static struct table tasks = { "tasks", .columns = task_columns };
static struct table pools = { "pools", .columns = pool_columns };
static struct table marks = { "marks", .columns = marks_columns };

void state_rows_complete(struct sql *sql)
{
    table_complete(sql, &tasks);
    table_complete(sql, &marks);
    table_complete(sql, &alerts);
    table_complete(sql, &pools);
    sql_script(sql, "CREATE TABLE IF NOT EXISTS ids (next INTEGER)");
    seen_files_complete(sql);
    run_rows_complete(sql);
}

static void load_all(struct sql *sql, const char *query, const struct table *table, GArray *rows)
{
    size_t size = g_array_get_element_size(rows);
    g_autofree void *row = g_malloc(size);
    sqlite3_stmt *select = sql_query(sql, query, NULL);
    while (table_next(sql, select, table, memset(row, 0, size)))
        g_array_append_vals(rows, row, 1);
}

void state_rows_load(struct sql *sql, struct saved *saved)
{
    saved->next_id = sql_number(sql, "SELECT next FROM ids", NULL);
    if (!saved->next_id)
        sql_fail(sql, SQLITE_CORRUPT, "the next run id is missing");

    struct marks_row row = { 0 };
    table_get(sql, &marks, 0, &row);
    saved->marks = row.marks;

    load_all(sql, "SELECT * FROM tasks", &tasks, saved->tasks);
    load_all(sql, "SELECT * FROM pools", &pools, saved->pools);
    load_all(sql, "SELECT * FROM alerts ORDER BY last_wrong", &alerts, saved->alerts);
    run_rows_load(sql, saved);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(struct task_change *const *)a)->name, (*(struct task_change *const *)b)->name);
}

static void write_task(void *item, void *sql)
{
    struct task_change *change = item;
    if (change->kind == CHANGE_SAVE) {
        table_put(sql, &tasks, &(struct saved_task){ change->name, change->record });
    } else if (change->kind == CHANGE_FORGET) {
        sql_run(sql, "DELETE FROM tasks WHERE name = ?", VALUES(STRING(change->name)));
        seen_files_forget_task(sql, change->name);
    }
}

static void write_pool(void *name, void *record, void *sql)
{
    if (record)
        table_put(sql, &pools, &(struct saved_pool){ name, *(struct pool_record *)record });
    else
        sql_run(sql, "DELETE FROM pools WHERE name = ?", VALUES(STRING(name)));
}

static void write_alert(void *name, void *record, void *sql)
{
    if (record)
        table_put(sql, &alerts, record);
    else
        sql_run(sql, "DELETE FROM alerts WHERE name = ?", VALUES(STRING(name)));
}

bool state_rows_write(struct sql *sql, const struct changes *changes, usec_t now)
{
    if (changes->id_limit)
        sql_run(sql, "UPDATE ids SET next = ?", VALUES(NUMBER(changes->id_limit)));
    if (changes->has_marks)
        table_put(sql, &marks, &(struct marks_row){ 0, changes->marks });
    g_hash_table_foreach(changes->pools, write_pool, sql);
    g_hash_table_foreach(changes->alerts, write_alert, sql);
    seen_files_write(sql, changes);
    g_autoptr(GPtrArray) task_changes = changes_in_order(changes->tasks, compare_names);
    g_ptr_array_foreach(task_changes, write_task, sql);
    return run_rows_write(sql, changes, now);
}
