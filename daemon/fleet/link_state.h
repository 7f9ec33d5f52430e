/* The link's lock nests inside the engine's, so the thread lets go of it for each call to the
 * engine, as it does for each call to the database.
 *
 * A lease is counted from before its request was sent, so it ends here no later than it does in the
 * database. It is renewed at every sixth of its length; without that its run gets TERM after two
 * thirds, and KILL after nine tenths. */
#pragma once

#include "fleet/link.h"
#include "fleet/session.h"

#include <pthread.h>
#include <semaphore.h>

enum { BEATS_PER_LEASE = 6 };

/* On the stack of the worker that waits for it. */
struct pending_claim {
    const struct claim *claim;
    struct claim_answer answer;
    sem_t answered;
};

struct release {
    uint64_t lease;
    enum run_result result;
};

struct fleet_link {
    struct fleet interface; /* first, so that a cast leads back from it */
    struct engine_clock *clock;
    struct event_bus *events;
    char *module_dir, *host;

    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t changed;
    struct engine *engine;
    struct membership member; /* stays after the fleet is removed, for the runs that are going */
    bool is_configured, is_outdated, is_stopping, has_thread, is_up;
    char *trouble;        /* why there is no connection; NULL also while the first is being made */
    GQueue claims;        /* struct pending_claim */
    GQueue releases;      /* struct release */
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
