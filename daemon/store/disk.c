#include "store/disk.h"
#include "store/history_rows.h"
#include "store/state_file.h"
#include "store/state_rows.h"

#include <sys/statvfs.h>
#include <unistd.h>

#define TIDY_DELAY USEC_SEC
#define ROWS_PER_STEP 250
#define ROWS_PER_STEP_MOST 20000

/* With less room than this, a write that works is luck and not yet a recovery. */
#define RECOVERY_BYTES (256 << 10)

void disk_init(struct disk *disk, const char *path)
{
    /* An earlier daemon may have been killed between deleting and erasing. */
    *disk = (struct disk){ .path = g_strdup(path), .wal_holds_secrets = true };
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

static bool ensure_open(struct disk *disk)
{
    if (disk->is_damaged || disk->sql.handle)
        return !disk->is_damaged;
    state_file_open_writer(&disk->sql, disk->path);
    if (settle(disk))
        return true;
    sql_close(&disk->sql);
    return false;
}

void disk_add(struct disk *disk, struct changes *changes)
{
    if (disk->unwritten)
        changes_merge(disk->unwritten, changes);
    else
        disk->unwritten = changes;
}

static bool write_changes(struct disk *disk, struct changes *changes)
{
    struct sql *sql = &disk->sql;
    if (changes->needs_sync)
        sql_script(sql, "PRAGMA synchronous = FULL");
    sql_run(sql, "BEGIN IMMEDIATE", NULL);
    disk->wal_holds_secrets |= state_rows_write(sql, changes, g_get_real_time());
    history_rows_write(sql, changes);
    sql_run(sql, "COMMIT", NULL);
    if (!settle(disk)) {
        /* A refused submission may have got as far as the log. */
        disk->wal_holds_secrets = true;
        return false;
    }
    if (changes->needs_sync)
        sql_script(sql, "PRAGMA synchronous = NORMAL");
    if (!disk->tidy_at)
        disk->rows_behind = MIN(disk->rows_behind + changes->events->len, ROWS_PER_STEP_MOST);
    disk->tidy_at = MIN(disk->tidy_at, g_get_monotonic_time() + TIDY_DELAY);
    return settle(disk);
}

bool disk_write(struct disk *disk)
{
    if (disk->unwritten && !changes_are_empty(disk->unwritten) &&
        !(ensure_open(disk) && write_changes(disk, disk->unwritten)))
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
    bool has_more = history_rows_file(sql, ROWS_PER_STEP + disk->rows_behind);
    disk->rows_behind = 0;
    if (disk->retention) {
        usec_t before = now - disk->retention;
        history_rows_prune(sql, before, ROWS_PER_STEP);
        disk->wal_holds_secrets |= state_rows_prune_failed(sql, before, ROWS_PER_STEP);
        oldest = history_rows_oldest(sql);
        usec_t oldest_failed = state_rows_oldest_failed(sql);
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
    if (disk->wal_holds_secrets && sql_checkpoint(&disk->sql, SQLITE_CHECKPOINT_TRUNCATE))
        disk->wal_holds_secrets = false;
}

void disk_tidy(struct disk *disk)
{
    if (!ensure_open(disk))
        return;
    if (disk->trouble) {
        /* Emptying the log may make the room that is missing. */
        erase_wal(disk);
        settle(disk);
    }
    if (!disk_write(disk) || disk->is_damaged)
        return;

    disk->tidy_at = file_and_prune(disk);
    if (disk->tidy_at)
        erase_wal(disk);
    if (!settle(disk))
        return;
    if (disk->trouble && has_room(disk->path))
        g_clear_pointer(&disk->trouble, g_free);
    if (disk->trouble || disk->wal_holds_secrets)
        disk->tidy_at = MIN(disk->tidy_at, g_get_monotonic_time() + TIDY_DELAY);
}

void disk_close(struct disk *disk)
{
    if (disk->sql.handle && !disk->is_damaged)
        sqlite3_db_config(disk->sql.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    sql_close(&disk->sql);
    changes_free(disk->unwritten);
    g_free(disk->trouble);
    g_free(disk->path);
}
