/* Taking up where the last daemon left off. */
#pragma once

#include "engine/state.h"

/* Records and pauses; before the schedules are armed. */
void recover_tasks(struct engine *engine, const struct saved *saved);

/* Runs that are owed go ahead, and those that had started are lost. Either may be NULL. */
void recover_runs(struct engine *engine, const struct saved *saved, const GArray *survivors);
