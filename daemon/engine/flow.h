/* What is known of each flow that has something unfinished. */
#pragma once

#include "engine/state.h"

struct flow *flow_find(struct engine *engine, uint64_t id);

/* Puts the run in the flow that its spec names or, as the first, in its own. */
struct flow *flow_enter(struct run *run);

/* For a step that has ended, under this daemon or an earlier one. task is NULL if it has left the
 * config. */
struct flow *flow_add_ended(struct engine *engine, struct task *task,
                            const struct saved_run *ended);

void flow_free(struct flow *flow);

/* Made when first asked for. */
struct step *flow_step(struct flow *flow, const char *task);

/* The attempt of a task whose output the run is to read, or NULL if there is none in its flow. */
const struct output_origin *flow_output_for(const struct run *run, const char *task);

/* The first of the run's `after` that has not succeeded, or NULL. */
const char *flow_unmet_parent(const struct run *run);
