/* How a task's latest attempts went, for `show`. */
#pragma once

#include "control/wire.h"
#include "store/database.h"

/* NULL if history cannot be read. It waits for the disk. */
json_t *recent_attempts(struct database *database, const char *task);
