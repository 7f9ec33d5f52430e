/* What follows a result: on_success, on_failure and mail. */
#pragma once

#include "engine/state.h"

static inline bool is_failure(enum run_result result)
{
    return result != RESULT_OK && result != RESULT_CANCELLED && result != RESULT_NONE;
}

/* cause is the event that gave the result. output is for mail, and may be NULL. */
void chain_follow(struct task *task, const struct event *cause, enum run_result result,
                  GBytes *output);

/* Makes the steps that are `after` the run, and after those, unless its flow has them. */
void chain_add_steps(struct run *run);
