/* Following runs across restarts and crashes of the daemon, with each row once. */
#pragma once

#include "ctl/client.h"

/* Like client_try(), for `logs`, `wait` and the requests that start runs. With whole_lines, no
 * `output` row ends within a line, unless that is very long or the attempt ends there. */
void follow_runs(json_t *request, bool whole_lines, row_handler *each_row, void *context,
                 json_t **answer);
