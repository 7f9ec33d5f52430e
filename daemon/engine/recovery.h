/* Going on from where the last daemon left off. Either of saved and found may be NULL. */
#pragma once

#include "engine/state.h"

/* Before the schedules are armed. */
void recover_tasks(struct engine *engine, const struct saved *saved, const GArray *found);

/* Adopts what was found, reports what is lost, and lets what is owed go ahead. */
void recover_runs(struct engine *engine, const struct saved *saved, const GArray *found);

/* For the batches that were recovered without them. */
void recover_commands(struct engine *engine, const struct saved *saved);
