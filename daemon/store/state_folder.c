#include "store/state_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

const char *const state_file_suffixes[] = { "", "-wal", "-shm", NULL };

int state_folder_lock(const char *state_dir, char **error)
{
    int fd = g_mkdir_with_parents(state_dir, 0700) == 0 && access(state_dir, W_OK) == 0
                 ? open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                 : -1;
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    int cause = errno;
    if (cause == EWOULDBLOCK)
        *error = g_strdup_printf("another tpoold is already using the state in %s", state_dir);
    else
        *error = g_strdup_printf("cannot keep state in %s: %s", state_dir, g_strerror(cause));
    if (fd >= 0)
        close(fd);
    errno = cause;
    return -1;
}

char *state_file_path(const char *state_dir)
{
    g_autofree char *here = g_path_is_absolute(state_dir) ? g_strdup("/") : g_get_current_dir();
    return g_build_filename(here, state_dir, "state.db", NULL);
}

long long state_file_size(const char *path, const char *suffix)
{
    g_autofree char *name = g_strconcat(path, suffix, NULL);
    struct stat file;
    return stat(name, &file) == 0 ? file.st_size : errno == ENOENT ? 0 : -1;
}

void state_file_remove(const char *path, const char *suffix)
{
    g_autofree char *name = g_strconcat(path, suffix, NULL);
    unlink(name);
}

bool state_file_rename(const char *from, const char *to, char **error)
{
    g_autofree char *folder = g_path_get_dirname(to);
    if (rename(from, to) < 0) {
        *error = g_strdup_printf("cannot rename %s to %s: %s", from, to, g_strerror(errno));
        return false;
    }
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
    return true;
}

static bool move_part(const char *path, const char *aside, const char *suffix, char **error)
{
    g_autofree char *from = g_strconcat(path, suffix, NULL), *to = g_strconcat(aside, suffix, NULL);
    if (state_file_size(path, suffix))
        return state_file_rename(from, to, error);
    unlink(from);
    return true;
}

/* As state_file_size(), but of the database and its log together. */
static long long whole_size(const char *path)
{
    long long database = state_file_size(path, "");
    long long log = database < 0 ? -1 : state_file_size(path, "-wal");
    return log < 0 ? -1 : database + log;
}

bool state_file_set_aside(const char *path, char **aside, char **error)
{
    g_autofree char *name = NULL;
    long long size = whole_size(path), taken = size < 0 ? -1 : 1;
    for (int number = 1; taken > 0; number++) {
        g_free(name);
        name = g_strdup_printf("%s.old%d", path, number);
        taken = whole_size(name);
    }
    if (taken < 0) {
        *error = g_strdup_printf("cannot look at %s: %s", name ? name : path, g_strerror(errno));
        return false;
    }
    state_file_remove(path, "-shm");
    bool ok = move_part(path, name, "", error) && move_part(path, name, "-wal", error);
    *aside = ok && size ? g_steal_pointer(&name) : NULL;
    return ok;
}

bool state_file_has_aside(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        if (g_str_has_prefix(name, "state.db.old"))
            return true;
    return false;
}
