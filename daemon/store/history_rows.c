#include "store/history_rows.h"
#include "report/format.h"
#include "store/table.h"

#include <string.h>

/* A row's numbers, and its entries in the indexes. */
#define ROW_BYTES 200

/* Failures go only when all other rows together take less than this part of history's size. */
#define ROUTINE_SHARE 10

#define NO_POLICY (REJECT_GROW + 1)

struct history_row {
    int64_t id;
    int shelf;
    struct event event;
    usec_t stored_at;
    uint64_t row_bytes, file_bytes;
};

#define ROW(field) .offset = offsetof(struct history_row, field)
#define EVENT(field) .offset = offsetof(struct history_row, event.field)

static const struct column columns[] = {
    { "id", COLUMN_INT64, ROW(id) },
    { "shelf", COLUMN_INT, ROW(shelf) },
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
    { "row_bytes", COLUMN_INT64, ROW(row_bytes) },
    { "stored_at", COLUMN_INT64, ROW(stored_at) },
    { "file_bytes", COLUMN_INT64, ROW(file_bytes) },
    { "name", COLUMN_TEXT, EVENT(name) },
    { "flow", COLUMN_INT64, EVENT(flow) },
    { "parent_run", COLUMN_INT64, EVENT(parent_run) },
    { "parent_result", COLUMN_ENUM, EVENT(parent_result), run_result_names },
    { "after_tasks", COLUMN_STRINGS, EVENT(after) },
    { "params", COLUMN_STRINGS, EVENT(params) },
    { "printed", COLUMN_INT64, EVENT(printed) },
    { "limit_met", COLUMN_ENUM, EVENT(limit), limit_met_names },
    { "max_processes", COLUMN_INT64, EVENT(max_processes) },
    { "read_bytes", COLUMN_INT64, EVENT(read_bytes) },
    { "written_bytes", COLUMN_INT64, EVENT(written_bytes) },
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
        "CREATE INDEX IF NOT EXISTS history_by_flow ON history (flow) WHERE flow > 0;"
        "CREATE INDEX IF NOT EXISTS history_by_failure ON history (shelf) WHERE shelf = 1;"
        "CREATE INDEX IF NOT EXISTS history_with_file ON history (task, shelf) WHERE file_bytes > "
        "0;"
        "CREATE TABLE IF NOT EXISTS shelves (task TEXT, shelf INTEGER, size INTEGER,"
        " row_bytes INTEGER, file_bytes INTEGER, PRIMARY KEY (task, shelf)) WITHOUT ROWID;"
        "CREATE TRIGGER IF NOT EXISTS count_in AFTER INSERT ON history BEGIN"
        " INSERT INTO shelves VALUES (new.task, new.shelf, 1, new.row_bytes, new.file_bytes)"
        "  ON CONFLICT (task, shelf) DO UPDATE SET size = size + 1,"
        "  row_bytes = row_bytes + new.row_bytes, file_bytes = file_bytes + new.file_bytes;"
        " END;"
        "CREATE TRIGGER IF NOT EXISTS count_file AFTER UPDATE OF file_bytes ON history BEGIN"
        " UPDATE shelves SET file_bytes = file_bytes - old.file_bytes + new.file_bytes"
        "  WHERE task = old.task AND shelf = old.shelf;"
        " END;"
        "CREATE TRIGGER IF NOT EXISTS count_out AFTER DELETE ON history BEGIN"
        " UPDATE shelves SET size = size - 1, row_bytes = row_bytes - old.row_bytes,"
        "  file_bytes = file_bytes - old.file_bytes WHERE task = old.task AND shelf = old.shelf;"
        " DELETE FROM shelves WHERE task = old.task AND shelf = old.shelf AND size = 0;"
        " END;",
};

void history_rows_complete(struct sql *sql)
{
    table_complete(sql, &recent);
    table_complete(sql, &history);
}

void history_rows_recount(struct sql *sql)
{
    sql_script(sql,
               "DELETE FROM shelves;"
               "INSERT INTO shelves SELECT task, shelf, count(*), sum(row_bytes), sum(file_bytes)"
               " FROM history GROUP BY task, shelf");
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
    sql_script(
        sql, "CREATE TEMP TRIGGER file_out AFTER DELETE ON history WHEN old.file_bytes > 0"
             " BEGIN SELECT note_deleted_file(old.run, old.attempt); END;"
             "CREATE TEMP TRIGGER file_cut AFTER UPDATE OF file_bytes ON history"
             " WHEN new.file_bytes = 0 BEGIN SELECT note_deleted_file(old.run, old.attempt); END");
}

bool history_rows_have_file(struct sql *sql, struct attempt_key key)
{
    return sql_number(
        sql,
        "SELECT 1 FROM history WHERE run = ?1 AND run > 0 AND attempt = ?2 AND file_bytes > 0"
        " UNION ALL SELECT 1 FROM recent WHERE run = ?1 AND attempt = ?2 AND file_bytes > 0",
        VALUES(NUMBER(key.run), NUMBER(key.attempt)));
}

void history_rows_recount_file(struct sql *sql, struct attempt_key key, uint64_t size)
{
    static const char in_recent[] =
        "UPDATE recent SET file_bytes = ?3"
        " WHERE id = (SELECT max(id) FROM recent WHERE run = ?1 AND attempt = ?2)";
    static const char in_history[] =
        "UPDATE history SET file_bytes = ?3"
        " WHERE id = (SELECT max(id) FROM history WHERE run = ?1 AND run > 0 AND attempt = ?2)";
    const struct sql_value *values = VALUES(NUMBER(key.run), NUMBER(key.attempt), NUMBER(size));
    if (sql_run(sql, in_recent, values) || sql_run(sql, in_history, values))
        return;

    /* An end that came as the daemon was leaving gets its row from the next one. */
    sql_run(sql,
            "SELECT note_deleted_file(?1, ?2) WHERE NOT EXISTS"
            " (SELECT 1 FROM runs WHERE id = ?1 AND attempt = ?2 AND state = 'starting')",
            values);
}

static enum shelf shelf_of(const struct event *event)
{
    if (event_is_failure(event))
        return SHELF_FAILED;
    return event_is_routine(event) ? SHELF_FINISHED : SHELF_NOT_RUN;
}

static size_t length_of(const char *text)
{
    return text ? strlen(text) : 0;
}

/* A page holds only whole rows, so each takes its share of what they leave empty. */
static uint64_t row_bytes_of(const struct event *event)
{
    size_t bytes = ROW_BYTES / 2 + length_of(event->task) + length_of(event->pool) +
                   length_of(event->origin) + length_of(event->text) +
                   (event->last_output ? g_bytes_get_size(event->last_output) : 0);
    for (const char *const *word = event->argv; word && *word; word++)
        bytes += strlen(*word) + 1;
    size_t rest = bytes % TABLE_PAGE_BYTES + 1;
    return bytes - rest + TABLE_PAGE_BYTES / (TABLE_PAGE_BYTES / rest) + ROW_BYTES / 2 +
           length_of(event->task);
}

void history_rows_write(struct sql *sql, struct changes *changes, struct outputs *outputs,
                        usec_t now)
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
        struct history_row row = { id, shelf_of(event), *event, now, row_bytes_of(event), 0 };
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
    if (!row.event.parent_run)
        row.event.parent_result = RESULT_OK;
    struct event *event = sql_ok(sql) ? event_copy(&row.event) : NULL;
    table_clear_row(&history, &row);
    return event;
}

bool history_rows_file(struct sql *sql, int limit)
{
    int64_t last =
        sql_number(sql, "SELECT max(id) FROM (SELECT id FROM recent ORDER BY id LIMIT ?)",
                   VALUES(NUMBER(limit)));
    if (!last)
        return false;
    sql_run(sql, "INSERT INTO history SELECT * FROM recent WHERE id <= ?", VALUES(NUMBER(last)));
    return sql_run(sql, "DELETE FROM recent WHERE id <= ?", VALUES(NUMBER(last))) == limit;
}

void history_rows_prune(struct sql *sql, usec_t before, int limit)
{
    if (history_rows_oldest(sql) < before)
        sql_run(sql,
                "DELETE FROM history WHERE stored_at < ?"
                " AND id IN (SELECT id FROM history ORDER BY id LIMIT ?)",
                VALUES(NUMBER(before), NUMBER(limit)));
}

/* A shelf that is to give up room. */
struct shrinking_shelf {
    char *task;
    int shelf;
    int64_t rows;
    bool keeps_rows; /* its files take more room than its rows, so they go first */
};

struct oldest_row {
    int64_t id; /* 0: there is none */
    usec_t stored_at;
    int64_t bytes; /* what it would give up */
};

static struct oldest_row oldest_row_of(struct sql *sql, const struct shrinking_shelf *shelf)
{
    static const char with_file[] =
        "SELECT id, stored_at, file_bytes FROM history INDEXED BY history_with_file"
        " WHERE task = ? AND shelf = ? AND file_bytes > 0 ORDER BY id LIMIT 1";
    static const char any[] =
        "SELECT id, stored_at, row_bytes + file_bytes FROM history INDEXED BY history_by_task"
        " WHERE task = ? AND shelf = ? ORDER BY id LIMIT 1";
    sqlite3_stmt *select = sql_query(sql, shelf->keeps_rows ? with_file : any,
                                     VALUES(STRING(shelf->task), NUMBER(shelf->shelf)));
    struct oldest_row row = { 0 };
    while (sql_next(sql, select))
        row = (struct oldest_row){ sqlite3_column_int64(select, 0), sqlite3_column_int64(select, 1),
                                   sqlite3_column_int64(select, 2) };
    return row;
}

/* The start, up to its slash, of the names of a user's jobs that together take over a quarter of
 * the size; or "". Else many small jobs would push out everybody else's history. */
static char *find_greedy_user(struct sql *sql, uint64_t size)
{
    sqlite3_stmt *select = sql_query(
        sql,
        "SELECT substr(task, 1, instr(task, '/')) AS start, sum(row_bytes + file_bytes) AS bytes"
        " FROM shelves WHERE start NOT IN ('', 'cron.d/', 'etc/')"
        " GROUP BY start HAVING bytes > ? ORDER BY bytes DESC LIMIT 1",
        VALUES(NUMBER(size / 4)));
    char *start = NULL;
    while (sql_next(sql, select))
        start = g_strdup((const char *)sqlite3_column_text(select, 0));
    return start ? start : g_strdup("");
}

/* By its bytes times their age. So a busy task does not push out the few rows of a daily one, and a
 * large output is not lost as soon as it is made. */
static struct shrinking_shelf choose_shelf(struct sql *sql, const char *start, bool of_failures,
                                           usec_t now)
{
    struct shrinking_shelf chosen = { 0 };
    double most = -1;
    sqlite3_stmt *select = sql_query(
        sql,
        "SELECT task, shelf, size, file_bytes > row_bytes, row_bytes + file_bytes FROM shelves"
        " WHERE (shelf = ?) = ? AND instr(task, ?) = 1 ORDER BY 5 DESC LIMIT 32",
        VALUES(NUMBER(SHELF_FAILED), NUMBER(of_failures), STRING(start)));
    while (sql_next(sql, select)) {
        struct shrinking_shelf shelf = { (char *)sqlite3_column_text(select, 0),
                                         sqlite3_column_int(select, 1),
                                         sqlite3_column_int64(select, 2),
                                         sqlite3_column_int(select, 3) };
        usec_t age = now - oldest_row_of(sql, &shelf).stored_at;
        double weight = sqlite3_column_double(select, 4) * (double)MAX(age, 1);
        if (weight > most) {
            most = weight;
            g_free(chosen.task);
            chosen = shelf;
            chosen.task = g_strdup(shelf.task);
        }
    }
    return chosen;
}

bool history_rows_shrink(struct sql *sql, uint64_t size, usec_t now, int limit)
{
    static const char bytes_but[] =
        "SELECT sum(row_bytes + file_bytes) FROM shelves WHERE shelf != ?";
    int64_t excess = sql_number(sql, bytes_but, VALUES(NUMBER(SHELF_COUNT))) - (int64_t)size;
    if (excess <= 0)
        return false;
    uint64_t routine = sql_number(sql, bytes_but, VALUES(NUMBER(SHELF_FAILED)));
    g_autofree char *start = find_greedy_user(sql, size);
    bool of_failures = !*start && routine <= size / ROUTINE_SHARE;
    struct shrinking_shelf shelf = choose_shelf(sql, start, of_failures, now);
    if (!shelf.task)
        shelf = choose_shelf(sql, start, !of_failures, now);

    /* After a part of its rows, another shelf may be the one to give. */
    int64_t most = MIN(limit, shelf.rows / 8 + 1), count = 0;
    for (struct oldest_row row; excess > 0 && count < most && (row = oldest_row_of(sql, &shelf)).id;
         count++) {
        sql_run(sql,
                shelf.keeps_rows ? "UPDATE history SET file_bytes = 0 WHERE id = ?"
                                 : "DELETE FROM history WHERE id = ?",
                VALUES(NUMBER(row.id)));
        excess -= row.bytes;
    }
    g_free(shelf.task);
    return count > 0;
}

usec_t history_rows_oldest(struct sql *sql)
{
    usec_t oldest =
        sql_number(sql, "SELECT max(stored_at, 1) FROM history ORDER BY id LIMIT 1", NULL);
    return oldest ? oldest : USEC_NEVER;
}
