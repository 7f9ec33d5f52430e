/* A step moves and converts rows. It names the tables as they were in its day, and is never changed
 * once released. A table or column that starts out empty needs no step: see table_complete(). */
#include "store/migrations.h"

static const char to_format_2[] =
    "ALTER TABLE paused_pools RENAME TO pools;"
    "ALTER TABLE pools ADD COLUMN paused INTEGER DEFAULT 1;"
    "CREATE TABLE batches (id INTEGER PRIMARY KEY, last_run INTEGER, scheduled INTEGER,"
    " not_before INTEGER, failed_parent INTEGER, accepted INTEGER);"
    "CREATE TABLE commands (id INTEGER PRIMARY KEY, submission INTEGER, attempt INTEGER, text "
    "BLOB);"

    "INSERT INTO batches SELECT submission, max(id), max(scheduled), 0, 0, 1 FROM runs"
    " WHERE submission > 0 GROUP BY submission;"

    /* With min(), SQLite takes a group's other columns from the row that has the minimum. */
    "UPDATE batches"
    " SET scheduled = owed.scheduled, not_before = owed.not_before"
    " FROM (SELECT min(id), submission, scheduled, not_before FROM runs"
    "       WHERE state = 'owed' GROUP BY submission) AS owed"
    " WHERE owed.submission = batches.id;"

    /* A list of strings is a blob, in which each ends with NUL. */
    "ALTER TABLE submissions ADD COLUMN after_runs BLOB;"
    "UPDATE submissions SET after_runs = CAST(waiting.after_run || x'00' AS BLOB)"
    " FROM (SELECT submission, max(after_run) AS after_run FROM runs"
    "       WHERE after_run > 0 GROUP BY submission) AS waiting"
    " WHERE waiting.submission = submissions.id;"

    /* Owed runs become commands, but for retries, which have times of their own. A batch's commands
     * are its lines, without the 11 bytes of "/bin/sh" and "-c". */
    "INSERT INTO commands"
    " SELECT runs.id, submission, attempt, CASE WHEN is_batch THEN substr(argv, 12) ELSE argv END"
    " FROM runs CROSS JOIN batches ON batches.id = submission"
    " CROSS JOIN submissions ON submissions.id = submission"
    " WHERE state = 'owed' AND attempt = 1 AND runs.not_before = batches.not_before;"
    "DELETE FROM runs WHERE id IN (SELECT id FROM commands);"

    /* A copy without after_run: DROP COLUMN needs a later SQLite than RHEL 9 has. */
    "ALTER TABLE runs RENAME TO old_runs;"
    "CREATE TABLE runs (id INTEGER, submission INTEGER, task TEXT, state TEXT, started INTEGER,"
    " failed_at INTEGER, scheduled INTEGER, not_before INTEGER, attempt INTEGER, origin TEXT,"
    " parent_task TEXT, parent_run INTEGER, parent_result TEXT, argv BLOB, input BLOB, cause TEXT,"
    " PRIMARY KEY (id));"
    "INSERT INTO runs SELECT id, submission, task, state, started, failed_at, scheduled,"
    " not_before, attempt, origin, parent_task, parent_run, parent_result, argv, input,"
    " CASE WHEN submission > 0 THEN 'submission' WHEN parent_task NOT NULL THEN 'chain'"
    " WHEN origin NOT NULL THEN 'request' ELSE 'schedule' END FROM old_runs;"
    "DROP TABLE old_runs;"

    /* Ages now count on a clock that starts here, and history is bounded in bytes. */
    "UPDATE runs SET failed_at = 1 WHERE failed_at > 0;"
    "ALTER TABLE recent ADD COLUMN row_bytes INTEGER DEFAULT 512;"
    "ALTER TABLE history ADD COLUMN row_bytes INTEGER DEFAULT 512;"
    "ALTER TABLE shelves ADD COLUMN row_bytes INTEGER;"
    "ALTER TABLE shelves ADD COLUMN file_bytes INTEGER;"
    "UPDATE shelves SET row_bytes = size * 512, file_bytes = 0;"
    "DROP TRIGGER IF EXISTS count_in;"
    "DROP TRIGGER IF EXISTS count_out;";

/* By the format that they start from. */
static const char *const steps[STATE_FORMAT] = {
    [1] = to_format_2,
};

void migrate(struct sql *sql, int format)
{
    for (; format < STATE_FORMAT; format++)
        sql_script(sql, steps[format]);
}
