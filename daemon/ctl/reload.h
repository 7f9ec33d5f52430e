#pragma once

#include <stdbool.h>

/* Has the daemon read its config, prints what came of it, and returns the exit status. */
int reload_daemon(bool dry_run);
