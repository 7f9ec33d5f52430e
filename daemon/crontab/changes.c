#include "crontab/changes.h"

#include "base/fd.h"

#include <stdlib.h>
#include <sys/inotify.h>

/* Not IN_MODIFY: a file is read once its writer has closed it. */
#define EVENTS \
    (IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF)

/* Editors move a file away and write a new one. If it were missed meanwhile, its jobs would lose
 * their waiting runs and their pauses. */
enum { QUIET_MS = 25, ROUNDS_MAX = 8 };

void changes_open(struct crontab_changes *changes, bool listens)
{
    *changes = (struct crontab_changes){ .fd = -1 };
    if (listens && (changes->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) < 0)
        changes->failure = errno;
    for (int folder = 0; folder < FOLDER_COUNT; folder++) {
        changes->folder_watches[folder] = -1;
        changes->names[folder] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    }
}

void changes_close(struct crontab_changes *changes)
{
    fd_close(&changes->fd);
    for (int folder = 0; folder < FOLDER_COUNT; folder++)
        g_hash_table_unref(changes->names[folder]);
}

int changes_watch(struct crontab_changes *changes, const char *path)
{
    int watch = changes->fd < 0 ? -1 : inotify_add_watch(changes->fd, path, EVENTS);
    if (watch < 0 && changes->fd >= 0 && (errno == ENOSPC || errno == ENOMEM))
        changes->failure = errno;
    return watch;
}

static void watch_nearest_parent(struct crontab_changes *changes, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    if (changes->fd >= 0 && changes_watch(changes, parent) < 0 && !g_str_equal(parent, path))
        watch_nearest_parent(changes, parent);
}

void changes_watch_folder(struct crontab_changes *changes, enum crontab_folder folder,
                          const char *path)
{
    watch_nearest_parent(changes, path);
    int watch = changes_watch(changes, path);
    changes->is_folder_stale[folder] |= watch != changes->folder_watches[folder];
    changes->folder_watches[folder] = watch;
}

/* The file itself too, for one that is mounted alone, as a container's often is. */
void changes_watch_path(struct crontab_changes *changes, const char *path)
{
    watch_nearest_parent(changes, path);
    changes_watch(changes, path);

    g_autofree char *link = g_file_read_link(path, NULL);
    if (link) {
        g_autofree char *folder = g_path_get_dirname(path);
        g_autofree char *target = g_canonicalize_filename(link, folder);
        watch_nearest_parent(changes, target);
    }
}

static void hear(struct crontab_changes *changes, const struct inotify_event *event)
{
    bool is_named = false;
    for (int folder = 0; folder < FOLDER_COUNT; folder++) {
        if (event->mask & IN_Q_OVERFLOW) {
            changes->is_folder_stale[folder] = true;
        } else if (event->wd == changes->folder_watches[folder] && event->len) {
            g_hash_table_add(changes->names[folder], g_strdup(event->name));
            is_named = folder == FOLDER_SPOOL; /* in the other, a link may lead to it */
        }
    }
    changes->has_other |= !is_named;
}

/* Returns whether there was any. */
static bool drain(struct crontab_changes *changes)
{
    _Alignas(struct inotify_event) char buffer[16 * 1024];
    bool has_heard = false;
    for (ssize_t length; (length = read(changes->fd, buffer, sizeof buffer)) > 0; has_heard = true)
        for (const char *next = buffer; next < buffer + length;) {
            const struct inotify_event *event = (const void *)next;
            hear(changes, event);
            next += sizeof *event + event->len;
        }
    return has_heard;
}

void changes_gather(struct crontab_changes *changes)
{
    for (int round = 1; drain(changes) && round < ROUNDS_MAX; round++)
        g_usleep(QUIET_MS * 1000);
}
