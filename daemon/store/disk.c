#include "store/disk.h"
#include "store/history_rows.h"
#include "store/run_rows.h"
#include "store/state_file.h"
#include "store/state_rows.h"

#include <sys/statvfs.h>
#include <unistd.h>

#define TIDY_DELAY USEC_SEC
#define ROWS_PER_STEP 250
#define REMOVING_PER_STEP (3 * USEC_MS)

/* A checkpoint holds up the next write, so the log is kept short. */
#define CHECKPOINT_PAGES 500

/* With less room than this, a write that works is luck and not yet a recovery. */
#define RECOVERY_BYTES (256 << 10)

void disk_init(struct disk *disk, const char *path, struct outputs *outputs, uint64_t first_id)
{
    /* An earlier daemon may have been killed between deleting and erasing. */
    *disk = (struct disk){
        .path = g_strdup(path),
        .wal_holds_secrets = true,
        .first_id = first_id,
        .outputs = outputs,
        .unwanted_files = g_array_new(FALSE, FALSE, sizeof(struct attempt_key)),
    };
}

/* Notes an error, and readies the connection for another try. Returns true if there was none. */
static bool settle(struct disk *disk)
{
    if (sql_ok(&disk->sql))
        return true;
    disk->is_damaged = sql_found_damage(&disk->sql);
    if (!disk->trouble || disk->is_damaged) {
        g_free(disk->trouble);
        disk->trouble = state_file_explain(&disk->sql, disk->path);
    }
    disk->tidy_at = disk->is_damaged ? USEC_NEVER : g_get_monotonic_time() + TIDY_DELAY;
    if (disk->sql.handle)
        sql_recover(&disk->sql);
    return false;
}

/* Takes the place of SQLite's own checkpoints, which would come before a commit's call back. */
static int note_commit(void *context, G_GNUC_UNUSED sqlite3 *handle, G_GNUC_UNUSED const char *name,
                       int log_pages)
{
    struct disk *disk = context;
    disk->log_pages = log_pages;
    disk->is_synced = false;
    return SQLITE_OK;
}

static bool ensure_open(struct disk *disk)
{
    if (disk->is_damaged || disk->sql.handle)
        return !disk->is_damaged;
    state_file_open_writer(&disk->sql, disk->path);
    history_rows_watch_files(&disk->sql, disk->unwanted_files);
    if (!settle(disk)) {
        sql_close(&disk->sql);
        return false;
    }
    sqlite3_wal_hook(disk->sql.handle, note_commit, disk);
    return true;
}

void disk_add(struct disk *disk, struct changes *changes)
{
    if (disk->unwritten)
        changes_merge(disk->unwritten, changes);
    else
        disk->unwritten = changes;
    GArray *folded = disk->unwritten->folded_outputs;
    g_array_append_vals(disk->unwanted_files, folded->data, folded->len);
    g_array_set_size(folded, 0);
}

static void tidy_soon(struct disk *disk)
{
    usec_t soon = disk->log_pages >= CHECKPOINT_PAGES ? 0 : g_get_monotonic_time() + TIDY_DELAY;
    disk->tidy_at = MIN(disk->tidy_at, soon);
}

static bool write_changes(struct disk *disk, struct changes *changes)
{
    struct sql *sql = &disk->sql;
    if (changes->needs_sync)
        sql_script(sql, "PRAGMA synchronous = FULL");
    int log_pages = disk->log_pages;
    disk->log_pages = 0;
    sql_run(sql, "BEGIN IMMEDIATE", NULL);
    disk->wal_holds_secrets |= state_rows_write(sql, changes, g_get_real_time());
    history_rows_write(sql, changes, disk->outputs);
    sql_run(sql, "COMMIT", NULL);

    /* SQLite skips the sync of a commit that changed no page, but earlier ones may need it. */
    if (changes->needs_sync && !disk->log_pages && !disk->is_synced)
        state_file_stamp(sql);
    disk->log_pages = disk->log_pages ? disk->log_pages : log_pages;
    if (!settle(disk)) {
        /* A refused submission may have got as far as the log. */
        disk->wal_holds_secrets = true;
        return false;
    }
    if (changes->needs_sync) {
        disk->is_synced = true;
        sql_script(sql, "PRAGMA synchronous = NORMAL");
    }
    tidy_soon(disk);
    return settle(disk);
}

bool disk_write(struct disk *disk)
{
    struct changes *changes = disk->unwritten;
    bool has_work = changes && (changes->needs_sync || !changes_are_empty(changes));
    if (has_work && !(ensure_open(disk) && write_changes(disk, changes)))
        return false;
    g_clear_pointer(&disk->unwritten, changes_free);
    return true;
}

/* Returns when to come back: 0 for at once, or USEC_NEVER. */
static usec_t file_and_prune(struct disk *disk)
{
    struct sql *sql = &disk->sql;
    usec_t now = g_get_real_time(), oldest = USEC_NEVER;
    sql_run(sql, "BEGIN IMMEDIATE", NULL);
    bool has_more = history_rows_file(sql, ROWS_PER_STEP);
    if (run_rows_discard(sql, disk->first_id))
        has_more = disk->wal_holds_secrets = true;
    if (disk->retention) {
        usec_t before = now - disk->retention;
        history_rows_prune(sql, before, ROWS_PER_STEP);
        disk->wal_holds_secrets |= run_rows_prune_failed(sql, before, ROWS_PER_STEP);
        oldest = history_rows_oldest(sql);
        usec_t oldest_failed = run_rows_oldest_failed(sql);
        oldest = MIN(oldest, oldest_failed);
        has_more |= oldest < before;
    }
    sql_run(sql, "COMMIT", NULL);
    if (has_more)
        return 0;

    /* Writes bring a step anyway. The slack spares an idle daemon a wake-up for every row. */
    usec_t slack = CLAMP(disk->retention / 24, TIDY_DELAY, USEC_DAY);
    return usec_add(usec_add(oldest, disk->retention + slack), g_get_monotonic_time() - now);
}

static bool has_room(const char *path)
{
    struct statvfs space;
    return statvfs(path, &space) < 0 || !space.f_blocks ||
           (geteuid() ? space.f_bavail : space.f_bfree) * space.f_frsize >= RECOVERY_BYTES;
}

static void erase_wal(struct disk *disk)
{
    if (disk->wal_holds_secrets && sql_checkpoint(&disk->sql, SQLITE_CHECKPOINT_TRUNCATE)) {
        disk->wal_holds_secrets = false;
        disk->log_pages = 0;
    }
}

/* Returns true if some are left. */
static bool remove_files(struct disk *disk)
{
    GArray *files = disk->unwanted_files;
    for (usec_t until = g_get_monotonic_time() + REMOVING_PER_STEP;
         files->len && g_get_monotonic_time() < until;) {
        struct attempt_key key = g_array_index(files, struct attempt_key, files->len - 1);
        outputs_remove(disk->outputs, key.run, key.attempt);
        g_array_set_size(files, files->len - 1);
    }
    return files->len > 0;
}

void disk_tidy(struct disk *disk)
{
    if (remove_files(disk) && disk->log_pages < CHECKPOINT_PAGES)
        return;
    if (!ensure_open(disk))
        return;
    if (disk->trouble) {
        /* Emptying the log may make the room that is missing. */
        erase_wal(disk);
        settle(disk);
    }
    if (!disk_write(disk) || disk->is_damaged)
        return;

    if (disk->log_pages >= CHECKPOINT_PAGES) {
        disk->log_pages = 0;
        sql_checkpoint(&disk->sql, SQLITE_CHECKPOINT_PASSIVE);
        settle(disk);
        return;
    }
    disk->tidy_at = file_and_prune(disk);
    if (disk->unwanted_files->len)
        disk->tidy_at = 0;
    if (disk->tidy_at)
        erase_wal(disk);
    if (!settle(disk))
        return;
    if (disk->trouble && has_room(disk->path))
        g_clear_pointer(&disk->trouble, g_free);
    if (disk->trouble || disk->wal_holds_secrets || disk->log_pages >= CHECKPOINT_PAGES)
        tidy_soon(disk);
}

void disk_close(struct disk *disk)
{
    if (disk->sql.handle && !disk->is_damaged) {
        erase_wal(disk);
        sqlite3_db_config(disk->sql.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    }
    sql_close(&disk->sql);
    changes_free(disk->unwritten);
    g_array_unref(disk->unwanted_files);
    g_free(disk->trouble);
    g_free(disk->path);
}
