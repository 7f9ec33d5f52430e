/* Replacing a file in one step. */
#pragma once

#include "base/fd.h"

#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/stat.h>

/* The new file gets the mode, owner and group in `like`, where -1 is the caller's own. Sets errno
 * if it fails. Not g_file_set_contents(): its descriptor is inherited, its mode is cut by the
 * umask, and its draft is not hidden from those who read the folder. */
static inline bool file_replace(const char *path, const char *data, size_t length,
                                const struct stat *like, bool syncs)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *draft = g_build_filename(folder, ".XXXXXX", NULL);
    int fd = g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    bool ok = fd_write_all(fd, data, length) && fchown(fd, like->st_uid, like->st_gid) == 0 &&
              fchmod(fd, like->st_mode & 07777) == 0 && (!syncs || fsync(fd) == 0) &&
              rename(draft, path) == 0;
    int fault = errno;
    if (!ok)
        unlink(draft);
    close(fd);
    errno = fault;
    return ok;
}
