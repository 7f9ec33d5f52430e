/* Gives memory back to the system when a crowd of runs has gone, from a thread of its own. Events
 * wake it, so an idle daemon leaves it asleep. */
#pragma once

#include "engine/engine.h"

struct trimmer;

struct trimmer *trimmer_new(struct engine *engine, struct event_bus *events, char **error);

/* Accepts NULL. */
void trimmer_free(struct trimmer *trimmer);
