/* Doing all that can be done now. Each call that changes the engine ends with this. */
#pragma once

#include "engine/state.h"

/* Takes every step that needs no waiting, commits what was staged, and sets the clock. */
void engine_advance(struct engine *engine);

/* That, and then it lets go of the lock. */
void engine_leave(struct engine *engine);

/* Fits job.ended. */
void engine_job_ended(struct job *job);
