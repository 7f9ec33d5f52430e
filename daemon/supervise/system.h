/* What the parts of the system runner share. Nothing here changes after start-up. */
#pragma once

#include "model/event.h"
#include "model/job.h"
#include "supervise/account.h"

#include <sys/resource.h>

#define LAUNCHER_NAME "tpoold-launch"
#define HOST_NAME "tpoold-host"
#define GUARD_NAME "tpoold-guard"

struct system {
    struct runner runner; /* first, so that a cast leads back from it */
    char *socket_path;
    struct event_bus *events; /* may be NULL */

    struct account self;      /* the daemon's own user */
    char **environment;       /* the daemon's own */
    struct rlimit open_files; /* as they were before the daemon raised them */
    int null_fd;

    /* Held open, because an upgrade may replace the files with ones that speak differently.
     * -1 for one that is missing. */
    char *helper_dir;
    int launcher_fd, host_fd, guard_fd;

    struct cgroups *cgroups; /* NULL unless a cgroup is delegated to the daemon */
    struct ledger *ledger;   /* NULL if the runner only checks */
    struct guard *guard;
    struct background *background;
    struct keeper *cleaner; /* ends plugins and their hosts, which may be slow */
};
