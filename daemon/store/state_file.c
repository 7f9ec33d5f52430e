#include "store/state_file.h"

#include "base/text.h"
#include "store/age_clock.h"
#include "store/history_rows.h"
#include "store/migrations.h"
#include "store/run_rows.h"
#include "store/state_folder.h"
#include "store/state_rows.h"
#include "store/table.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define APPLICATION_ID 1953525612 /* "tpol" */

/* Checking every page of a larger file would hold up the start, as any check would a restart. */
#define FULL_CHECK_BYTES (32 << 20)

/* From SQLite's file format. */
#define HEADER_JOURNAL_OFFSET 18
#define HEADER_NO_LOG 1

/* Not an error of SQLite's: the message is complete as it stands. */
#define STATUS_UNSUITABLE SQLITE_FORMAT

char *state_file_explain(const struct sql *sql, const char *path)
{
    if (sql->status == STATUS_UNSUITABLE)
        return g_strdup_printf("%s %s", path, sql->message);
    if (!sql_found_damage(sql))
        return g_strdup_printf("cannot use %s: %s", path, sql->message);
    return g_strdup_printf(
        "%s is damaged (%s), and is left as it is. With tpoold stopped, restore it from a backup "
        "with `tpoolctl restore FILE`, or save what is left with `tpoolctl restore --salvage`",
        path, sql->message);
}

int state_file_format(struct sql *sql)
{
    sql_script(sql, "PRAGMA cache_size = -256; PRAGMA temp_store = MEMORY");
    int64_t application = sql_number(sql, "PRAGMA application_id", NULL);
    int64_t version = sql_number(sql, "PRAGMA user_version", NULL);
    if (!application && !version && !sql_number(sql, "SELECT count(*) FROM sqlite_master", NULL))
        return 0;

    if (application != APPLICATION_ID || version < 1) {
        sql_fail(sql, STATUS_UNSUITABLE,
                 "is not a database of tpoold's, and is left as it is. Move it away, or choose "
                 "another --state-dir");
    } else if (version > STATE_FORMAT) {
        g_autofree char *message = g_strdup_printf(
            "has format %d, from a newer tpoold; this one reads format %d. It is left as it is. "
            "Install the newer tpoold, or move the file and its -wal file away to start afresh",
            (int)version, STATE_FORMAT);
        sql_fail(sql, STATUS_UNSUITABLE, message);
    }
    return sql_ok(sql) ? (int)version : 0;
}

void state_file_set_layout(struct sql *sql)
{
    /* Setting auto_vacuum again would write to the file. */
    if (sql_number(sql, "PRAGMA page_count", NULL) == 0)
        sql_script(sql, "PRAGMA page_size = " G_STRINGIFY(
                            TABLE_PAGE_BYTES) "; PRAGMA auto_vacuum = INCREMENTAL");
}

void state_file_stamp(struct sql *sql, int format)
{
    g_autofree char *text = g_strdup_printf("PRAGMA application_id = %d; PRAGMA user_version = %d",
                                            APPLICATION_ID, format);
    sql_script(sql, text);
}

/* Leaves its transaction open. */
static void bring_up_to_date(struct sql *sql, int format)
{
    sql_script(sql, "BEGIN");
    if (format)
        migrate(sql, format);
    state_rows_complete(sql);
    history_rows_complete(sql);
    age_clock_complete(sql);
    if (!format)
        sql_script(sql, "INSERT INTO ids VALUES (1)");
    if (format != STATE_FORMAT)
        state_file_stamp(sql, STATE_FORMAT);
}

void state_file_check_pages(struct sql *sql)
{
    if (sql_number(sql, "SELECT quick_check != 'ok' FROM pragma_quick_check LIMIT 1", NULL))
        sql_fail(sql, SQLITE_CORRUPT, "its integrity check fails");
}

static void open_for_loading(struct sql *sql, const char *path)
{
    sql_open(sql, path, SQLITE_OPEN_READWRITE);
    sql_number(sql, "PRAGMA user_version", NULL);
    if (sql->status == SQLITE_IOERR || sql->status == SQLITE_FULL) {
        /* A full disk has no room for the index that connections share. Alone, one needs none. */
        sql_close(sql);
        sql_open(sql, path, SQLITE_OPEN_READWRITE);
        sql_script(sql, "PRAGMA locking_mode = EXCLUSIVE");
    }
    if (sql_ok(sql) && sqlite3_db_readonly(sql->handle, "main"))
        sql_fail(sql, SQLITE_READONLY, "it is not writable");
}

/* An earlier format is migrated in memory, and never committed here, so that it loads on a full
 * disk too. The writer does the same again. */
static void load(struct sql *sql, off_t size, struct saved *saved)
{
    int format = state_file_format(sql);
    if (!format)
        return;
    sql_script(sql, "PRAGMA cache_spill = OFF");
    bring_up_to_date(sql, format);
    state_rows_load(sql, saved);
    if (!saved->marks.restarted_at)
        run_rows_load_commands(sql, saved);
    sql_script(sql, "ROLLBACK");
    if (size <= FULL_CHECK_BYTES && !saved->marks.restarted_at)
        state_file_check_pages(sql);
}

bool state_file_close(struct sql *sql, const char *path, char **error)
{
    bool ok = sql_ok(sql);
    if (!ok)
        *error = state_file_explain(sql, path);
    sql_close(sql);
    return ok;
}

static void saved_task_clear(void *task)
{
    g_free(((struct saved_task *)task)->name);
}

static void saved_pool_clear(void *pool)
{
    g_free(((struct saved_pool *)pool)->name);
}

bool state_file_load(const char *path, struct saved *saved, char **error)
{
    *saved = (struct saved){
        .next_id = 1,
        .tasks = g_array_new(FALSE, FALSE, sizeof(struct saved_task)),
        .runs = g_array_new(FALSE, FALSE, sizeof(struct saved_run)),
        .batches = g_array_new(FALSE, FALSE, sizeof(struct saved_batch)),
        .alerts = g_array_new(FALSE, FALSE, sizeof(struct alert_record)),
        .pools = g_array_new(FALSE, FALSE, sizeof(struct saved_pool)),
    };
    g_array_set_clear_func(saved->tasks, saved_task_clear);
    g_array_set_clear_func(saved->alerts, alert_record_clear);
    g_array_set_clear_func(saved->pools, saved_pool_clear);
    g_array_set_clear_func(saved->runs, saved_run_clear);
    g_array_set_clear_func(saved->batches, saved_batch_clear);

    struct sql sql = { 0 };
    off_t size = state_file_size(path, "");
    if (size < 0) {
        sql_fail(&sql, SQLITE_CANTOPEN, g_strerror(errno));
    } else if (size < TABLE_PAGE_BYTES && (size || state_file_size(path, "-wal"))) {
        /* SQLite would take some of these for an empty database, and delete the log. */
        sql_fail(&sql, SQLITE_CORRUPT, "it is missing or cut short");
    } else if (size) {
        open_for_loading(&sql, path);
        load(&sql, size, saved);
    }
    return state_file_close(&sql, path, error);
}

bool state_file_load_commands(const char *path, struct saved *saved, char **error)
{
    if (!saved->marks.restarted_at || !saved->batches->len)
        return true;
    struct sql sql;
    open_for_loading(&sql, path);
    run_rows_load_commands(&sql, saved);
    return state_file_close(&sql, path, error);
}

void saved_clear(struct saved *saved)
{
    g_clear_pointer(&saved->tasks, g_array_unref);
    g_clear_pointer(&saved->runs, g_array_unref);
    g_clear_pointer(&saved->batches, g_array_unref);
    g_clear_pointer(&saved->alerts, g_array_unref);
    g_clear_pointer(&saved->pools, g_array_unref);
}

/* SQLite would create the file for all to read. A restored backup may be so too. */
static void make_private(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
    FOR_EACH_STRING (suffix, state_file_suffixes) {
        g_autofree char *name = g_strconcat(path, *suffix, NULL);
        chmod(name, 0600);
    }
}

void state_file_open_writer(struct sql *sql, const char *path)
{
    make_private(path);
    sql_open(sql, path, SQLITE_OPEN_READWRITE);
    int format = state_file_format(sql);
    state_file_set_layout(sql);
    sql_script(sql,
               "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON");
    bring_up_to_date(sql, format);
    sql_script(sql, "COMMIT");
}

int state_file_open_reader(struct sql *sql, const char *path)
{
    if (access(path, F_OK) < 0 && errno == ENOENT) {
        *sql = (struct sql){ 0 };
        return 0;
    }
    sql_open(sql, path, SQLITE_OPEN_READONLY);
    int format = state_file_format(sql);
    sql_script(sql, "BEGIN");
    return format;
}

void state_file_open_alone(struct sql *sql, const char *path)
{
    g_autofree char *escaped = g_uri_escape_string(path, "/", FALSE);
    g_autofree char *uri = g_strconcat("file://", escaped, "?immutable=1", NULL);
    sql_open(sql, uri, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);
}

bool state_file_is_backup(struct sql *sql)
{
    /* Through SQLite's own descriptor: closing another would drop this process's locks. */
    sqlite3_file *file = NULL;
    unsigned char journal = 0;
    sqlite3_file_control(sql->handle, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    return file && file->pMethods &&
           file->pMethods->xRead(file, &journal, 1, HEADER_JOURNAL_OFFSET) == SQLITE_OK &&
           journal == HEADER_NO_LOG;
}

char *state_file_create_beside(const char *path, char **error)
{
    g_autofree char *name = g_strconcat(path, ".new-XXXXXX", NULL);
    int fd = g_mkstemp_full(name, O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0) {
        *error = g_strdup_printf("cannot write %s: %s", path, g_strerror(errno));
        return NULL;
    }
    close(fd);
    return g_steal_pointer(&name);
}

char *state_file_copy(struct sql *from, const char *path, char **error)
{
    char *name = state_file_create_beside(path, error);
    if (!name)
        return NULL;
    struct sql to;
    sql_open(&to, name, SQLITE_OPEN_READWRITE);
    sql_script(&to, "PRAGMA journal_mode = OFF");

    /* In one step: a copy in several starts again whenever the writer has committed. */
    sqlite3_backup *backup =
        sql_ok(&to) ? sqlite3_backup_init(to.handle, "main", from->handle, "main") : NULL;
    int status = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(to.handle);
    sqlite3_backup_finish(backup);
    if (!sql_check(&to, status)) {
        *error = g_strdup_printf("cannot write %s: %s", path, to.message);
        unlink(name);
        g_clear_pointer(&name, g_free);
    }
    sql_close(&to);
    return name;
}
