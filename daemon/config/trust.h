/* Whether a file may tell the daemon what to run. */
#pragma once

#include <sys/stat.h>

/* NULL if the config, drop-in folder or plugin at path may be used, else the reason and the fix,
 * to be freed with g_free(). status comes from fstat() of the descriptor that will be read.
 * Root refuses what anyone may write, and what another user owns under /etc. */
char *file_distrust(const char *path, const struct stat *status);
