/* The tasks of a config that were imported from a crontab that is still there. To run both the task
 * and its job would run the job twice. */
#pragma once

#include "config/model.h"

#include <glib.h>

/* A new table, which borrows the config's tasks. */
GHashTable *imported_index(const struct config *config);

/* The task that has this job's user, times, command, input and variables; or NULL. */
const struct task_conf *imported_find(GHashTable *index, const struct task_conf *job);
