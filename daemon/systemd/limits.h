/* The settings of systemd.resource-control(5). They hold for a cgroup, so a process that moves to
 * another unit leaves them behind. */
#pragma once

#include "systemd/manager.h"

/* Makes the scope's limits the same as the service's. */
bool limits_copy(sd_bus *bus, const char *service, const char *scope, char **error);
