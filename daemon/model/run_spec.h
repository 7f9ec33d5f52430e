/* What a run is, and where it stands. */
#pragma once

#include "model/result.h"
#include "model/submission.h"

#include <glib.h>

enum run_cause {
    CAUSE_SCHEDULE,
    CAUSE_CATCH_UP, /* one of a series of due times that had passed */
    CAUSE_REQUEST,
    CAUSE_RERUN, /* `tpoolctl retry` or `backfill` */
    CAUSE_CHAIN, /* a later step of a flow, or mail */
    CAUSE_SUBMISSION,
    CAUSE_FILE, /* one that its task watches */
};

/* Indexed by cause, ending with NULL. */
extern const char *const run_cause_names[];

/* Everything that sets one run apart from its task's other runs. It owns what it points to. */
struct run_spec {
    uint64_t id;
    enum run_cause cause;
    usec_t scheduled;       /* wall time */
    usec_t not_before;      /* wall time; 0: at once */
    unsigned attempt;       /* from 1; 0 for the job that runs its `only_if` */
    unsigned first_attempt; /* 1, or where `tpoolctl retry` took it up; retries count from here */
    char *origin;           /* NULL: the submission's, or else the task's own place in the config */

    struct submission *submission; /* NULL unless submitted */
    char **argv;                   /* replaces the task's: for submitted runs and for mail */

    uint64_t flow; /* the id of the flow's first run; 0 for that run itself */
    char **after;  /* the tasks that must succeed in the flow first */
    char **params; /* NAME=value: the first run's, for the whole flow */

    char *parent_task; /* NULL unless chained by on_success or on_failure */
    uint64_t parent_run;
    enum run_result parent_result;
    GBytes *input; /* replaces the task's standard input; may be NULL */
};

/* The runs and batches of a fleet's queues have ids above any that one host gives out. */
static inline bool is_fleet_id(uint64_t id)
{
    return id > UINT64_C(1000000000000000);
}

void run_spec_copy(struct run_spec *to, const struct run_spec *from);
void run_spec_clear(struct run_spec *spec);

/* Where a run stands. engine/run.c has the moves between these. */

enum run_state {
    RUN_NEW,
    RUN_AFTER,    /* waits for other runs to succeed */
    RUN_DELAYED,  /* waits for its time: a retry, --delay or --at, or to ask the fleet again */
    RUN_IN_LINE,  /* waits for its task's earlier runs */
    RUN_LOCKING,  /* waits for a lock */
    RUN_READY,    /* has its turn and its locks, and is about to be offered to its pool */
    RUN_BLOCKED,  /* waits for room in its pool */
    RUN_QUEUED,   /* in its pool's queue */
    RUN_CLAIMING, /* has its place in the pool, and waits for the fleet's answer */
    RUN_STARTING, /* waits for its start to reach the disk */
    RUN_RUNNING,
    RUN_KEPT,  /* is stored for the next daemon */
    RUN_ENDED, /* has had its last event; what follows from it is about to happen */
};
