/* The daemon's side of the parent of supervisors. */
#pragma once

#include "supervise/records.h"
#include "supervise/setting.h"

/* Starts a parent, and sets its id. Returns its socket, or -1 with an error to be freed. It leaves
 * when the socket is shut and its supervisors have gone. */
int parent_start(const struct daemon_setting *daemon, const struct records *records, pid_t *pid,
                 char **error);

/* Returns the socket of a new supervisor, which will say READY or REFUSED; or -1, with errno set.
 */
int parent_fork(int parent);

/* Offers a record to a supervisor. plugin_fd is -1 unless a host is to be started. */
struct start_failure send_start(int supervisor, const struct daemon_setting *daemon,
                                const struct records *records, const struct record *record,
                                const GString *request, int plugin_fd);

/* A new string. */
char *describe_start_failure(struct start_failure failure, const char *subject);
