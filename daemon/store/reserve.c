#include "store/reserve.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Enough for some ten thousand runs. */
#define LARGEST_BYTES (UINT64_C(8) << 20)
#define LARGEST_SHARE 16

/* With less room than this, a write that works is luck and not yet a recovery. */
#define ROOM_BYTES (256 << 10)

struct space {
    uint64_t total, free;
};

/* Some file systems do not say, and count as having room. */
static struct space space_for(const struct reserve *reserve)
{
    g_autofree char *folder = g_path_get_dirname(reserve->path);
    struct statvfs disk;
    if (statvfs(folder, &disk) < 0 || !disk.f_blocks)
        return (struct space){ UINT64_MAX, UINT64_MAX };
    return (struct space){ (uint64_t)disk.f_blocks * disk.f_frsize,
                           (uint64_t)(geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize };
}

static uint64_t size_of(const struct reserve *reserve)
{
    struct stat file;
    return stat(reserve->path, &file) == 0 ? file.st_size : 0;
}

void reserve_init(struct reserve *reserve, const char *state_dir)
{
    *reserve = (struct reserve){ .path = g_build_filename(state_dir, "reserve", NULL) };
}

void reserve_clear(struct reserve *reserve)
{
    g_free(reserve->path);
}

void reserve_fill(struct reserve *reserve, uint64_t history_size)
{
    struct space space = space_for(reserve);
    uint64_t share = MIN(space.total, history_size) / LARGEST_SHARE;
    uint64_t wanted = MIN(share, LARGEST_BYTES), size = size_of(reserve);
    reserve->released = 0;
    if (size >= wanted || space.free < wanted - size + ROOM_BYTES)
        return;
    int fd = open(reserve->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0) {
        posix_fallocate(fd, (off_t)size, (off_t)(wanted - size));
        close(fd);
    }
}

bool reserve_release(struct reserve *reserve, uint64_t bytes)
{
    uint64_t size = size_of(reserve);
    bytes = MIN(bytes, size);
    if (!bytes || truncate(reserve->path, (off_t)(size - bytes)) < 0)
        return false;
    reserve->released += bytes;
    return true;
}

bool reserve_is_needless(const struct reserve *reserve)
{
    return space_for(reserve).free >= reserve->released + ROOM_BYTES;
}
