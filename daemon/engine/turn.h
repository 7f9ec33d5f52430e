/* A run's turn in its task: the first thing that it takes, and keeps through its retries. */
#pragma once

#include "engine/state.h"

/* Applies `overlap` for a run that is due or asked for. Returns 0 if it may be made, else the run
 * that it must be skipped for. Under `replace`, the earlier runs are cancelled. */
uint64_t overlap_clear_way(struct task *task);

/* The oldest run or flow of a task that has one. */
uint64_t turn_holder(const struct task *task);

/* Sends the run on to its locks, at once or when the runs before it have ended. */
void turn_await(struct run *run);

/* For a run that had its turn under an earlier daemon. */
void turn_take(struct run *run);

/* Lets the next one go. */
void turn_give_back(struct run *run);
void line_advance(struct task *task);

/* Skips the due times that wait in the line. */
void line_skip_scheduled(struct task *task, const char *reason);
