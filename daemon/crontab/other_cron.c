#include "crontab/other_cron.h"

#include "base/fd.h"
#include "crontab/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#define BOOT_FILE "/run/crond.reboot"

/* It runs crontabs as timers, and takes no lock. */
#define SYSTEMD_CRON "/lib/systemd/system-generators/systemd-crontab-generator"

static bool exists(const char *cron_file)
{
    g_autofree char *path = cron_path(cron_file);
    return access(path, F_OK) == 0;
}

/* A cron leaves its process id in the file. The package tpoold-cron, which stops cron some seconds
 * before it starts tpoold, replaces that with "ended SECONDS". */
static usec_t read_end(int fd)
{
    static const char word[] = "ended ";
    char text[32] = "";
    gint64 seconds = 0;
    if (pread(fd, text, sizeof text - 1, 0) > 0 && g_str_has_prefix(text, word))
        g_ascii_string_to_signed(g_strchomp(text + strlen(word)), 10, 0,
                                 g_get_real_time() / USEC_SEC, &seconds, NULL);
    return seconds ? seconds * USEC_SEC : USEC_NEVER;
}

char *cron_lock_take(struct cron_lock *lock)
{
    if (lock->is_held)
        return NULL;
    if (exists(SYSTEMD_CRON))
        return g_strdup("systemd-cron is installed");

    /* It stays open between tries, since to close it would wake those who watch it. */
    g_autofree char *path = cron_path(CRON_LOCK_FILE);
    struct stat status;
    if (fstat(lock->fd, &status) == 0 && status.st_nlink == 0)
        fd_close(&lock->fd);
    if (lock->fd < 0)
        lock->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (lock->fd < 0 || flock(lock->fd, LOCK_EX | LOCK_NB) < 0 || fstat(lock->fd, &status) < 0)
        return errno == EWOULDBLOCK
                   ? g_strdup_printf("another cron is running, and holds %s", path)
                   : g_strdup_printf("cannot lock %s: %s", path, g_strerror(errno));

    usec_t ended = read_end(lock->fd);
    lock->other_ended = status.st_size > 0 && ftruncate(lock->fd, 0) == 0 ? ended : 0;
    lock->is_held = true;
    /* Else any user could take the lock during a restart, and so stop all crontabs. */
    fchmod(lock->fd, 0600);
    return NULL;
}

void cron_lock_release(struct cron_lock *lock)
{
    fd_close(&lock->fd);
    lock->is_held = false;
}

bool cron_has_booted(void)
{
    return exists(BOOT_FILE);
}

bool cron_booted_before(const char *written_file)
{
    g_autofree char *path = cron_path(BOOT_FILE);
    struct stat boot, file;
    return stat(path, &boot) == 0 && stat(written_file, &file) == 0 &&
           boot.st_mtime <= file.st_mtime;
}

void cron_mark_booted(void)
{
    g_autofree char *path = cron_path(BOOT_FILE);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    fd_close(&fd);
}
