/* Requests that a thread of their own takes to the daemon, so that the screen never waits: a frozen
 * daemon, or a run that `block` holds back, may not answer for a long time. */
#pragma once

#include "control/wire.h"

enum round_trip_kind { TRIP_REFRESH, TRIP_ACTION };

struct round_trip {
    enum round_trip_kind kind;
    json_t *requests; /* by name; they are sent in order */
    json_t *answers;  /* by the same names: each last line, with an array "rows" added */
    char *label;      /* the sender's own; may be NULL */
};

/* Returns a descriptor that is readable while a trip is back, or -1. It is never closed, as
 * trips may still be out at the exit. */
int round_trips_open(void);

/* Consumes requests and label. Returns false if no thread would start. */
bool round_trip_send(enum round_trip_kind kind, json_t *requests, char *label);

/* The next trip that is back, or NULL. */
struct round_trip *round_trip_collect(void);
void round_trip_free(struct round_trip *trip);

/* The answers to requests, on this thread. */
json_t *ask_daemon(json_t *requests);
