/* The hosts that the tasks of one plugin share. A host serves any of them whose runs need the same
 * user, limits and start-up variables, one run at a time. */
#pragma once

#include "supervise/process.h"

struct host_pool;

struct host_pool *host_pool_new(const struct system *system, int plugin_fd);

/* Waits for the hosts to end. Only the system's cleaner may call it, if any run was executed. */
void host_pool_free(struct host_pool *pool);

void host_pool_execute(struct host_pool *pool, const struct watch *watch,
                       const struct setting *setting);
