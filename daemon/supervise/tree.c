#include "supervise/tree.h"

#include "base/fd.h"

#include <errno.h>
#include <signal.h>
#include <sys/pidfd.h>

static bool list_session(pid_t session, GArray *pids)
{
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *name; processes && (name = g_dir_read_name(processes));) {
        pid_t pid = g_ascii_strtoll(name, NULL, 10);
        if (pid > 0 && getsid(pid) == session)
            g_array_append_val(pids, pid);
    }
    return processes != NULL;
}

/* Appends each member once. Returns false if some may be missing. */
static bool list_members(const struct tree *tree, GArray *pids)
{
    bool is_complete = !tree->cgroup || cgroup_list(tree->cgroup, pids);
    for (guint i = pids->len; i-- > 0;)
        if (getsid(g_array_index(pids, pid_t, i)) == tree->leader)
            g_array_remove_index_fast(pids, i);
    return list_session(tree->leader, pids) && is_complete;
}

/* The leader's group gets the signal in one call, so that a fork cannot slip past it. SIGCONT lets
 * a stopped process act on it. */
static void signal_members(const struct tree *tree, int number)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
    list_members(tree, pids);
    kill(-tree->leader, number);
    kill(-tree->leader, SIGCONT);
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        if (getpgid(pid) != tree->leader && kill(pid, number) == 0)
            kill(pid, SIGCONT);
    }
}

void tree_terminate(const struct tree *tree)
{
    signal_members(tree, SIGTERM);
}

void tree_kill(const struct tree *tree)
{
    if (tree->cgroup)
        cgroup_kill(tree->cgroup);
    signal_members(tree, SIGKILL);
}

static int open_listed_member(const struct tree *tree)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
    bool is_complete = list_members(tree, pids);
    for (guint i = 0; i < pids->len; i++) {
        int pidfd = pidfd_open(g_array_index(pids, pid_t, i), 0);
        if (pidfd < 0 && (errno == EMFILE || errno == ENFILE))
            return TREE_UNKNOWN;
        if (pidfd >= 0 && !fd_wait_readable(pidfd, 0))
            return pidfd;
        fd_close(&pidfd);
    }
    return is_complete ? TREE_GONE : TREE_UNKNOWN;
}

int tree_open_member(const struct tree *tree)
{
    /* Twice, since a member may fork and exit between being listed and being opened. */
    int pidfd = open_listed_member(tree);
    return pidfd == TREE_GONE ? open_listed_member(tree) : pidfd;
}
