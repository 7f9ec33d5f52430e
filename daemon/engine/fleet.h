/* What the engine needs of a fleet, and what a fleet tells the engine. */
#pragma once

#include "model/job.h"

struct engine;

struct claim {
    const char *task;
    uint64_t run;
    usec_t due;          /* 0 for a run that no schedule made */
    const char *overlap; /* a policy's keyword, or "turn": wait, and merge with nothing */
};

enum claim_verdict {
    CLAIM_WON,
    CLAIM_TAKEN,      /* a host has dealt with this due time */
    CLAIM_SUPERSEDED, /* no host has, but one has taken a later time */
    CLAIM_OVERLAPPED, /* it is this host's, and `overlap` says to skip it */
    CLAIM_BUSY,       /* ask again: a run of the task is going */
    CLAIM_EARLY,      /* ask again: by the database's clock it is not due */
    CLAIM_AWAY,       /* there was no answer */
};

struct claim_answer {
    enum claim_verdict verdict;
    struct fleet_lease lease; /* WON */
    usec_t ask_again_in;      /* BUSY, EARLY, AWAY */
    char host[256];           /* TAKEN, OVERLAPPED: who has it */
};

/* These are called under the engine's lock. None waits, or calls the engine before it returns. */
struct fleet {
    /* Copies the claim. Exactly one engine_fleet_answered() follows, within a few seconds. */
    void (*claim)(struct fleet *fleet, const struct claim *claim);
    /* Goes on renewing a lease that an earlier daemon won. */
    void (*adopt)(struct fleet *fleet, uint64_t lease, uint64_t run);
    void (*release)(struct fleet *fleet, uint64_t lease, enum run_result result);
    /* engine_fleet_mark() follows, as soon as the database can answer. */
    void (*ask_mark)(struct fleet *fleet, const char *task);
};

void engine_fleet_answered(struct engine *engine, uint64_t id, const struct claim_answer *answer);

/* The fleet has dealt with the task's due times up to mark; 0 if with none. */
void engine_fleet_mark(struct engine *engine, const char *name, usec_t mark);

/* replaced says that another host waits to replace the run. */
void engine_fleet_renewed(struct engine *engine, uint64_t id, const struct fleet_lease *lease,
                          bool replaced);

/* A host's lease has run out. One host of the fleet is told. */
void engine_fleet_lost(struct engine *engine, const char *name, usec_t due, const char *host);

/* The task succeeded on some host, this long ago. */
void engine_fleet_succeeded(struct engine *engine, const char *name, usec_t age);
