/* The duties of PID 1, for a daemon that is a container's first process. */
#pragma once

/* Does nothing unless this is PID 1. There it forks and returns in the child, while the parent
 * reaps orphans, passes signals on, and exits as the child does. No one in the daemon then has to
 * wait for "any child", which would steal the statuses of runs. Call it before any thread starts.
 */
void serve_as_init(void);
