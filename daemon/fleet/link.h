/* The daemon's link to its fleet: a thread that keeps one connection up, and takes claims,
 * renewals and releases over it. With no fleet in the config there is no thread and no libpq. */
#pragma once

#include "engine/engine.h"

#include <jansson.h>

struct fleet_link;

struct fleet_link_options {
    struct engine_clock *clock;
    struct event_bus *events;
    const char *module_dir;
    const char *host; /* this daemon's name in the fleet */
};

struct fleet_link *fleet_link_new(const struct fleet_link_options *options);
struct fleet *fleet_link_interface(struct fleet_link *link);

/* Joins, changes or leaves a fleet, without waiting for the database. Claims are refused until
 * the first call. */
void fleet_link_configure(struct fleet_link *link, struct engine *engine,
                          const struct fleet_conf *conf);

/* The calls below accept a NULL link. */

/* Why fleet tasks cannot start, or NULL. Free it with g_free(). */
char *fleet_link_trouble(struct fleet_link *link);

/* Asks the database over a connection of its own, and waits. See session_report(). */
json_t *fleet_link_report(struct fleet_link *link, const char *task, unsigned limit, char **error);

/* Sends the last releases and ends the thread. Call it when the engine has stopped. */
void fleet_link_stop(struct fleet_link *link);

/* After engine_free(). */
void fleet_link_free(struct fleet_link *link);
