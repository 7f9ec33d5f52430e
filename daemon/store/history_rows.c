#include "store/history_rows.h"
#include "report/format.h"
#include "store/table.h"

#include <string.h>

/* A shelf over its cap is cut to this far below it, so that most rows cause no deletion. */
#define TRIM_EXTRA 10

#define NO_POLICY (REJECT_GROW + 1)

struct history_row {
    int64_t id;
    int shelf;
    struct event event;
    uint64_t file_bytes;
};

#define EVENT(field) .offset = offsetof(struct history_row, event.field)

static const struct column columns[] = {
    { "id", COLUMN_INT64, .offset = offsetof(struct history_row, id) },
    { "shelf", COLUMN_INT, .offset = offsetof(struct history_row, shelf) },
    { "time", COLUMN_INT64, EVENT(time) },
    { "event", COLUMN_ENUM, EVENT(kind), event_kind_names },
    { "count", COLUMN_INT64, EVENT(count) },
    { "task", COLUMN_TEXT, EVENT(task) },
    { "pool", COLUMN_TEXT, EVENT(pool) },
    { "run", COLUMN_INT64, EVENT(run) },
    { "batch", COLUMN_INT64, EVENT(batch) },
    { "ends_run", COLUMN_BOOL, EVENT(ends_run) },
    { "scheduled", COLUMN_INT64, EVENT(scheduled) },
    { "attempt", COLUMN_INT, EVENT(attempt) },
    { "result", COLUMN_ENUM, EVENT(result), run_result_names },
    { "exit_status", COLUMN_INT, EVENT(exit_status) },
    { "signal", COLUMN_INT, EVENT(signal) },
    { "started", COLUMN_INT64, EVENT(started) },
    { "late", COLUMN_INT64, EVENT(late) },
    { "duration", COLUMN_INT64, EVENT(duration) },
    { "cpu", COLUMN_INT64, EVENT(cpu) },
    { "max_rss_kb", COLUMN_INT64, EVENT(max_rss_kb) },
    { "retry_in", COLUMN_INT64, EVENT(retry_in) },
    { "reason", COLUMN_TEXT, EVENT(reason) },
    { "policy", COLUMN_ENUM, EVENT(policy), reject_policy_names },
    { "dropped", COLUMN_BOOL, EVENT(dropped) },
    { "pool_size", COLUMN_INT64, EVENT(pool_size) },
    { "active", COLUMN_INT64, EVENT(active) },
    { "queued", COLUMN_INT64, EVENT(queued) },
    { "completed", COLUMN_INT64, EVENT(completed) },
    { "blocked_by", COLUMN_INT64, EVENT(blocked_by) },
    { "origin", COLUMN_TEXT, EVENT(origin) },
    { "text", COLUMN_TEXT, EVENT(text) },
    { "argv", COLUMN_STRINGS, EVENT(argv) },
    { "output", COLUMN_BYTES, EVENT(last_output) },
    { "file_bytes", COLUMN_INT64, .offset = offsetof(struct history_row, file_bytes) },
    { 0 },
};

static struct table recent = { "recent", .columns = columns };
static const struct table history = {
    "history",
    .columns = columns,
    .companions =
        "CREATE INDEX IF NOT EXISTS history_by_task ON history (task, shelf);"
        "CREATE INDEX IF NOT EXISTS history_by_run ON history (run) WHERE run > 0;"
        "CREATE INDEX IF NOT EXISTS history_by_batch ON history (batch, shelf) WHERE batch > 0;"
        "CREATE INDEX IF NOT EXISTS history_by_failure ON history (shelf) WHERE shelf = 1;"
        "CREATE TABLE IF NOT EXISTS shelves (task TEXT, shelf INTEGER, size INTEGER,"
        " PRIMARY KEY (task, shelf)) WITHOUT ROWID;"
        "CREATE TRIGGER IF NOT EXISTS count_in AFTER INSERT ON history BEGIN"
        " INSERT INTO shelves VALUES (new.task, new.shelf, 1)"
        "  ON CONFLICT (task, shelf) DO UPDATE SET size = size + 1;"
        " END;"
        "CREATE TRIGGER IF NOT EXISTS count_out AFTER DELETE ON history BEGIN"
        " UPDATE shelves SET size = size - 1 WHERE task = old.task AND shelf = old.shelf;"
        " DELETE FROM shelves WHERE task = old.task AND shelf = old.shelf AND size = 0;"
        " END;",
};

void history_rows_complete(struct sql *sql)
{
    table_complete(sql, &recent);
    table_complete(sql, &history);
}

static void note_deleted_file(sqlite3_context *call, G_GNUC_UNUSED int count,
                              sqlite3_value **values)
{
    struct attempt_key key = { sqlite3_value_int64(values[0]), sqlite3_value_int(values[1]) };
    g_array_append_vals(sqlite3_user_data(call), &key, 1);
}

void history_rows_watch_files(struct sql *sql, GArray *unwanted)
{
    if (sql_ok(sql))
        sql_check(sql, sqlite3_create_function(sql->handle, "note_deleted_file", 2, SQLITE_UTF8,
                                               unwanted, note_deleted_file, NULL, NULL));
    sql_script(sql, "CREATE TEMP TRIGGER file_out AFTER DELETE ON history WHEN old.file_bytes > 0"
                    " BEGIN SELECT note_deleted_file(old.run, old.attempt); END");
}

bool history_rows_has_attempt(struct sql *sql, uint64_t run, unsigned attempt)
{
    return sql_number(sql,
                      "SELECT 1 FROM history WHERE run = ?1 AND run > 0 AND attempt = ?2"
                      " UNION ALL SELECT 1 FROM recent WHERE run = ?1 AND attempt = ?2",
                      VALUES(NUMBER(run), NUMBER(attempt)));
}

static enum shelf shelf_of(const struct event *event)
{
    if (event_is_failure(event))
        return SHELF_FAILED;
    return event_is_routine(event) ? SHELF_FINISHED : SHELF_NOT_RUN;
}

void history_rows_write(struct sql *sql, struct changes *changes, struct outputs *outputs)
{
    if (!changes->events->len)
        return;
    int64_t id = sql_number(
        sql, "SELECT coalesce((SELECT max(id) FROM recent), (SELECT max(id) FROM history))", NULL);

    changes_sort_events(changes);
    for (guint i = 0; i < changes->events->len; i++) {
        const struct event_change *change = changes->events->pdata[i];
        const struct event *event = change->event;
        id = MAX(id + 1, event->time);
        struct history_row row = { id, shelf_of(event), *event, 0 };
        if (change->has_output) {
            uint64_t size = outputs_size(outputs, event->run, event->attempt);
            row.file_bytes = MAX(size, 1);
        }
        if (event->kind != EVENT_FINISHED)
            row.event.result = RESULT_NONE;
        if (event->kind != EVENT_REJECTED)
            row.event.policy = NO_POLICY;
        table_put(sql, &recent, &row);
    }
}

struct event *history_rows_next(struct sql *sql, sqlite3_stmt *select)
{
    struct history_row row = { 0 };
    if (!table_next(sql, select, &history, &row))
        return NULL;
    if (row.event.kind == EVENT_KIND_COUNT || !row.event.task)
        sql_fail(sql, SQLITE_CORRUPT, "a row of history is incomplete");
    if (row.event.kind != EVENT_REJECTED)
        row.event.policy = REJECT_ABORT;
    struct event *event = sql_ok(sql) ? event_copy(&row.event) : NULL;
    table_clear_row(&history, &row);
    return event;
}

/* Only the shelves that the rows of `recent` up to last went to can be over their cap. */
static void trim_shelves(struct sql *sql, int64_t last)
{
    sqlite3_stmt *touched = sql_query(sql, "SELECT DISTINCT task, shelf FROM recent WHERE id <= ?",
                                      VALUES(NUMBER(last)));
    while (sql_next(sql, touched)) {
        const char *task = (const char *)sqlite3_column_text(touched, 0);
        int shelf = sqlite3_column_int(touched, 1);
        int64_t cap = g_strcmp0(task, TASK_SUBMITTED) == 0 ? HISTORY_CAP_SUBMITTED : HISTORY_CAP;
        int64_t size = sql_number(sql, "SELECT size FROM shelves WHERE task = ? AND shelf = ?",
                                  VALUES(STRING(task), NUMBER(shelf)));
        if (size > cap)
            sql_run(sql,
                    "DELETE FROM history WHERE id IN"
                    " (SELECT id FROM history WHERE task = ? AND shelf = ? ORDER BY id LIMIT ?)",
                    VALUES(STRING(task), NUMBER(shelf), NUMBER(size - cap + TRIM_EXTRA)));
    }
}

bool history_rows_file(struct sql *sql, int limit)
{
    int64_t last =
        sql_number(sql, "SELECT max(id) FROM (SELECT id FROM recent ORDER BY id LIMIT ?)",
                   VALUES(NUMBER(limit)));
    if (!last)
        return false;
    sql_run(sql, "INSERT INTO history SELECT * FROM recent WHERE id <= ?", VALUES(NUMBER(last)));
    trim_shelves(sql, last);
    return sql_run(sql, "DELETE FROM recent WHERE id <= ?", VALUES(NUMBER(last))) == limit;
}

void history_rows_prune(struct sql *sql, usec_t before, int limit)
{
    if (history_rows_oldest(sql) < before)
        sql_run(sql,
                "DELETE FROM history WHERE time < ?"
                " AND id IN (SELECT id FROM history ORDER BY id LIMIT ?)",
                VALUES(NUMBER(before), NUMBER(limit)));
}

usec_t history_rows_oldest(struct sql *sql)
{
    usec_t oldest = sql_number(sql, "SELECT max(time, 1) FROM history ORDER BY id LIMIT 1", NULL);
    return oldest ? oldest : USEC_NEVER;
}
