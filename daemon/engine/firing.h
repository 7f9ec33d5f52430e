/* What becomes of due times once they have come: runs, or entries for skipped and missed ones. */
#pragma once

#include "engine/state.h"

/* Deals with every due time of the task up to now, and arms the next. */
void fire(struct task *task);
