/* A submission has one row in `submissions`, which never changes, and one in `batches`. Its runs
 * and commands have consecutive ids from its own on, so they are found without an index. */
#include "store/run_rows.h"
#include "store/table.h"

#define COMMANDS_PER_DISCARD 2000

static const char *const state_names[] = {
    [SAVED_OWED] = "owed",   [SAVED_STARTING] = "starting", [SAVED_STARTED] = "started",
    [SAVED_ENDED] = "ended", [SAVED_FAILED] = "failed",     NULL,
};

struct run_row {
    struct saved_run run;
    uint64_t submission;
    usec_t failed_at;
};

struct batch_row {
    uint64_t id;
    struct saved_batch batch;
};

#define RUN(field) .offset = offsetof(struct run_row, field)
#define BATCH(field) .offset = offsetof(struct batch_row, field)
#define SUBMISSION(field) .offset = offsetof(struct submission, field)

static const struct column run_columns[] = {
    { "id", COLUMN_INT64, RUN(run.spec.id) },
    { "submission", COLUMN_INT64, RUN(submission) },
    { "task", COLUMN_TEXT, RUN(run.task) },
    { "state", COLUMN_ENUM, RUN(run.state), state_names },
    { "started", COLUMN_INT64, RUN(run.started) },
    { "failed_at", COLUMN_INT64, RUN(failed_at) },
    { "scheduled", COLUMN_INT64, RUN(run.spec.scheduled) },
    { "not_before", COLUMN_INT64, RUN(run.spec.not_before) },
    { "attempt", COLUMN_INT, RUN(run.spec.attempt) },
    { "origin", COLUMN_TEXT, RUN(run.spec.origin) },
    { "parent_task", COLUMN_TEXT, RUN(run.spec.parent_task) },
    { "parent_run", COLUMN_INT64, RUN(run.spec.parent_run) },
    { "parent_result", COLUMN_ENUM, RUN(run.spec.parent_result), run_result_names },
    { "argv", COLUMN_STRINGS, RUN(run.spec.argv) },
    { "input", COLUMN_BYTES, RUN(run.spec.input) },
    { "cause", COLUMN_ENUM, RUN(run.spec.cause), run_cause_names },
    { "cancelled", COLUMN_BOOL, RUN(run.cancelled) },
    { "lease", COLUMN_INT64, RUN(run.lease) },
    { "first_attempt", COLUMN_INT, RUN(run.spec.first_attempt) },
    { "flow", COLUMN_INT64, RUN(run.spec.flow) },
    { "after_tasks", COLUMN_STRINGS, RUN(run.spec.after) },
    { "params", COLUMN_STRINGS, RUN(run.spec.params) },
    { "locks", COLUMN_STRINGS, RUN(run.locks) },
    { "shared_locks", COLUMN_STRINGS, RUN(run.shared_locks) },
    { "has_succeeded", COLUMN_BOOL, RUN(run.has_succeeded) },
    { "fails_flow", COLUMN_BOOL, RUN(run.fails_flow) },
    { "printed", COLUMN_INT64, RUN(run.printed) },
    { "is_handed_off", COLUMN_BOOL, RUN(run.is_handed_off) },
    { 0 },
};

static const struct column batch_columns[] = {
    { "id", COLUMN_INT64, BATCH(id) },
    { "last_run", COLUMN_INT64, BATCH(batch.last_run) },
    { "scheduled", COLUMN_INT64, BATCH(batch.scheduled) },
    { "not_before", COLUMN_INT64, BATCH(batch.not_before) },
    { "failed_parent", COLUMN_INT64, BATCH(batch.failed_parent) },
    { "accepted", COLUMN_BOOL, BATCH(batch.accepted) },
    { "cancelled_by", COLUMN_TEXT, BATCH(batch.cancelled_by) },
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
    { "after_runs", COLUMN_STRINGS, SUBMISSION(after) },
    { "name", COLUMN_TEXT, SUBMISSION(name) },
    { "retries", COLUMN_INT, SUBMISSION(retries) },
    { "delay", COLUMN_INT64, SUBMISSION(delay) },
    { 0 },
};

static struct table runs = {
    "runs",
    .columns = run_columns,
    .companions =
        "CREATE INDEX IF NOT EXISTS runs_by_failure ON runs (failed_at) WHERE failed_at > 0;"
        "CREATE INDEX IF NOT EXISTS runs_unfinished ON runs (id) WHERE failed_at = 0",
};
static struct table batches = {
    "batches",
    .columns = batch_columns,
    .companions =
        "CREATE INDEX IF NOT EXISTS batches_unaccepted ON batches (id) WHERE NOT accepted",
};
static struct table submissions = { "submissions", .columns = submission_columns };

void run_rows_complete(struct sql *sql)
{
    table_complete(sql, &runs);
    table_complete(sql, &batches);
    table_complete(sql, &submissions);
    sql_script(sql, "CREATE TABLE IF NOT EXISTS commands"
                    " (id INTEGER PRIMARY KEY, submission INTEGER, attempt INTEGER, text BLOB)");
}

/* Loading */

/* Fills all but the commands. */
static void load_batch(struct sql *sql, uint64_t id, struct saved_batch *batch)
{
    struct batch_row row = {
        .batch = { .submission = submission_new(), .commands = batch->commands },
    };
    if (!table_get(sql, &batches, id, &row) ||
        !table_get(sql, &submissions, id, row.batch.submission))
        sql_fail(sql, SQLITE_CORRUPT, "a run's submission is missing");
    *batch = row.batch;
}

/* Adds rows of an id, an attempt and a text or argv. Of a batch's argv, the last word is the line.
 */
static void load_commands(struct sql *sql, sqlite3_stmt *select, struct saved_batch *batch)
{
    while (sql_next(sql, select)) {
        const char *text = sqlite3_column_blob(select, 2);
        size_t size = sqlite3_column_bytes(select, 2);
        if (!size || text[size - 1]) {
            sql_fail(sql, SQLITE_CORRUPT, "a command is incomplete");
            continue;
        }
        const char *gap = batch->submission->is_batch ? memrchr(text, 0, size - 1) : NULL;
        const char *start = gap ? gap + 1 : text;
        command_list_add(batch->commands, (struct queued_command){ sqlite3_column_int64(select, 0),
                                                                   sqlite3_column_int(select, 1),
                                                                   text + size - start, start });
    }
}

static uint64_t next_submission_with_commands(struct sql *sql, uint64_t after)
{
    return sql_number(sql, "SELECT submission FROM commands WHERE id > ? ORDER BY id LIMIT 1",
                      VALUES(NUMBER(after)));
}

/* Adds the batch, unless it was never accepted. Returns the last id that belongs to it. */
static uint64_t add_batch(struct sql *sql, uint64_t id, GArray *loaded)
{
    bool has_commands = next_submission_with_commands(sql, id - 1) == id;
    struct saved_batch batch = { .commands = has_commands ? NULL : command_list_new() };
    load_batch(sql, id, &batch);
    uint64_t last = MAX(batch.last_run, id);
    if (batch.accepted)
        g_array_append_val(loaded, batch);
    else
        saved_batch_clear(&batch);
    return last;
}

/* Adds the batches that have a command, up to the id `until`. *done is the last id dealt with. */
static void add_batches(struct sql *sql, uint64_t *done, uint64_t until, GArray *loaded)
{
    for (uint64_t id; (id = next_submission_with_commands(sql, *done)) && id <= until;) {
        if (id <= *done)
            sql_fail(sql, SQLITE_CORRUPT, "a command lies outside its batch");
        *done = add_batch(sql, id, loaded);
    }
}

/* A new reference. Runs come by id, so theirs is the last batch, or one after it. */
static struct submission *submission_of_run(struct sql *sql, uint64_t id, uint64_t *done,
                                            GArray *loaded)
{
    add_batches(sql, done, id, loaded);
    if (*done < id)
        *done = add_batch(sql, id, loaded);
    struct submission *last =
        loaded->len ? g_array_index(loaded, struct saved_batch, loaded->len - 1).submission : NULL;
    return last && last->id == id ? submission_ref(last) : NULL;
}

void run_rows_load(struct sql *sql, struct saved *saved)
{
    uint64_t done = 0;
    sqlite3_stmt *select = sql_query(
        sql, "SELECT * FROM runs INDEXED BY runs_unfinished WHERE failed_at = 0 ORDER BY id", NULL);
    for (struct run_row row = { 0 }; table_next(sql, select, &runs, &row);
         row = (struct run_row){ 0 }) {
        if (row.submission)
            row.run.spec.submission = submission_of_run(sql, row.submission, &done, saved->batches);
        if (!row.run.task || (row.submission && !row.run.spec.submission))
            sql_fail(sql, SQLITE_CORRUPT, "a run has no task, or no submission");
        g_array_append_val(saved->runs, row.run);
    }
    add_batches(sql, &done, INT64_MAX, saved->batches);
}

void run_rows_load_commands(struct sql *sql, struct saved *saved)
{
    static const char query[] = "SELECT id, attempt, text FROM commands WHERE id BETWEEN ? AND ?";
    for (guint i = 0; i < saved->batches->len; i++) {
        struct saved_batch *batch = &g_array_index(saved->batches, struct saved_batch, i);
        uint64_t first = batch->submission->id, last = MAX(batch->last_run, first);
        if (batch->commands)
            continue;
        batch->commands = command_list_new();
        load_commands(sql, sql_query(sql, query, VALUES(NUMBER(first), NUMBER(last))), batch);
    }
}

static uint64_t submission_of(struct sql *sql, uint64_t run)
{
    return sql_number(sql, "SELECT submission FROM runs WHERE id = ?", VALUES(NUMBER(run)));
}

void run_rows_load_failed(struct sql *sql, uint64_t id, size_t limit, struct saved_batch *failed)
{
    uint64_t last_run =
        sql_number(sql, "SELECT last_run FROM batches WHERE id = ?", VALUES(NUMBER(id)));
    uint64_t submission = last_run ? id : submission_of(sql, id);
    if (!submission)
        return;
    load_batch(sql, submission, failed);
    load_commands(
        sql,
        sql_query(sql,
                  "SELECT id, attempt, argv FROM runs"
                  " WHERE id BETWEEN ? AND ? AND failed_at > 0"
                  " AND NOT EXISTS (SELECT 1 FROM commands WHERE id = runs.id) ORDER BY id LIMIT ?",
                  VALUES(NUMBER(id), NUMBER(MAX(last_run, id)), NUMBER(limit ? limit : INT64_MAX))),
        failed);
    if (!failed->commands->items->len)
        g_clear_pointer(&failed->submission, submission_unref);
}

/* Writing */

/* Notes a submission that may have nothing left. */
static void note_maybe_empty(GArray *maybe_empty, uint64_t id)
{
    if (id &&
        (!maybe_empty->len || g_array_index(maybe_empty, uint64_t, maybe_empty->len - 1) != id))
        g_array_append_val(maybe_empty, id);
}

/* It has nothing left if the first run and command from its id on belong to something else. */
static bool delete_if_empty(struct sql *sql, uint64_t id)
{
    uint64_t next = sql_number(sql, "SELECT submission FROM runs WHERE id >= ? ORDER BY id LIMIT 1",
                               VALUES(NUMBER(id)));
    if (next == id || next_submission_with_commands(sql, id - 1) == id)
        return false;
    sql_run(sql, "DELETE FROM batches WHERE id = ?", VALUES(NUMBER(id)));
    return sql_run(sql, "DELETE FROM submissions WHERE id = ?", VALUES(NUMBER(id)));
}

/* Consumes the array. Returns true if it deleted any. */
static bool delete_empty(struct sql *sql, GArray *maybe_empty)
{
    bool deleted = false;
    for (guint i = 0; i < maybe_empty->len; i++)
        deleted |= delete_if_empty(sql, g_array_index(maybe_empty, uint64_t, i));
    g_array_unref(maybe_empty);
    return deleted;
}

static void put_batch(struct sql *sql, const struct saved_batch *batch)
{
    uint64_t id = batch->submission->id;
    table_put(sql, &batches, &(struct batch_row){ id, *batch });
    if (!sql_number(sql, "SELECT 1 FROM submissions WHERE id = ?", VALUES(NUMBER(id))))
        table_put(sql, &submissions, batch->submission);
}

static void put_commands(struct sql *sql, const struct command_change *change)
{
    sqlite3_stmt *insert = sql_query(sql, "REPLACE INTO commands VALUES (?, ?, ?, ?)", NULL);
    for (size_t i = 0; sql_ok(sql) && i < change->count; i++) {
        const struct queued_command *command = command_list_at(change->list, change->first + i);
        sqlite3_bind_int64(insert, 1, command->id);
        sqlite3_bind_int64(insert, 2, change->submission);
        sqlite3_bind_int64(insert, 3, command->attempt);
        sql_check(sql, sqlite3_bind_blob(insert, 4, command->text, command->size, SQLITE_STATIC));
        sql_next(sql, insert);
    }
}

static void delete_commands(struct sql *sql, uint64_t first, uint64_t count)
{
    sql_run(sql, "DELETE FROM commands WHERE id >= ? AND id < ?",
            VALUES(NUMBER(first), NUMBER(first + count)));
}

static void delete_command(struct sql *sql, uint64_t id)
{
    sql_run(sql, "DELETE FROM commands WHERE id = ?", VALUES(NUMBER(id)));
}

static void put_run(struct sql *sql, const struct run_change *change, usec_t now)
{
    const struct saved_run *run = &change->run;
    struct submission *submission = run->spec.submission;
    table_put(sql, &runs,
              &(struct run_row){ *run, submission ? submission->id : 0,
                                 run->state == SAVED_FAILED ? now : 0 });
    if (!submission)
        return;
    if (!change->keeps_command)
        delete_command(sql, change->id);

    /* Its batch may have been forgotten a moment ago, and no run can be loaded without one. */
    if (!sql_number(sql, "SELECT 1 FROM batches WHERE id = ? AND last_run >= ?",
                    VALUES(NUMBER(submission->id), NUMBER(change->id))))
        put_batch(sql, &(struct saved_batch){ submission, change->id, .accepted = true });
}

static void delete_run(struct sql *sql, uint64_t id, GArray *maybe_empty)
{
    note_maybe_empty(maybe_empty, submission_of(sql, id));
    sql_run(sql, "DELETE FROM runs WHERE id = ?", VALUES(NUMBER(id)));
}

static void forget_run(struct sql *sql, const struct run_change *change, GArray *maybe_empty)
{
    delete_run(sql, change->id, maybe_empty);
    uint64_t submission =
        sql_number(sql, "SELECT submission FROM commands WHERE id = ?", VALUES(NUMBER(change->id)));
    note_maybe_empty(maybe_empty, submission);
    if (submission && !change->keeps_command)
        delete_command(sql, change->id);
}

static int by_id(const void *a, const void *b)
{
    return compare_ids(*(void *const *)a, *(void *const *)b);
}

bool run_rows_write(struct sql *sql, const struct changes *changes, usec_t now)
{
    GArray *maybe_empty = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, changes->batches);
    for (struct saved_batch *batch; g_hash_table_iter_next(&iterator, NULL, (void **)&batch);) {
        put_batch(sql, batch);
        if (batch->accepted)
            note_maybe_empty(maybe_empty, batch->submission->id);
    }

    for (guint i = 0; i < changes->commands->len; i++) {
        const struct command_change *change =
            &g_array_index(changes->commands, struct command_change, i);
        if (change->list) {
            put_commands(sql, change);
        } else {
            delete_commands(sql, change->first, change->count);
            note_maybe_empty(maybe_empty, change->submission);
        }
    }

    g_autoptr(GPtrArray) run_changes = changes_in_order(changes->runs, by_id);
    for (guint i = 0; i < run_changes->len; i++) {
        const struct run_change *change = run_changes->pdata[i];
        if (change->kind == CHANGE_SAVE)
            put_run(sql, change, now);
        else
            forget_run(sql, change, maybe_empty);
    }
    return delete_empty(sql, maybe_empty);
}

/* Tidying */

bool run_rows_prune_failed(struct sql *sql, usec_t before, int limit)
{
    GArray *maybe_empty = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (int i = 0; i < limit; i++) {
        uint64_t id = sql_number(sql, "SELECT id FROM runs WHERE failed_at > 0 AND failed_at < ?",
                                 VALUES(NUMBER(before)));
        if (!id)
            break;
        delete_run(sql, id, maybe_empty);
    }
    return delete_empty(sql, maybe_empty);
}

bool run_rows_discard(struct sql *sql, uint64_t before)
{
    uint64_t id = sql_number(sql, "SELECT id FROM batches WHERE NOT accepted AND id < ?",
                             VALUES(NUMBER(before)));
    if (!id)
        return false;
    int deleted =
        sql_run(sql,
                "DELETE FROM commands WHERE submission = ?1"
                " AND id IN (SELECT id FROM commands WHERE id >= ?1 ORDER BY id LIMIT ?2)",
                VALUES(NUMBER(id), NUMBER(COMMANDS_PER_DISCARD)));
    return delete_if_empty(sql, id) || deleted;
}

usec_t run_rows_oldest_failed(struct sql *sql)
{
    usec_t oldest = sql_number(sql, "SELECT min(failed_at) FROM runs WHERE failed_at > 0", NULL);
    return oldest ? oldest : USEC_NEVER;
}
