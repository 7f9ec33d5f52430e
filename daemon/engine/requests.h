/* What the requests share. */
#pragma once

#include "engine/state.h"

void request_refuse(request_done *done, void *context, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* engine_unfinished(), under the lock. */
uint64_t request_unfinished(struct engine *engine, uint64_t id);
