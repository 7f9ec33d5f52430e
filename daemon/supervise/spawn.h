/* Starts a supervisor's child: a command or a plugin host. This needs only libc. */
#pragma once

#include "supervise/record.h"
#include "supervise/request.h"

struct spawn_plan {
    const struct start_request *request;
    struct record *record; /* the child notes there what it fails at, and exits */
    int standard_fds[3];   /* -1 leaves the supervisor's /dev/null */
    int cgroup_fd;         /* the folder of the run's cgroup, if the request asks for one */

    /* For a host; a go-between has no plugin. */
    int program_fd, plugin_fd, channel_fd;
};

/* Returns the child's id, or -1 with errno set. It does not wait for the exec, which a dead file
 * server can hold up for good. The plan and the request must last until then. The caller has every
 * signal blocked and none handled, and every descriptor from 3 up closes on exec. */
pid_t spawn(const struct spawn_plan *plan);

/* The kernel kills this process group when the caller ends; 0 is none. spawn() ties its child's. */
void spawn_tie_group(pid_t group);
