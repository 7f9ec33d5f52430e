/* A run that holds up its schedule for far longer than its task usually takes. */
#pragma once

#include "engine/state.h"

/* For a due time of the task. gap is the time until the next, or USEC_NEVER. */
void stuck_check(struct task *task, usec_t gap);

/* For an attempt that has started or been adopted. A fixed delay has no due times meanwhile. */
void stuck_watch(struct run *run);

/* For a success. */
void stuck_note_duration(struct task *task, usec_t duration);
