/* Turns the daemon's own troubles into alerts. A sink may not call the engine, so they wait here
 * for the main loop. */
#pragma once

#include "engine/engine.h"

struct trouble_relay;

/* Listens at once. It calls wake, from any thread, when there is something to pass on. */
struct trouble_relay *trouble_relay_new(struct event_bus *events, void (*wake)(void *context),
                                        void *context);
void trouble_relay_pass_on(struct trouble_relay *relay, struct engine *engine);
void trouble_relay_free(struct trouble_relay *relay); /* accepts NULL */
