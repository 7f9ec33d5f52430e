/* The way in, and what a run waits for before it takes anything: another run, and its time. */
#pragma once

#include "engine/state.h"

/* Every new run comes in here, whatever caused it. */
void run_trigger(struct run *run);

/* Sends the run on to the first wait that applies to it. */
void run_proceed(struct run *run);

/* Has a DELAYED run proceed at an elapsed time. */
void run_wake_at(struct run *run, usec_t deadline);

/* Whether a run or batch is unfinished, and has not failed. */
bool may_yet_succeed(struct engine *engine, uint64_t id);

/* Has the run or batch `waiter` told when the one that it waits for ends. */
void dependency_add(struct engine *engine, uint64_t after, uint64_t waiter);
void dependency_resolve(struct engine *engine, uint64_t id, bool succeeded);
