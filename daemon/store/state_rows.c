#include "store/state_rows.h"
#include "store/table.h"

#include <string.h>

static const char *const pause_names[] = {
    [PAUSE_NONE] = "no",
    [PAUSE_REQUEST] = "request",
    [PAUSE_FAILURES] = "failures",
    NULL,
};

static const char *const state_names[] = {
    [SAVED_OWED] = "owed",
    [SAVED_STARTED] = "started",
    [SAVED_FAILED] = "failed",
    NULL,
};

struct run_row {
    struct saved_run run;
    uint64_t submission;
    usec_t failed_at;
};

#define TASK(field) .offset = offsetof(struct saved_task, field)
#define RUN(field) .offset = offsetof(struct run_row, field)
#define SUBMISSION(field) .offset = offsetof(struct submission, field)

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

static const struct column run_columns[] = {
    { "id", COLUMN_INT64, RUN(run.spec.id) },
    { "submission", COLUMN_INT64, RUN(submission) },
    { "task", COLUMN_TEXT, RUN(run.task) },
    { "state", COLUMN_ENUM, RUN(run.state), state_names },
    { "started", COLUMN_INT64, RUN(run.started) },
    { "failed_at", COLUMN_INT64, RUN(failed_at) },
    { "scheduled", COLUMN_INT64, RUN(run.spec.scheduled) },
    { "not_before", COLUMN_INT64, RUN(run.spec.not_before) },
    { "after_run", COLUMN_INT64, RUN(run.spec.after) },
    { "attempt", COLUMN_INT, RUN(run.spec.attempt) },
    { "origin", COLUMN_TEXT, RUN(run.spec.origin) },
    { "parent_task", COLUMN_TEXT, RUN(run.spec.parent_task) },
    { "parent_run", COLUMN_INT64, RUN(run.spec.parent_run) },
    { "parent_result", COLUMN_ENUM, RUN(run.spec.parent_result), run_result_names },
    { "argv", COLUMN_STRINGS, RUN(run.spec.argv) },
    { "input", COLUMN_BYTES, RUN(run.spec.input) },
    { 0 },
};

/* SQLite leaves stale copies of the rows that it moves between pages, even with secure_delete.
 * It never moves overflow pages, so the padding keeps the environment on those. */
static const struct column submission_columns[] = {
    { "id", COLUMN_INT64, SUBMISSION(id) },
    { "is_batch", COLUMN_BOOL, SUBMISSION(is_batch) },
    { "fail_fast", COLUMN_BOOL, SUBMISSION(fail_fast) },
    { "origin", COLUMN_TEXT, SUBMISSION(origin) },
    { "pool", COLUMN_TEXT, SUBMISSION(pool) },
    { "priority", COLUMN_INT, SUBMISSION(priority) },
    { "timeout", COLUMN_INT64, SUBMISSION(timeout) },
    { "directory", COLUMN_TEXT, SUBMISSION(directory) },
    { "umask", COLUMN_INT, SUBMISSION(umask) },
    { "padding", COLUMN_PADDING, .offset = 0 },
    { "env", COLUMN_STRINGS, SUBMISSION(env) },
    { 0 },
};

static struct table tasks = { "tasks", .columns = task_columns };
static struct table runs = { "runs", .columns = run_columns };
static struct table submissions = { "submissions", .columns = submission_columns };

void state_rows_create(struct sql *sql)
{
    table_create(sql, &tasks);
    table_create(sql, &runs);
    table_create(sql, &submissions);
    sql_script(sql, "CREATE INDEX runs_by_failure ON runs (failed_at) WHERE failed_at > 0;"
                    "CREATE TABLE paused_pools (name TEXT PRIMARY KEY) WITHOUT ROWID;"
                    "CREATE TABLE ids (next INTEGER);"
                    "INSERT INTO ids VALUES (1);");
}

static struct submission *load_submission(struct sql *sql, uint64_t id)
{
    struct submission *submission = submission_new();
    sqlite3_stmt *select =
        sql_query(sql, "SELECT * FROM submissions WHERE id = ?", VALUES(NUMBER(id)));
    if (!table_next(sql, select, &submissions, submission))
        sql_fail(sql, SQLITE_CORRUPT, "a run's submission is missing");
    sqlite3_reset(select);
    return submission;
}

/* A submission's runs have consecutive ids, so in id order they come together. */
static void load_runs(struct sql *sql, sqlite3_stmt *select, GArray *loaded)
{
    struct submission *shared = NULL;
    for (struct run_row row = { 0 }; table_next(sql, select, &runs, &row);
         row = (struct run_row){ 0 }) {
        if (!row.run.task)
            sql_fail(sql, SQLITE_CORRUPT, "a run has no task");
        if (row.submission && shared && shared->id == row.submission)
            row.run.spec.submission = submission_ref(shared);
        else if (row.submission)
            row.run.spec.submission = shared = load_submission(sql, row.submission);
        g_array_append_val(loaded, row.run);
    }
}

void state_rows_load(struct sql *sql, struct saved *saved)
{
    saved->next_id = sql_number(sql, "SELECT next FROM ids", NULL);
    if (!saved->next_id)
        sql_fail(sql, SQLITE_CORRUPT, "the next run id is missing");

    sqlite3_stmt *select = sql_query(sql, "SELECT * FROM tasks", NULL);
    for (struct saved_task task = { 0 }; table_next(sql, select, &tasks, &task);)
        g_array_append_val(saved->tasks, task);

    select = sql_query(sql, "SELECT name FROM paused_pools", NULL);
    while (sql_next(sql, select))
        g_ptr_array_add(saved->paused_pools, g_strdup((char *)sqlite3_column_text(select, 0)));

    load_runs(sql, sql_query(sql, "SELECT * FROM runs WHERE state != 'failed' ORDER BY id", NULL),
              saved->runs);
}

void state_rows_load_failed(struct sql *sql, uint64_t id, GArray *failed)
{
    /* A batch's range ends where the next submission begins. */
    static const char select[] =
        "SELECT * FROM runs WHERE id >= ?1 AND (id = ?1 OR submission = ?1) AND state = 'failed'"
        " AND id < CASE WHEN (SELECT is_batch FROM submissions WHERE id = ?1)"
        "  THEN coalesce((SELECT min(id) FROM submissions WHERE id > ?1), ?2) ELSE ?1 + 1 END"
        " ORDER BY id";
    load_runs(sql, sql_query(sql, select, VALUES(NUMBER(id), NUMBER(INT64_MAX))), failed);
}

/* In key order, a large write touches each page once. */
static GPtrArray *sorted_values(GHashTable *table, GCompareFunc compare)
{
    GPtrArray *values = g_ptr_array_sized_new(g_hash_table_size(table));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);)
        g_ptr_array_add(values, value);
    g_ptr_array_sort(values, compare);
    return values;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(struct task_change *const *)a)->name, (*(struct task_change *const *)b)->name);
}

static int compare_ids(const void *a, const void *b)
{
    uint64_t first = (*(struct run_change *const *)a)->id;
    uint64_t second = (*(struct run_change *const *)b)->id;
    return (first > second) - (first < second);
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

/* *stored is the submission that is known to have its row. */
static void put_run(struct sql *sql, const struct saved_run *run, usec_t now, uint64_t *stored)
{
    const struct submission *submission = run->spec.submission;
    struct run_row row = { *run, submission ? submission->id : 0,
                           run->state == SAVED_FAILED ? now : 0 };
    table_put(sql, &runs, &row);

    if (!submission || submission->id == *stored)
        return;
    *stored = submission->id;
    if (!sql_number(sql, "SELECT 1 FROM submissions WHERE id = ?", VALUES(NUMBER(*stored))))
        table_put(sql, &submissions, submission);
}

/* A submission goes with its last run. Its runs have the ids from its own on, so it has none left
 * if the first run from there belongs to something else. Returns true if it went. */
static bool delete_run(struct sql *sql, uint64_t id)
{
    uint64_t submission =
        sql_number(sql, "SELECT submission FROM runs WHERE id = ?", VALUES(NUMBER(id)));
    sql_run(sql, "DELETE FROM runs WHERE id = ?", VALUES(NUMBER(id)));
    if (!submission)
        return false;
    uint64_t next = sql_number(sql, "SELECT submission FROM runs WHERE id >= ? ORDER BY id LIMIT 1",
                               VALUES(NUMBER(submission)));
    return next != submission &&
           sql_run(sql, "DELETE FROM submissions WHERE id = ?", VALUES(NUMBER(submission)));
}

bool state_rows_write(struct sql *sql, const struct changes *changes, usec_t now)
{
    if (changes->id_limit)
        sql_run(sql, "UPDATE ids SET next = ?", VALUES(NUMBER(changes->id_limit)));
    g_hash_table_foreach(changes->pools, write_pool, sql);
    g_autoptr(GPtrArray) task_changes = sorted_values(changes->tasks, compare_names);
    g_ptr_array_foreach(task_changes, write_task, sql);

    g_autoptr(GPtrArray) run_changes = sorted_values(changes->runs, compare_ids);
    bool erased = false;
    uint64_t stored = 0;
    for (guint i = 0; i < run_changes->len; i++) {
        const struct run_change *change = run_changes->pdata[i];
        if (change->kind == CHANGE_SAVE)
            put_run(sql, &change->run, now, &stored);
        else
            erased |= delete_run(sql, change->id);
    }
    return erased;
}

bool state_rows_prune_failed(struct sql *sql, usec_t before, int limit)
{
    bool erased = false;
    for (int i = 0; i < limit; i++) {
        uint64_t id = sql_number(sql, "SELECT id FROM runs WHERE failed_at > 0 AND failed_at < ?",
                                 VALUES(NUMBER(before)));
        if (!id)
            break;
        erased |= delete_run(sql, id);
    }
    return erased;
}

usec_t state_rows_oldest_failed(struct sql *sql)
{
    usec_t oldest = sql_number(sql, "SELECT min(failed_at) FROM runs WHERE failed_at > 0", NULL);
    return oldest ? oldest : USEC_NEVER;
}
