#include "store/seen_files.h"

#include <string.h>

/* A path need not be UTF-8. SQLite keeps and compares the bytes of a text as they are. */
void seen_files_complete(struct sql *sql)
{
    sql_script(sql, "CREATE TABLE IF NOT EXISTS seen_files"
                    " (task TEXT, path TEXT, stamp INTEGER, PRIMARY KEY (task, path))"
                    " WITHOUT ROWID");
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp((*(struct file_change *const *)a)->path, (*(struct file_change *const *)b)->path);
}

void seen_files_write(struct sql *sql, const struct changes *changes)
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

void seen_files_forget_task(struct sql *sql, const char *task)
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
