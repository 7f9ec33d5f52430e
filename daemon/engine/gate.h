/* The start gate: a run that must never start twice waits until its start is on disk. */
#pragma once

#include "engine/state.h"

/* For a run that has all that it needs. It is STARTING until gate_next() returns it. */
void gate_enter(struct run *run);

/* The next run that may start, or NULL. */
struct run *gate_next(struct engine *engine);

/* Has the store owe again the runs whose starts were recorded ahead. It takes the engine. */
void gate_undo_ahead(void *arg);
