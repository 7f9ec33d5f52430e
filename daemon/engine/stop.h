/* The orderly stop: RUNNING -> WAIT -> TERM -> KILL -> STOPPED. Each phase ends when its time is up
 * or at a further request, and any of them as soon as no worker has a run. */
#pragma once

#include "engine/state.h"

/* For a run that a stop keeps from starting: leaves it stored if it is owed, else drops it. */
void stop_shelve(struct run *run);

/* Checks that are made each time the lock is released. */
void stop_if_idle(struct engine *engine);
void stop_if_drained(struct engine *engine);
