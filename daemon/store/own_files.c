#include "store/own_files.h"

#include "store/age_clock.h"
#include "store/state_file.h"
#include "store/state_folder.h"
#include "store/table.h"

#include <sys/inotify.h>
#include <unistd.h>

enum { DATABASE, LOG, INDEX };

static void watch_folder(const struct own_files *files)
{
    g_autofree char *folder = g_path_get_dirname(files->path);
    inotify_add_watch(files->watch, folder, IN_DELETE | IN_MOVE | IN_MOVE_SELF);
}

void own_files_init(struct own_files *files, const char *path, int lock)
{
    *files = (struct own_files){ g_strdup(path), lock,
                                 .watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC) };
    watch_folder(files);
}

void own_files_clear(struct own_files *files)
{
    close(files->lock);
    if (files->watch >= 0)
        close(files->watch);
    g_free(files->path);
}

/* All zero if it is missing. */
static struct stat look_at(const char *path, const char *suffix)
{
    g_autofree char *name = g_strconcat(path, suffix, NULL);
    struct stat file;
    return stat(name, &file) == 0 ? file : (struct stat){ 0 };
}

static bool is_same_file(struct stat a, struct stat b)
{
    return a.st_ino == b.st_ino && a.st_dev == b.st_dev;
}

static bool is_in_place(const struct own_files *files, int index)
{
    return is_same_file(look_at(files->path, state_file_suffixes[index]), files->seen[index]);
}

/* 0 before the first checkpoint, and -1 if the file is no state in use. Part of a checkpoint can
 * make it unreadable without its log, and then the answer is `unknown`. */
static usec_t read_file_time(const struct own_files *files, usec_t unknown)
{
    struct sql sql;
    state_file_open_alone(&sql, files->path);
    usec_t time = sql_ok(&sql) && !state_file_is_backup(&sql) ? age_clock_stored(&sql) : -1;
    if (sql.status == SQLITE_NOTADB)
        time = -1;
    else if (!sql_ok(&sql) && sql.status != SQLITE_ERROR)
        time = unknown;
    sql_close(&sql);
    return time;
}

void own_files_note(struct own_files *files, bool are_new)
{
    for (int i = 0; i < OWN_FILE_COUNT; i++) {
        struct stat file = look_at(files->path, state_file_suffixes[i]);
        if (are_new || is_same_file(file, files->seen[i]))
            files->seen[i] = file;
    }
    files->file_time = read_file_time(files, 0);
}

void own_files_note_commit(struct own_files *files, int log_pages)
{
    off_t least_size = (off_t)log_pages * TABLE_PAGE_BYTES;
    files->seen[LOG].st_size = MAX(files->seen[LOG].st_size, least_size);
}

enum files_state own_files_check(struct own_files *files, usec_t written)
{
    struct stat now[OWN_FILE_COUNT];
    for (int i = 0; i < OWN_FILE_COUNT; i++) {
        now[i] = look_at(files->path, state_file_suffixes[i]);
        if (!is_same_file(now[i], files->seen[i]))
            return FILES_MOVED;
    }

    /* Another program's checkpoint also writes to the one and may empty the other. But then the
     * database has got no older, and has all that has left the log. */
    struct timespec before = files->seen[DATABASE].st_mtim, after = now[DATABASE].st_mtim;
    bool log_was_cut = now[LOG].st_size < files->seen[LOG].st_size;
    if (log_was_cut || before.tv_sec != after.tv_sec || before.tv_nsec != after.tv_nsec) {
        usec_t time = read_file_time(files, files->file_time);
        if (time < (log_was_cut ? written : files->file_time) || time > written)
            return FILES_OVERWRITTEN;
        files->file_time = time;
    }
    files->seen[DATABASE] = now[DATABASE];
    files->seen[LOG] = now[LOG];
    return FILES_INTACT;
}

static bool keep_folder_locked(struct own_files *files, char **error)
{
    g_autofree char *folder = g_path_get_dirname(files->path);
    struct stat locked;
    if (fstat(files->lock, &locked) == 0 && is_same_file(locked, look_at(folder, "")))
        return true;
    int lock = state_folder_lock(folder, error);
    if (lock < 0)
        return false;
    close(files->lock);
    files->lock = lock;
    watch_folder(files);
    return true;
}

/* No log may stay beside the copy, since it would be taken for the copy's own. */
static bool make_way(const struct own_files *files, char **aside, char **error)
{
    bool is_ours = is_in_place(files, DATABASE);
    if (is_ours || is_in_place(files, LOG))
        state_file_remove(files->path, "-wal");
    state_file_remove(files->path, "-shm");
    return is_ours || state_file_set_aside(files->path, aside, error);
}

bool own_files_mend(struct own_files *files, struct sql *sql, char **aside, char **error)
{
    if (!keep_folder_locked(files, error))
        return false;
    g_autofree char *copy = state_file_copy(sql, files->path, error);
    if (!copy)
        return false;
    if (!make_way(files, aside, error) || !state_file_rename(copy, files->path, error)) {
        unlink(copy);
        return false;
    }
    sql_close(sql);
    return true;
}
