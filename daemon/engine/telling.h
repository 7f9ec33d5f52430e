/* From the alerts that have news to one message for each route. */
#pragma once

#include "engine/state.h"

/* Call it when engine.alerts.is_due. */
void tell_news(struct engine *engine);

/* Sends a test by each distinct route of the config. Returns a new array of struct route_test. */
GArray *tell_test(struct engine *engine, const char *origin);
