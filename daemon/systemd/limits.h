/* The settings of systemd.resource-control(5). They hold for a cgroup, so a process that moves to
 * another unit leaves them behind. */
#pragma once

#include "systemd/manager.h"

/* Appends to the call's open array of (sv) each limit of the service that the scope lacks, whether
 * that exists yet or not. Returns how many, or -1 with *error set. */
int limits_append(sd_bus_message *call, const char *service, const char *scope, char **error);

/* Makes the limits of a scope that exists the same as the service's. */
bool limits_copy(sd_bus *bus, const char *service, const char *scope, char **error);
