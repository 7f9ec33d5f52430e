#include "store/sql.h"

#include <errno.h>

#define BUSY_TIMEOUT_MS 2000

bool sql_ok(const struct sql *sql)
{
    return sql->status == SQLITE_OK;
}

void sql_fail(struct sql *sql, int status, const char *message)
{
    if (!sql_ok(sql))
        return;
    sql->status = status;
    sql->message = g_strdup(message);
}

bool sql_check(struct sql *sql, int status)
{
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE)
        return sql_ok(sql);
    int cause =
        status == SQLITE_IOERR || status == SQLITE_CANTOPEN ? sqlite3_system_errno(sql->handle) : 0;
    sql_fail(sql, cause == ENOSPC || cause == EDQUOT ? SQLITE_FULL : status,
             cause                   ? g_strerror(cause)
             : status == SQLITE_FULL ? "the disk is full"
                                     : sqlite3_errmsg(sql->handle));
    return false;
}

bool sql_found_damage(const struct sql *sql)
{
    return sql->status == SQLITE_CORRUPT || sql->status == SQLITE_NOTADB;
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

void sql_open(struct sql *sql, const char *path, int flags)
{
    *sql = (struct sql){ .statements = g_hash_table_new_full(NULL, NULL, NULL, finalize) };
    if (!sql_check(sql, sqlite3_open_v2(path, &sql->handle, flags | SQLITE_OPEN_NOMUTEX, NULL)))
        return;
    sqlite3_busy_timeout(sql->handle, BUSY_TIMEOUT_MS);
    /* Closing must never write: the file may be damaged, or not ours. */
    sqlite3_db_config(sql->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
}

void sql_close(struct sql *sql)
{
    g_clear_pointer(&sql->statements, g_hash_table_unref);
    sqlite3_close(sql->handle);
    g_free(sql->message);
    *sql = (struct sql){ 0 };
}

void sql_recover(struct sql *sql)
{
    g_hash_table_remove_all(sql->statements);
    if (sql->handle && !sqlite3_get_autocommit(sql->handle))
        sqlite3_exec(sql->handle, "ROLLBACK", NULL, NULL, NULL);
    sql->status = SQLITE_OK;
    g_clear_pointer(&sql->message, g_free);
}

void sql_script(struct sql *sql, const char *text)
{
    if (sql_ok(sql))
        sql_check(sql, sqlite3_exec(sql->handle, text, NULL, NULL, NULL));
}

bool sql_checkpoint(struct sql *sql, int mode)
{
    if (!sql_ok(sql))
        return false;
    sqlite3_busy_timeout(sql->handle, 0);
    int status = sqlite3_wal_checkpoint_v2(sql->handle, NULL, mode, NULL, NULL);
    bool done = status != SQLITE_BUSY && sql_check(sql, status);
    sqlite3_busy_timeout(sql->handle, BUSY_TIMEOUT_MS);
    return done;
}

sqlite3_stmt *sql_query(struct sql *sql, const char *text, const struct sql_value *values)
{
    if (!sql_ok(sql))
        return NULL;
    sqlite3_stmt *statement = g_hash_table_lookup(sql->statements, text);
    if (!statement) {
        if (!sql_check(sql, sqlite3_prepare_v3(sql->handle, text, -1, SQLITE_PREPARE_PERSISTENT,
                                               &statement, NULL)))
            return NULL;
        g_hash_table_insert(sql->statements, (char *)text, statement);
    }
    for (int i = 0; values && i < sqlite3_bind_parameter_count(statement); i++) {
        if (values[i].text)
            sqlite3_bind_text(statement, i + 1, values[i].text, -1, SQLITE_STATIC);
        else
            sqlite3_bind_int64(statement, i + 1, values[i].number);
    }
    return statement;
}

bool sql_next(struct sql *sql, sqlite3_stmt *statement)
{
    int status = sql_ok(sql) ? sqlite3_step(statement) : SQLITE_DONE;
    if (status == SQLITE_ROW)
        return true;
    sql_check(sql, status);
    sqlite3_reset(statement);
    return false;
}

int sql_run(struct sql *sql, const char *text, const struct sql_value *values)
{
    sql_number(sql, text, values);
    return sql_ok(sql) ? sqlite3_changes(sql->handle) : 0;
}

int64_t sql_number(struct sql *sql, const char *text, const struct sql_value *values)
{
    sqlite3_stmt *statement = sql_query(sql, text, values);
    if (!sql_next(sql, statement))
        return 0;
    int64_t number = sqlite3_column_int64(statement, 0);
    sqlite3_reset(statement);
    return number;
}
