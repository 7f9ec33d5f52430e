/* A cgroup for each process tree, below the one that systemd delegates to the daemon. Making and
 * removing one costs as much as a small run, so empty ones are used again. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct cgroup {
    unsigned number; /* never 0 */
    int fd;          /* its folder */
    int events_fd;
    bool was_killed;
};

struct cgroups;

/* NULL unless the daemon's cgroup is delegated to it. */
struct cgroups *cgroups_open(void);
void cgroups_free(struct cgroups *cgroups);

/* An empty cgroup, or NULL with errno set. */
struct cgroup *cgroups_take(struct cgroups *cgroups);

/* The delegated cgroup's folder. -1 for NULL. */
int cgroups_fd(const struct cgroups *cgroups);

/* One that exists already in that folder, or NULL. Closing accepts NULL. */
struct cgroup *cgroup_open(int folder_fd, unsigned number);
void cgroup_close(struct cgroup *cgroup);

/* The cgroup may still hold background processes. Accepts a NULL cgroup. */
void cgroups_give_back(struct cgroups *cgroups, struct cgroup *cgroup);

/* Appends the pid_t of each process in it. */
bool cgroup_list(const struct cgroup *cgroup, GArray *pids);

/* Kills all of it at once, where the kernel can (Linux 5.14). */
void cgroup_kill(struct cgroup *cgroup);
