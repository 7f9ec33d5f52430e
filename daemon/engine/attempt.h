/* One attempt of a run, from its hand-over to the runner to its result. */
#pragma once

#include "engine/state.h"

/* For a run that has passed the gate. */
void attempt_start(struct run *run);

/* With no run, the attempt's end is only taken note of. */
void attempt_adopt(struct task *task, struct run *run, const struct found_attempt *found);

/* Ends the run, or has it wait for its retry. output may be NULL. */
void attempt_conclude(struct run *run, struct event *finished, GBytes *output);

/* The same for an attempt that the runner has reported, which it frees. */
void attempt_finish(struct attempt *attempt);

void attempt_free(struct attempt *attempt); /* accepts NULL */
