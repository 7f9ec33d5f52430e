/* The daemon's link to its fleet: a thread that keeps one connection up, and takes claims, runs,
 * renewals and releases over it. With no fleet in the config there is no thread and no libpq. */
#pragma once

#include "engine/engine.h"
#include "fleet/desk.h"
#include "output/outputs.h"

struct fleet_link;

struct fleet_link_options {
    struct engine_clock *clock;
    struct event_bus *events;
    struct outputs *outputs;
    const char *module_dir;
    const char *host;      /* this daemon's name in the fleet: the same after a restart */
    const char *state_dir; /* where what is not yet sent waits for the next daemon */
    const char *socket_path;
    uint64_t boot;
};

struct fleet_link *fleet_link_new(const struct fleet_link_options *options);
struct fleet *fleet_link_interface(struct fleet_link *link);

/* Joins, changes or leaves a fleet, without waiting for the database. Claims wait for the first
 * call. */
void fleet_link_configure(struct fleet_link *link, struct engine *engine,
                          const struct config *config);

/* The calls below accept a NULL link. */

/* What is wrong, or NULL. Free it with g_free(). */
char *fleet_link_trouble(struct fleet_link *link);

/* This host's name in its fleet, or NULL if it is in none. */
const char *fleet_link_host(struct fleet_link *link);

/* Passes the question to the desk, with this host's name added as `host`. While the database is
 * known to be away, it is answered at once. */
void fleet_link_ask(struct fleet_link *link, const struct question *question);

/* Call it when the engine has stopped; the link calls it no more afterwards. A stop also leaves the
 * fleet. Neither waits for a database that is slow. */
void fleet_link_stop(struct fleet_link *link, bool is_restart);

/* After engine_free(). */
void fleet_link_free(struct fleet_link *link);
