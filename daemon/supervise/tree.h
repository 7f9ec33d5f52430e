/* The processes of one run: its cgroup, if it has one, and its session. The session takes in the
 * process groups that programs such as timeout(1) make, and children that PAM moves to another
 * cgroup. The leader stays unreaped while its tree is in use, so its id cannot pass to another. */
#pragma once

#include "supervise/cgroups.h"

#include <sys/types.h>

struct tree {
    pid_t leader;
    struct cgroup *cgroup; /* may be NULL */
};

void tree_terminate(const struct tree *tree);
void tree_kill(const struct tree *tree);

enum { TREE_GONE = -1, TREE_UNKNOWN = -2 };

/* A new pidfd of some living member, or one of the above: unknown for lack of descriptors. */
int tree_open_member(const struct tree *tree);
