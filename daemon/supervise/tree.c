#include "supervise/tree.h"

#include "base/fd.h"
#include "base/proc_listing.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* A byte for each id that Linux can give out. Only the pages that are touched take memory. */
enum { PID_LIMIT = 4 * 1024 * 1024 };
enum mark { IS_LISTED = 1, GROUP_IS_SIGNALLED = 2 };

/* Returns false if the id had the mark already. */
static bool mark(struct tree *tree, pid_t pid, enum mark which)
{
    if (!tree->marks || pid <= 1 || pid >= PID_LIMIT || tree->marks[pid] & which)
        return false;
    tree->marks[pid] |= which;
    return true;
}

static void add(struct tree *tree, pid_t pid, pid_t spared_session)
{
    if ((spared_session && getsid(pid) == spared_session) || !mark(tree, pid, IS_LISTED))
        return;
    if (tree->count == tree->capacity) {
        size_t capacity = 2 * tree->capacity + 16;
        struct tree_member *members = reallocarray(tree->members, capacity, sizeof *members);
        if (!members)
            return;
        tree->members = members;
        tree->capacity = capacity;
    }
    tree->members[tree->count++] = (struct tree_member){ pid, getpgid(pid) };
}

/* Each id in the file has a blank after it. */
static void add_listed(struct tree *tree, int fd, pid_t spared_session)
{
    char text[1024];
    pid_t pid = 0;
    for (ssize_t length; (length = read(fd, text, sizeof text)) > 0;)
        for (ssize_t i = 0; i < length; i++) {
            if (text[i] == ' ')
                add(tree, pid, spared_session);
            pid = text[i] == ' ' ? 0 : pid * 10 + (text[i] - '0');
        }
}

static void add_children(struct tree *tree, pid_t parent, pid_t spared_session)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", parent);
    struct proc_listing threads = { .fd = open(path, O_RDONLY | O_CLOEXEC) };
    for (const char *thread; (thread = proc_listing_next(&threads));) {
        snprintf(path, sizeof path, "%.20s/children", thread);
        int fd = openat(threads.fd, path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0)
            add_listed(tree, fd, spared_session);
        fd_close(&fd);
    }
    fd_close(&threads.fd);
}

void tree_find(struct tree *tree, pid_t root, pid_t spared_session)
{
    void *marks = mmap(NULL, PID_LIMIT, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *tree = (struct tree){ .marks = marks == MAP_FAILED ? NULL : marks };

    /* The children of a member that exits meanwhile move up to the root, so that is read twice. */
    size_t visited = 0;
    for (int pass = 0; pass < 2; pass++)
        for (add_children(tree, root, spared_session); visited < tree->count; visited++)
            add_children(tree, tree->members[visited].pid, 0);
}

void tree_clear(struct tree *tree)
{
    if (tree->marks)
        munmap(tree->marks, PID_LIMIT);
    free(tree->members);
}

/* SIGCONT lets a stopped process act on the signal. */
static void send_to(pid_t target, int signal)
{
    if (kill(target, signal) == 0 && signal != SIGKILL)
        kill(target, SIGCONT);
}

void tree_signal(struct tree *tree, pid_t child, int signal)
{
    pid_t own_group = getpgrp();
    mark(tree, own_group, GROUP_IS_SIGNALLED);
    if (child) {
        pid_t group = getpgid(child);
        mark(tree, group, GROUP_IS_SIGNALLED);
        send_to(group == own_group || group <= 1 ? child : -group, signal);
    }
    for (size_t i = 0; i < tree->count; i++)
        if (mark(tree, tree->members[i].group, GROUP_IS_SIGNALLED))
            send_to(-tree->members[i].group, signal);
}
