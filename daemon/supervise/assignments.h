/* Takes each supervised attempt from its start or adoption to the report of its end.
 * For the runner's thread alone. */
#pragma once

#include "supervise/inbox.h"
#include "supervise/supervisors.h"
#include "supervise/system_runner.h"

enum runner_phase {
    RUNNER_SERVING,
    RUNNER_LEAVING, /* the next daemon does all that is left */
    RUNNER_ENDING,  /* nothing starts, and no end is reported */
};

struct assignments {
    const struct runner_options *options;
    const struct daemon_setting *daemon;
    struct inbox inbox;
    struct tpool *helper_pool; /* for what can hang */
    struct records *records;
    struct supervisors *supervisors; /* NULL unless the runner is open */
    enum runner_phase phase;

    GQueue all, changed;
    unsigned lookups;
    GHashTable *refused_pools; /* those whose cpus or nice the system has refused */
    usec_t check_at, shrink_at, last_shrink_at;
};

/* Takes on the records of an earlier daemon. Is otherwise as system_runner_open(). */
GArray *assignments_adopt(struct assignments *assignments, uint64_t saved_identity,
                          uint64_t last_end, uint64_t *identity);

/* Reports some of the ends and output that have come. */
void assignments_progress(struct assignments *assignments);

/* Starts the new attempts, and passes on the new orders. */
void assignments_read_inbox(struct assignments *assignments);

/* Returns when to call it again, at the latest. */
usec_t assignments_pass_time(struct assignments *assignments, usec_t now);

/* Whether a supervisor or a host has every attempt. */
bool assignments_are_taken(const struct assignments *assignments);

/* Has every run killed, with its background. */
void assignments_kill(struct assignments *assignments);

/* Gives up those that no supervisor has yet. Returns false if a look-up is still under way. */
bool assignments_call_off(struct assignments *assignments);

void assignments_discard(struct assignments *assignments);
