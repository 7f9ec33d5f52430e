/* The engine's views as Prometheus text. */
#pragma once

#include "report/view.h"

/* pools holds struct pool_view and tasks struct task_view. With a NULL status, only the
 * tasks and alerts are given. Free the result with g_free(). */
char *metrics_text(const struct status_view *status, const GArray *pools, const GArray *tasks,
                   const GArray *alerts);

/* Replaces the file in one step, with mode 0644. It waits for the disk: not for the main loop. */
bool metrics_write_file(const char *path, const char *text, char **error);
