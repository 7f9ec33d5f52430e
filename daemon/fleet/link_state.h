/* The link's lock nests inside the engine's, so the thread lets go of it for each call to the
 * engine, as it does for each call to the database.
 *
 * A lease is counted from before its request was sent, so it ends here no later than it does in the
 * database. It is renewed at every sixth of its length; without that its run gets TERM after two
 * thirds, and KILL after nine tenths. */
#pragma once

#include "fleet/link.h"
#include "fleet/releases.h"
#include "fleet/session.h"

#include <pthread.h>

enum { BEATS_PER_LEASE = 6 };

struct fleet_link {
    struct fleet interface; /* first, so that a cast leads back from it */
    struct engine_clock *clock;
    struct event_bus *events;
    char *module_dir, *host, *state_dir;

    pthread_mutex_t lock;   /* guards what follows */
    pthread_cond_t changed; /* always broadcast */
    struct engine *engine;
    struct membership member; /* stays after the fleet is removed, for the runs that are going */
    bool is_configured, is_outdated, is_stopping, has_thread;
    bool is_restarting;
    bool is_calling;            /* the thread is in a call to the engine or the bus */
    bool has_ended, is_cut_off; /* once it is cut off, the thread makes no such call */
    bool is_unowned;            /* the thread is left to free the link */
    char *trouble;         /* why there is no connection; NULL also while the first is being made */
    GQueue claims;         /* struct claim, which owns its strings */
    GQueue releases;       /* struct release */
    bool has_new_releases; /* since they were last saved */
    bool has_saved_releases;
    GHashTable *leases;   /* lease -> run, both as pointers to uint64_t */
    GHashTable *awaiting; /* the names of the tasks that wait for their marks */
    pthread_t thread;

    /* The thread's own */
    struct session *session;
    usec_t lease;      /* the session's */
    usec_t next_visit; /* the next beat, or the next try to connect */
    usec_t reaps_from;
    usec_t beat_sent;
    usec_t heard_until; /* on the database's clock */
};

/* The thread's function. */
void *keep_link(void *arg);

/* These two are called with the lock. The second makes the saved releases agree with the queue. */
void link_hold(struct fleet_link *link, uint64_t lease, uint64_t run);
void link_save_releases(struct fleet_link *link);

void link_destroy(struct fleet_link *link);
