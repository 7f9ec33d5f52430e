/* A sandboxed task's keys, as the properties of a transient unit. */
#pragma once

#include "model/job.h"

/* A new string, with a NAME=value on each line. The task's own properties come last, and win.
 * `slice` is the one that has the pool's budget, or NULL. */
char *sandbox_properties(const struct job *job, const char *slice);
