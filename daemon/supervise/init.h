/* The duties of PID 1, for a daemon that is a container's first process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Does nothing unless this is PID 1. There it forks and returns in the child, while the parent
 * reaps orphans, passes signals on, and exits as the child does. No one in the daemon then has to
 * wait for "any child", which would steal the statuses of runs. Call it before any thread starts.
 */
void serve_as_init(void);

/* Whether this is, or is about to be, the daemon below such a parent. */
bool is_served_as_init(void);

/* Differs between the starts of a container that has no systemd, though they share the host's boot.
 * 0 elsewhere. */
uint64_t container_start(void);
