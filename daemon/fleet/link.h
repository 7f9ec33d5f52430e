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
    const char *host;      /* this daemon's name in the fleet: the same after a restart */
    const char *state_dir; /* where releases that are not yet sent wait for the next daemon */
};

struct fleet_link *fleet_link_new(const struct fleet_link_options *options);
struct fleet *fleet_link_interface(struct fleet_link *link);

/* Joins, changes or leaves a fleet, without waiting for the database. Claims wait for the first
 * call. */
void fleet_link_configure(struct fleet_link *link, struct engine *engine,
                          const struct fleet_conf *conf);

/* The calls below accept a NULL link. */

/* Why fleet tasks cannot start, or NULL. Free it with g_free(). */
char *fleet_link_trouble(struct fleet_link *link);

/* Asks the database over a connection of its own, and waits. See session_report(). */
json_t *fleet_link_report(struct fleet_link *link, const char *task, unsigned limit, char **error);

/* Call it when the engine has stopped; the link calls it no more afterwards. A stop sends the last
 * releases and leaves the fleet. A restart keeps the leases, and does not wait for the database. */
void fleet_link_stop(struct fleet_link *link, bool is_restart);

/* After engine_free(). */
void fleet_link_free(struct fleet_link *link);
