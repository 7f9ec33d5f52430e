/* What follows from a run's end. */
#pragma once

#include "engine/state.h"

/* For an ENDED run: tells its schedule, its task's health, the tasks that it chains and the runs
 * that wait for it. Then it gives back its turn, and is freed. */
void aftermath(struct run *run);
