/* Requests that a thread of their own takes to the daemon, so that the screen never waits: a frozen
 * daemon, or a run that `block` holds back, may not answer for a long time. */
#pragma once

#include "control/wire.h"

enum errand_kind { ERRAND_LOOK, ERRAND_ACT };

struct errand {
    enum errand_kind kind;
    json_t *requests; /* by name; they are sent in order */
    json_t *answers;  /* by the same names: each last line, with an array "rows" added */
    char *label;      /* the sender's own; may be NULL */
};

/* Returns a descriptor that is readable while an errand is back, or -1. It is never closed, as
 * errands may still be out at the exit. */
int errands_open(void);

/* Consumes requests and label. Returns false if no thread would start. */
bool errand_send(enum errand_kind kind, json_t *requests, char *label);

/* The next errand that is back, or NULL. */
struct errand *errand_collect(void);
void errand_free(struct errand *errand);

/* The answers to requests, on this thread. */
json_t *errand_ask(json_t *requests);
