/* Mail and alerts go out as stored runs, one at a time for each task that sends them, with the
 * message on standard input. */
#pragma once

#include "engine/state.h"

/* about gives the run its origin and its parent. */
void message_start(struct task *sender, const struct event *about, GBytes *message);

/* Makes one message for each route, of the alerts that have news. For engine.alerts.is_due. */
void tell_news(struct engine *engine);

/* Sends a test by each distinct route of the config. Returns a new array of struct route_test. */
GArray *tell_test(struct engine *engine, const char *origin);
