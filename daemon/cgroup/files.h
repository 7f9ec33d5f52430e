/* The files of a cgroup of version 2, by the descriptor of its folder. This needs only libc. */
#pragma once

#include "config/run_limits.h"

#include <stddef.h>

/* Both return false, with errno set, on failure. */
bool cgroup_write(int folder, const char *file, const char *text);
bool cgroup_read(int folder, const char *file, char *text, size_t size);

/* The sum of the numbers that follow `key`, such as "oom " or "rbytes=", at the start of a word.
 * With "" it is the file's one number. It is 0 if the kernel has no such file. */
uint64_t cgroup_count(int folder, const char *file, const char *key);

/* Sets the limits of the chosen controllers; 0 lifts one. Sets errno on failure. */
bool cgroup_set_limits(int folder, const struct tree_limits *limits, unsigned controllers);
