/* Pauses that were asked for, and their ends. until is a wall time, or 0 for none. */
#pragma once

#include "engine/state.h"

void pause_task(struct task *task, enum pause_reason reason, usec_t until, const char *origin);
void pause_pool(struct pool *pool, bool paused, usec_t until, const char *origin);

/* Ends those whose time has come, and awaits the next. Call it after any of the above. */
void pauses_end_due(struct engine *engine);
