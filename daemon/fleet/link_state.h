/* The link's data, and what its thread's steps share.
 *
 * The link's lock nests inside the engine's, so the thread lets go of it for each call to the
 * engine, as it does for each call to the database.
 *
 * A lease is counted from before its request was sent, so it ends here no later than it does in the
 * database. It is renewed at every sixth of its length; without that its run gets TERM after two
 * thirds, and KILL after nine tenths. */
#pragma once

#include "fleet/database_clock.h"
#include "fleet/link.h"
#include "fleet/outbox.h"
#include "fleet/session.h"
#include "fleet/unstarted.h"

#include <pthread.h>

enum { BEATS_PER_LEASE = 6 };

struct held_lease {
    uint64_t lease, run;
    int64_t request; /* that won it; 0 if an earlier daemon did */
    unsigned place;  /* of a run from a queue, among the unstarted */
};

/* What the engine would take from a pool's queue. */
struct want {
    unsigned count, fleet_max;
    usec_t work_at; /* when the queue may next have a run; USEC_NEVER until the database says so */
};

struct fleet_link {
    struct fleet interface; /* first, so that a cast leads back from it */
    struct engine_clock *clock;
    struct event_bus *events;
    struct outputs *outputs;
    char *module_dir, *host, *unstarted_path;
    uint64_t boot;
    struct desk *desk;
    int doorbell; /* an eventfd */

    pthread_mutex_t lock;   /* guards what follows */
    pthread_cond_t changed; /* is_calling or has_ended has */
    struct engine *engine;
    struct membership member; /* stays after the fleet is removed, for the runs that are going */
    char *offers;             /* as tpoold_join() takes them */
    bool is_configured, is_outdated, has_new_offers, is_stopping, is_restarting, has_thread;
    bool is_asleep;
    usec_t wakes_at;            /* while it is */
    usec_t rests_until;         /* no claims or looks at marks are sent before */
    bool is_calling;            /* the thread is in a call to the engine, the bus or the outputs */
    bool has_ended, is_cut_off; /* once it is cut off, the thread makes no such call */
    bool is_unowned;            /* the thread is left to free the link */
    usec_t asked_at;            /* when the request under way was sent, or 0 */
    char *trouble; /* why there is no connection; NULL also while the first is being made */
    char *clock_trouble;
    struct outbox outbox;
    struct unstarted *unstarted; /* NULL until it first joins a fleet */
    usec_t ends_due;             /* when the outbox's ends are to be sent at the latest */
    GQueue claims;               /* json_t, as tpoold_exchange_claims() takes them */
    GHashTable *leases;          /* of struct held_lease, by lease */
    GHashTable *wants;           /* struct want, by pool */
    GHashTable *awaiting;        /* the names of the tasks that wait for their marks */
    GHashTable *watched;         /* and of those that have alerts */
    GPtrArray *losses;           /* the last events of lost runs, whose notices may come here */
    json_t *alerts;              /* as tpoold_claim_alerts() takes them */
    json_t *steps;               /* as tpoold_exchange_steps() takes them */
    bool steps_are_due;
    json_t *flows; /* the ids of those that hold their tasks' turns, by the same as text */
    pthread_t thread;

    /* The thread's own */
    struct session *session;
    struct database_clock database_clock;
    int64_t request;   /* the number of the last one */
    usec_t next_visit; /* the next beat, or the next try to connect */
    usec_t tidies_from;
    usec_t rested_at;   /* when it has had all the rest that its requests call for */
    usec_t heard_until; /* on the database's clock */
    int64_t epoch;      /* of the duties that the engine has */
    bool has_zone_trouble;
    json_t *logged; /* the ids of notices */
};

void link_destroy(struct fleet_link *link);

/* All these are called with the lock. */

/* On the boot clock. */
usec_t link_now(const struct fleet_link *link);

void link_wake(struct fleet_link *link);

/* Unless it is to wake at the end of its rest anyway. */
void link_wake_for_claims(struct fleet_link *link);

void link_hold(struct fleet_link *link, struct held_lease held);

/* Consumes end. */
void link_add_end(struct fleet_link *link, json_t *end);

/* Lets go of the lock for calls to the engine, the bus or the outputs, unless the thread is cut
 * off. */
bool link_begin_call(struct fleet_link *link);
void link_end_call(struct fleet_link *link);

/* Calls a function that takes the fleet, the host, the lease and the clock, and then the arguments.
 * Lets go of the lock while it waits. */
GPtrArray *link_request(struct fleet_link *link, const char *function, const char *const *arguments,
                        char **error);

/* The same, for a function that returns nothing. argument may be NULL. */
void link_command(struct fleet_link *link, const char *function, const char *argument,
                  char **error);

/* One that a request sent at that time has won or renewed. */
struct fleet_lease link_lease(const struct fleet_link *link, uint64_t id, usec_t sent);
