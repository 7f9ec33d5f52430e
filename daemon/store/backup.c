#include "store/backup.h"

#include "base/text.h"
#include "store/history_rows.h"
#include "store/state_file.h"
#include "store/state_folder.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* Salvage: rebuilding a damaged database from the rows that can still be read */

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

/* Copies tables and rows to an empty database. Any error is left in `to`. */
static void salvage_copy(struct sql *from, struct sql *to)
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

/* Makes the rows agree with each other again, once the copy has today's format. */
static void salvage_mend(struct sql *sql)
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

/* Closes sql. */
static bool finish(struct sql *sql, const char *verb, const char *file, char **error)
{
    bool ok = sql_ok(sql);
    if (!ok)
        *error = g_strdup_printf("cannot %s %s: %s", verb, file, sql->message);
    sql_close(sql);
    return ok;
}

/* Also removes what SQLite has left beside it. */
static void remove_copy(const char *copy)
{
    FOR_EACH_STRING (suffix, state_file_suffixes)
        state_file_remove(copy, *suffix);
}

static bool is_fit_target(const char *path, const char *file, char **error)
{
    struct stat target, own;
    if (stat(file, &target) < 0)
        return true;
    if (!S_ISREG(target.st_mode))
        *error = g_strdup_printf("%s is not a regular file", file);
    FOR_EACH_STRING (suffix, state_file_suffixes) {
        g_autofree char *name = g_strconcat(path, *suffix, NULL);
        if (stat(name, &own) == 0 && own.st_ino == target.st_ino && own.st_dev == target.st_dev)
            *error = g_strdup_printf("%s is the state itself", file);
    }
    return !*error;
}

/* With no log of its own, it is one file that can be read anywhere, and is known for a backup. */
static bool seal(const char *copy, const char *path, char **error)
{
    struct sql sql;
    sql_open(&sql, copy, SQLITE_OPEN_READWRITE);
    sql_script(&sql, "PRAGMA journal_mode = DELETE");
    state_file_check_pages(&sql);
    return finish(&sql, "back up", path, error);
}

bool backup_write(const char *state_dir, const char *file, char **error)
{
    g_autofree char *path = state_file_path(state_dir), *copy = NULL;
    g_autofree char *target = g_canonicalize_filename(file, NULL);
    if (!is_fit_target(path, target, error))
        return false;

    struct sql sql;
    if (state_file_open_reader(&sql, path))
        copy = state_file_copy(&sql, target, error);
    else if (sql_ok(&sql))
        *error = g_strdup_printf("there is no state in %s", state_dir);
    else
        *error = state_file_explain(&sql, path);
    sql_close(&sql);
    if (!copy)
        return false;
    bool ok = seal(copy, path, error) && state_file_rename(copy, target, error);
    remove_copy(copy);
    return ok;
}

bool backup_is_at(const char *path)
{
    struct sql sql;
    state_file_open_alone(&sql, path);
    bool is_backup = sql_ok(&sql) && state_file_is_backup(&sql) && state_file_format(&sql);
    sql_close(&sql);
    return is_backup;
}

/* A log beside a backup is some other database's. */
static void open_source(struct sql *sql, const char *file)
{
    if (state_file_size(file, "-wal") && !backup_is_at(file))
        sql_open(sql, file, SQLITE_OPEN_READONLY);
    else
        state_file_open_alone(sql, file);
}

/* Returns the name of a new file beside path. */
static char *copy_backup(const char *file, const char *path, char **error)
{
    struct sql sql;
    open_source(&sql, file);
    if (!state_file_format(&sql) && (sql_ok(&sql) || sql.status == SQLITE_NOTADB)) {
        sql_recover(&sql);
        sql_fail(&sql, SQLITE_ERROR, "it is not a backup of tpoold's state");
    }
    state_file_check_pages(&sql);
    char *copy = sql_ok(&sql) ? state_file_copy(&sql, path, error) : NULL;
    finish(&sql, "restore", file, error);
    return copy;
}

static char *copy_what_is_left(const char *path, char **error)
{
    char *copy = state_file_create_beside(path, error);
    if (!copy)
        return NULL;
    struct sql from, to;
    open_source(&from, path);
    sql_open(&to, copy, SQLITE_OPEN_READWRITE);
    salvage_copy(&from, &to);
    sql_close(&from);
    if (finish(&to, "salvage", path, error))
        return copy;
    remove_copy(copy);
    g_free(copy);
    return NULL;
}

/* 0 if it cannot be read. */
static uint64_t next_id_in(const char *path)
{
    struct sql sql;
    open_source(&sql, path);
    uint64_t id = sql_number(&sql, "SELECT next FROM ids", NULL);
    sql_close(&sql);
    return id;
}

/* The copy does not know what has run since it was made, so nothing that may have run goes ahead by
 * itself. Due times are passed over, a task's runs are reported as lost, submitted runs wait in
 * paused pools, and watched files wait for paused tasks. */
static void prevent_repeats(struct sql *sql, uint64_t next_id, struct restored *restored)
{
    const struct sql_value *now = VALUES(NUMBER(g_get_real_time()));
    sql_run(sql, "UPDATE ids SET next = max(next, ?)", VALUES(NUMBER(next_id)));
    sql_run(sql, "DELETE FROM marks", NULL);
    sql_run(sql, "UPDATE tasks SET position = max(position, ?) WHERE position > 0", now);
    sql_run(sql,
            "UPDATE runs SET state = 'started'"
            " WHERE state = 'owed' AND submission = 0 AND not_before <= ?",
            now);
    restored->paused_watchers = sql_run(
        sql, "UPDATE tasks SET paused = 'request' WHERE name IN (SELECT task FROM seen_files)",
        NULL);

    sqlite3_stmt *select = sql_query(
        sql,
        "SELECT pool, count(*) FROM (SELECT submission FROM runs WHERE state = 'owed' AND "
        "not_before <= ?1"
        " UNION ALL SELECT submission FROM commands JOIN batches ON batches.id = submission"
        "  WHERE accepted AND not_before <= ?1)"
        " JOIN submissions ON submissions.id = submission GROUP BY pool",
        now);
    while (sql_next(sql, select)) {
        const char *pool = (const char *)sqlite3_column_text(select, 0);
        sql_run(sql, "REPLACE INTO pools (name, paused) VALUES (?, 1)", VALUES(STRING(pool)));
        g_ptr_array_add(restored->paused_pools, g_strdup(pool));
        restored->doubtful += sqlite3_column_int64(select, 1);
    }
}

static bool prepare(const char *copy, const char *path, bool is_salvaged, struct restored *restored,
                    char **error)
{
    struct sql sql;
    state_file_open_writer(&sql, copy);
    sql_script(&sql, "BEGIN");
    if (is_salvaged)
        salvage_mend(&sql);
    prevent_repeats(&sql, next_id_in(path), restored);
    sql_script(&sql, "COMMIT");
    sql_checkpoint(&sql, SQLITE_CHECKPOINT_TRUNCATE);
    return finish(&sql, "write", copy, error);
}

/* root may be restoring a user's state. */
static bool give_to_owner(const char *copy, const char *state_dir, char **error)
{
    struct stat folder;
    if (geteuid() != 0 ||
        (stat(state_dir, &folder) == 0 && chown(copy, folder.st_uid, folder.st_gid) == 0))
        return true;
    *error = g_strdup_printf("cannot set the owner of %s: %s", copy, g_strerror(errno));
    return false;
}

bool backup_restore(const char *state_dir, const char *file, struct restored *restored,
                    char **error)
{
    *restored = (struct restored){ .paused_pools = g_ptr_array_new_with_free_func(g_free) };
    g_autofree char *path = state_file_path(state_dir);
    g_autofree char *source = file ? g_canonicalize_filename(file, NULL) : NULL;
    g_autofree char *copy =
        file ? copy_backup(source, path, error) : copy_what_is_left(path, error);
    if (!copy)
        return false;
    bool ok =
        prepare(copy, path, !file, restored, error) && give_to_owner(copy, state_dir, error) &&
        state_file_set_aside(path, &restored->aside, error) && state_file_rename(copy, path, error);
    remove_copy(copy);
    return ok;
}

static char *advice_on_submitted(const struct restored *restored)
{
    if (!restored->doubtful)
        return NULL;
    GString *text = g_string_new(NULL);
    g_string_printf(text,
                    "%" PRIu64
                    " submitted run%s unfinished in the copy, and may have run since. See "
                    "`tpoolctl runs`, cancel any that must not run again, and then use",
                    restored->doubtful, restored->doubtful == 1 ? " is" : "s are");
    for (guint i = 0; i < restored->paused_pools->len; i++)
        g_string_append_printf(text, "%s `tpoolctl resume --pool %s`", i ? " and" : "",
                               (char *)restored->paused_pools->pdata[i]);
    return g_string_free(text, FALSE);
}

char *restored_advice(const struct restored *restored)
{
    g_autofree char *submitted = advice_on_submitted(restored);
    if (!restored->paused_watchers)
        return g_steal_pointer(&submitted);
    return g_strjoin(
        ". ",
        "Tasks with `watch` are paused, as files that came after the copy may have had "
        "their runs. See `tpoolctl runs`, cancel any that must not run again, and "
        "resume the tasks",
        submitted, NULL);
}

void restored_clear(struct restored *restored)
{
    g_free(restored->aside);
    g_clear_pointer(&restored->paused_pools, g_ptr_array_unref);
}
