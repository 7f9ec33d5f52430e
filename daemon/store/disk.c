#include "store/disk.h"
#include "store/history_rows.h"
#include "store/run_rows.h"
#include "store/state_file.h"
#include "store/state_folder.h"
#include "store/state_rows.h"
#include "store/table.h"

#define TIDY_DELAY USEC_SEC
#define ROWS_PER_STEP 250
#define TIME_PER_STEP (3 * USEC_MS)

/* A checkpoint holds up the next write, so the log is kept short. */
#define CHECKPOINT_PAGES 500
#define OVERGROWN_PAGES 4000

/* The file keeps this many free pages, or an eighth of all, for the next rows. */
#define SPARE_PAGES 500
#define REWRITTEN_BYTES_MAX (32 << 20)

/* What the reserve gives up at a time. Whatever fills the disk may take the rest of it. */
#define RELEASE_BYTES (64 << 10)

void disk_init(struct disk *disk, const char *path, int lock, struct outputs *outputs,
               uint64_t first_id)
{
    *disk = (struct disk){
        .outputs = outputs,
        .first_id = first_id,
        .tidy_at = USEC_NEVER,  /* the first write comes first */
        .must_empty_log = true, /* an earlier daemon may have been killed before erasing */
        .unwanted_files = g_array_new(FALSE, FALSE, sizeof(struct attempt_key)),
    };
    g_autofree char *folder = g_path_get_dirname(path);
    own_files_init(&disk->files, path, lock);
    reserve_init(&disk->reserve, folder);
}

void disk_set_retention(struct disk *disk, usec_t age, uint64_t size)
{
    disk->history_age = age;
    disk->history_size = size;
    disk->tidy_at = disk->is_damaged ? USEC_NEVER : 0;
}

/* Failures */

/* Consumes the text. The first one stands, since later failures follow from it. */
static void note_trouble(struct disk *disk, char *text)
{
    if (!disk->trouble || disk->is_damaged) {
        g_free(disk->trouble);
        disk->trouble = text;
    } else {
        g_free(text);
    }
    disk->tidy_at = disk->is_damaged ? USEC_NEVER : g_get_monotonic_time() + TIDY_DELAY;
}

/* Notes an error, and readies the connection for another try. Returns true if there was none. */
static bool settle(struct disk *disk)
{
    if (sql_ok(&disk->sql))
        return true;
    disk->is_damaged = sql_found_damage(&disk->sql);
    disk->lacked_room = disk->sql.status == SQLITE_FULL;
    note_trouble(disk, state_file_explain(&disk->sql, disk->files.path));
    if (disk->sql.handle)
        sql_recover(&disk->sql);
    return false;
}

static void mend_files(struct disk *disk)
{
    g_autofree char *aside = NULL, *error = NULL;
    g_autofree char *what = g_strdup_printf(
        "%s, or a file that belongs to it, was deleted or replaced", disk->files.path);
    if (!own_files_mend(&disk->files, &disk->sql, &aside, &error)) {
        disk->lacked_room = false;
        note_trouble(disk, g_strdup_printf("%s, and cannot be put back: %s", what, error));
        return;
    }
    g_free(disk->mended);
    disk->mended = g_strconcat(
        what, ". tpoold has put it back, whole",
        aside ? ". To restore a backup, stop tpoold and use `tpoolctl restore`. The other file is "
                "now "
              : NULL,
        aside, NULL);
}

/* What was copied over the database must not be mixed with the log at the next start. */
static void abandon_files(struct disk *disk)
{
    g_autofree char *log = g_strconcat(disk->files.path, "-wal", NULL), *error = NULL;
    g_autofree char *aside = g_strconcat(log, ".old", NULL);
    state_file_rename(log, aside, &error);
    state_file_remove(disk->files.path, "-shm");
    disk->is_damaged = true;
    note_trouble(disk,
                 g_strdup_printf("%s was overwritten while in use, and is left as it is. Stop "
                                 "tpoold, and use `tpoolctl restore`",
                                 disk->files.path));
}

/* After a failure: returns true if it was for lack of room, and the reserve has made some. Another
 * program may take that first, so *bytes grows for the next try. */
static bool make_room(struct disk *disk, int *bytes)
{
    if (!disk->lacked_room || !reserve_release(&disk->reserve, *bytes))
        return false;
    *bytes *= 2;

    /* The database is to take all of that at once, and not just the page that it needs now. */
    if (disk->sql.handle)
        sqlite3_file_control(disk->sql.handle, "main", SQLITE_FCNTL_CHUNK_SIZE,
                             &(int){ RELEASE_BYTES });
    return true;
}

/* Opening */

/* Takes the place of SQLite's own checkpoints, which would come before a commit's call back. */
static int note_commit(void *context, G_GNUC_UNUSED sqlite3 *handle, G_GNUC_UNUSED const char *name,
                       int log_pages)
{
    struct disk *disk = context;
    disk->log_pages = log_pages;
    own_files_note_commit(&disk->files, log_pages);
    disk->must_empty_log |= log_pages > OVERGROWN_PAGES;
    disk->written_at = disk->clock.saved;
    return SQLITE_OK;
}

static bool open_files(struct disk *disk)
{
    state_file_open_writer(&disk->sql, disk->files.path);
    history_rows_watch_files(&disk->sql, disk->unwanted_files);
    age_clock_load(&disk->sql, &disk->clock);
    if (!settle(disk)) {
        sql_close(&disk->sql);
        return false;
    }
    sqlite3_wal_hook(disk->sql.handle, note_commit, disk);
    disk->written_at = disk->clock.saved;
    own_files_note(&disk->files, true);
    return true;
}

/* Returns true if what is written now is what the next daemon will find. */
static bool make_ready(struct disk *disk)
{
    if (disk->is_damaged)
        return false;
    enum files_state state =
        disk->sql.handle ? own_files_check(&disk->files, disk->written_at) : FILES_INTACT;
    if (state == FILES_MOVED)
        mend_files(disk);
    else if (state == FILES_OVERWRITTEN)
        abandon_files(disk);
    return disk->sql.handle ? state == FILES_INTACT : open_files(disk);
}

/* Writing */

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

/* On a full disk, all that the log grows by comes from the reserve. */
static bool log_is_long(const struct disk *disk)
{
    return disk->log_pages >= (disk->trouble ? CHECKPOINT_PAGES / 8 : CHECKPOINT_PAGES);
}

static void tidy_soon(struct disk *disk)
{
    usec_t soon = log_is_long(disk) ? 0 : g_get_monotonic_time() + TIDY_DELAY;
    disk->tidy_at = MIN(disk->tidy_at, soon);
}

/* Returns the age clock's time. Saving that also gives the commit a page to write: without one,
 * SQLite would not sync the commits before it. */
static usec_t begin(struct disk *disk)
{
    sql_run(&disk->sql, "BEGIN IMMEDIATE", NULL);
    return age_clock_save(&disk->sql, &disk->clock);
}

static bool write_changes(struct disk *disk, struct changes *changes)
{
    struct sql *sql = &disk->sql;
    if (changes->needs_sync)
        sql_script(sql, "PRAGMA synchronous = FULL");
    usec_t now = begin(disk);
    disk->must_empty_log |= state_rows_write(sql, changes, now);
    history_rows_write(sql, changes, disk->outputs, now);
    for (guint i = 0; i < changes->uncounted_outputs->len; i++) {
        struct attempt_key key = g_array_index(changes->uncounted_outputs, struct attempt_key, i);
        history_rows_recount_file(sql, key, outputs_size(disk->outputs, key.run, key.attempt));
    }
    sql_run(sql, "COMMIT", NULL);
    if (!settle(disk)) {
        /* A refused submission may have got as far as the log. */
        disk->must_empty_log = true;
        return false;
    }
    if (changes->needs_sync)
        sql_script(sql, "PRAGMA synchronous = NORMAL");
    tidy_soon(disk);
    return settle(disk);
}

/* The reserve is for work that has been accepted, and not for new submissions. */
static bool write_unwritten(struct disk *disk)
{
    bool submits = changes_save_any_command(disk->unwritten);
    if (submits && disk->trouble && disk->lacked_room && !reserve_is_needless(&disk->reserve))
        return false;
    for (int bytes = RELEASE_BYTES; !make_ready(disk) || !write_changes(disk, disk->unwritten);)
        if (submits || !make_room(disk, &bytes))
            return false;
    return true;
}

bool disk_write(struct disk *disk)
{
    struct changes *changes = disk->unwritten;
    if (changes && (changes->needs_sync || !changes_are_empty(changes)) && !write_unwritten(disk))
        return false;
    g_clear_pointer(&disk->unwritten, changes_free);
    return true;
}

bool disk_is_behind(const struct disk *disk)
{
    return disk->unwritten && !changes_save_any_command(disk->unwritten);
}

/* Tidying */

/* Gives free pages back to the file system. Returns true if there are more. */
static bool shrink_file(struct sql *sql)
{
    static const char has_too_many[] =
        "SELECT auto_vacuum AND freelist_count > max(?, page_count / 8)"
        " FROM pragma_auto_vacuum, pragma_freelist_count, pragma_page_count";
    usec_t until = g_get_monotonic_time() + TIME_PER_STEP;
    while (sql_number(sql, has_too_many, VALUES(NUMBER(SPARE_PAGES)))) {
        if (g_get_monotonic_time() >= until)
            return true;
        sql_script(sql, "PRAGMA incremental_vacuum(8)");
    }
    return false;
}

/* A file that began with format 1 must be rewritten once before it can shrink. That holds up every
 * start, so a large one waits until it has little in it. */
static void make_shrinkable(struct disk *disk)
{
    static const char is_due[] =
        "SELECT NOT auto_vacuum AND (page_count - freelist_count) * page_size <= ?"
        " FROM pragma_auto_vacuum, pragma_freelist_count, pragma_page_count, pragma_page_size";
    if (disk->was_rewritten || disk->trouble ||
        !sql_number(&disk->sql, is_due, VALUES(NUMBER(REWRITTEN_BYTES_MAX))))
        return;
    disk->was_rewritten = disk->must_empty_log = true;
    sql_script(&disk->sql, "PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
}

/* Returns when to come back: 0 for at once, or USEC_NEVER. */
static usec_t file_and_prune(struct disk *disk)
{
    struct sql *sql = &disk->sql;
    usec_t now = begin(disk), oldest = USEC_NEVER;
    bool has_more = history_rows_file(sql, ROWS_PER_STEP);
    if (run_rows_discard(sql, disk->first_id))
        has_more = disk->must_empty_log = true;
    if (disk->history_age) {
        usec_t before = now - disk->history_age;
        history_rows_prune(sql, before, ROWS_PER_STEP);
        has_more |= history_rows_shrink(sql, disk->history_size, now, ROWS_PER_STEP);
        disk->must_empty_log |= run_rows_prune_failed(sql, before, ROWS_PER_STEP);
        oldest = history_rows_oldest(sql);
        usec_t oldest_failed = run_rows_oldest_failed(sql);
        oldest = MIN(oldest, oldest_failed);
        has_more |= oldest < before;
    }
    has_more = has_more || shrink_file(sql);
    sql_run(sql, "COMMIT", NULL);
    if (has_more || disk->unwanted_files->len)
        return 0;

    /* Writes bring a step anyway. The slack spares an idle daemon a wake-up for every row. */
    usec_t slack = CLAMP(disk->history_age / 24, TIDY_DELAY, USEC_DAY);
    return usec_add(usec_add(oldest, disk->history_age + slack), g_get_monotonic_time() - now);
}

/* Returns false if a reader is in the way. */
static bool checkpoint(struct disk *disk, int mode)
{
    disk->log_pages = 0;
    bool is_done = sql_checkpoint(&disk->sql, mode);
    own_files_note(&disk->files, false);
    return is_done;
}

/* On a full disk the log keeps the room that it needs, which another program would take. */
static void empty_log(struct disk *disk)
{
    bool keeps_room =
        disk->trouble &&
        state_file_size(disk->files.path, "-wal") / TABLE_PAGE_BYTES < 2L * CHECKPOINT_PAGES;
    if (disk->must_empty_log && !keeps_room && checkpoint(disk, SQLITE_CHECKPOINT_TRUNCATE))
        disk->must_empty_log = false;
}

/* Returns true if some are left. */
static bool remove_files(struct disk *disk)
{
    GArray *files = disk->unwanted_files;
    for (usec_t until = g_get_monotonic_time() + TIME_PER_STEP;
         files->len && g_get_monotonic_time() < until;) {
        struct attempt_key key = g_array_index(files, struct attempt_key, files->len - 1);
        outputs_remove(disk->outputs, key.run, key.attempt);
        g_array_set_size(files, files->len - 1);
    }
    return files->len > 0;
}

/* The log is then written from its start again, and needs no new room. */
static void shorten_log(struct disk *disk)
{
    int bytes = RELEASE_BYTES;
    do
        checkpoint(disk, SQLITE_CHECKPOINT_PASSIVE);
    while (!settle(disk) && make_room(disk, &bytes));
}

/* Also makes the reserve, and makes it again if it was used or deleted. */
static void recover(struct disk *disk)
{
    if (!reserve_is_needless(&disk->reserve))
        return;
    g_clear_pointer(&disk->trouble, g_free);
    reserve_fill(&disk->reserve, disk->history_size);
}

void disk_tidy(struct disk *disk)
{
    if (remove_files(disk) && !log_is_long(disk))
        return;
    if (make_ready(disk) && (log_is_long(disk) || disk->trouble)) {
        shorten_log(disk);
        if (!disk->trouble)
            return;
    }
    if (!disk_write(disk) || !make_ready(disk)) {
        note_trouble(disk, g_strdup(disk->trouble));
        return;
    }

    disk->tidy_at = file_and_prune(disk);
    if (disk->tidy_at) {
        make_shrinkable(disk);
        empty_log(disk);
    }
    if (!settle(disk)) {
        make_room(disk, &(int){ RELEASE_BYTES });
        return;
    }
    if (disk->tidy_at || disk->trouble)
        recover(disk);
    if (disk->trouble || disk->must_empty_log || log_is_long(disk))
        tidy_soon(disk);
}

void disk_close(struct disk *disk)
{
    if (disk->sql.handle && make_ready(disk)) {
        empty_log(disk);
        sqlite3_db_config(disk->sql.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    }
    sql_close(&disk->sql);
    own_files_clear(&disk->files);
    reserve_clear(&disk->reserve);
    changes_free(disk->unwritten);
    g_array_unref(disk->unwanted_files);
    g_free(disk->trouble);
    g_free(disk->mended);
}
