/* The way in, and what a run waits for before it takes anything: other runs, and its time. */
#pragma once

#include "engine/state.h"

/* Every new run comes in here, whatever caused it. */
void run_trigger(struct run *run);

/* Sends the run on to the first wait that applies to it. */
void run_proceed(struct run *run);

/* Has a DELAYED run proceed at an elapsed time. */
void run_wake_at(struct run *run, usec_t deadline);

/* The wall clock has moved by step. A wait for a time follows it, and a delay keeps its length. */
void waits_follow_clock(struct engine *engine, usec_t step);

/* A task has ended in the flow: the steps that are after it go on, or are skipped. */
void step_resolve(struct flow *flow, const char *task);

/* If all its runs wait, nothing can bring the tasks that they wait for. This skips the first. */
void flow_skip_if_stuck(struct flow *flow);

/* Whether a run, flow or batch is unfinished, and has not failed. */
bool may_yet_succeed(struct engine *engine, uint64_t id);

/* Has a new batch wait for those of its submission's `after` that are unfinished. */
void dependencies_add(struct batch *batch);
void dependency_resolve(struct engine *engine, uint64_t id, bool succeeded);
