/* Opening a file that tells the daemon what to run. */
#pragma once

#include <sys/types.h>

/* The user of the one task that a file is for. They gain nothing by changing it. */
struct task_user {
    uid_t uid;
    gid_t gid;
};

/* Opens a file or a folder for reading, and never waits for a FIFO. For root, it must be one that
 * no other user could have changed, nor put at that path: it, every link and every folder on the
 * way are checked through their descriptors. user may be NULL.
 *
 * Returns -1 and sets errno if it fails. If that is for want of trust, *distrust is the reason and
 * the fix, to be freed with g_free(). */
int trusted_open(const char *path, const struct task_user *user, char **distrust);
