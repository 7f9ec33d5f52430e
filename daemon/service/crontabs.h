/* The daemon's use of a set of crontabs. Call these on the thread that has the set. */
#pragma once

#include "crontab/set.h"
#include "engine/engine.h"

/* Consumes base, which may be NULL, and returns it with the crontabs' tasks. What is wrong with
 * those is logged, and added to diagnostics (unless NULL) as warnings, since it stops no load. */
struct config *crontabs_load(struct crontab_set *set, struct config *base, struct event_bus *events,
                             GPtrArray *diagnostics);

/* When the engine has that config: mails the owners of crontabs that have new errors. */
void crontabs_settle(struct crontab_set *set, struct engine *engine);

/* Gives the engine what has changed. */
void crontabs_follow(struct crontab_set *set, struct engine *engine, struct event_bus *events);
