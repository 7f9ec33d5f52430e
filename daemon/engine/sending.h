/* Mail and alerts go out as stored runs, one at a time for each task that sends them, with the
 * message on standard input. */
#pragma once

#include "engine/state.h"

/* about gives the run its origin and its parent. */
void sending_start(struct task *sender, const struct event *about, GBytes *message);

/* The same for a test, which goes at once and is not tried again. Returns the run's id. */
uint64_t sending_test(struct task *sender, const char *origin, GBytes *message);
