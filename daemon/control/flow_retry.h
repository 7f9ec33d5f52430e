/* What of a past flow goes again in a retry. */
#pragma once

#include "store/store.h"

/* From history_flow() to what engine_retry_flow() takes; or NULL if nothing is to go again. id is
 * the run that was named. */
GArray *flow_runs_to_retry(const GPtrArray *events, uint64_t id, const char *origin);
