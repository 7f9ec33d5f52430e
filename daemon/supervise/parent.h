/* The daemon's side of the parent of supervisors. */
#pragma once

#include "supervise/records.h"
#include "supervise/start_failure.h"

#include <sys/resource.h>

/* The programs are held open, because an upgrade may replace the files with ones that speak
 * differently. -1 stands for one that is missing. */
struct helpers {
    char *folder;
    int supervisor_fd, host_fd, session_fd, unit_fd;
    struct rlimit open_files; /* for tasks: as they were before the daemon raised them */
};

/* Starts a parent, and sets its id. Returns its socket, or -1 with an error to be freed. It leaves
 * when the socket is shut and its supervisors have gone. */
int parent_start(const struct helpers *helpers, const struct records *records, pid_t *pid,
                 char **error);

/* Returns the socket of a new supervisor, which will say READY or REFUSED; or -1, with errno set.
 */
int parent_fork(int parent);

/* Offers a record to a supervisor. plugin_fd is -1 unless a host is to be started. */
struct start_failure send_start(int supervisor, const struct helpers *helpers,
                                const struct records *records, const struct record *record,
                                const GString *request, int plugin_fd);

/* A new string. */
char *describe_start_failure(struct start_failure failure, const char *subject);
