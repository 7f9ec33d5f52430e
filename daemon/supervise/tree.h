/* The processes below one process, as /proc/PID/task/TID/children lists them. Below a subreaper
 * that is all that it ever started, in whatever session or cgroup. This needs only libc. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

struct tree {
    struct tree_member {
        pid_t pid, group;
    } * members; /* zombies too */
    size_t count, capacity;
    unsigned char *marks;
};

/* Leaves out the root's children that are in spared_session (0: none), with all below them. */
void tree_find(struct tree *tree, pid_t root, pid_t spared_session);
void tree_clear(struct tree *tree);

/* Signals each member once, by its whole process group, so that a fork cannot slip past. Spares the
 * caller's own group. `child` is 0, or a child of the caller that may not have left that group. */
void tree_signal(struct tree *tree, pid_t child, int signal);
