#include "watch/probe.h"

#include "base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Stamps are stored: with another formula, every file would run again. The time of birth tells a
 * new file from a deleted one whose inode it has been given. */
static uint64_t stamp_of(const struct statx *status)
{
    const uint64_t parts[] = { status->stx_ino, status->stx_size, nanoseconds(status->stx_mtime),
                               status->stx_mask & STATX_BTIME ? nanoseconds(status->stx_btime)
                                                              : 0 };
    uint64_t stamp = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        stamp = hash_mix(stamp, parts[i]);
    return stamp ? stamp : 1;
}

bool probe_file(const char *path, struct file_facts *facts)
{
    struct statx status;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
        return false;
    if (!S_ISREG(status.stx_mode)) {
        errno = ENOENT;
        return false;
    }
    *facts = (struct file_facts){
        .stamp = stamp_of(&status),
        .changed = (usec_t)(nanoseconds(status.stx_ctime) / 1000),
        .has_other_names = status.stx_nlink > 1,
    };
    return true;
}

/* These refuse a lease whenever their server has not granted one, as if there were a writer. */
static bool is_remote(int fd)
{
    struct statfs system;
    uint32_t type = fstatfs(fd, &system) == 0 ? (uint32_t)system.f_type : 0;
    return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC;
}

/* The kernel grants a read lease only on a file that nobody has open for writing. */
enum writers probe_writers(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return errno == EWOULDBLOCK ? WRITERS_SOME : WRITERS_UNKNOWN;

    /* A writer that comes meanwhile has a signal sent to us. SIGIO would end the daemon. */
    enum writers writers = WRITERS_UNKNOWN;
    if (fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0) {
        fcntl(fd, F_SETLEASE, F_UNLCK);
        writers = WRITERS_NONE;
    } else if (errno == EAGAIN && !is_remote(fd)) {
        writers = WRITERS_SOME;
    }
    close(fd);
    return writers;
}
