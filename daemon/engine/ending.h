/* The one way out for every run. Each of these frees it, and may end other runs too. */
#pragma once

#include "engine/state.h"

/* last is the run's last event. result is NONE for an end that is neither success nor failure. */
void run_end(struct run *run, struct event *last, enum run_result result);

/* output is all that was kept of it, for mail. */
void run_end_with_output(struct run *run, struct event *last, enum run_result result,
                         GBytes *output);

void run_skip(struct run *run, const char *reason, uint64_t blocked_by);

/* text says why, and may be NULL. */
void run_finish_unstarted(struct run *run, enum run_result result, const char *text);
