/* What a run is. */
#pragma once

#include "model/result.h"
#include "model/submission.h"

#include <glib.h>

enum run_cause {
    CAUSE_SCHEDULE,
    CAUSE_CATCH_UP, /* one of a series of due times that had passed */
    CAUSE_REQUEST,
    CAUSE_CHAIN,
    CAUSE_SUBMISSION,
};

/* Indexed by cause, ending with NULL. */
extern const char *const run_cause_names[];

/* Everything that sets one run apart from its task's other runs. It owns what it points to. */
struct run_spec {
    uint64_t id;
    enum run_cause cause;
    usec_t scheduled;  /* wall time */
    usec_t not_before; /* wall time; 0: at once */
    uint64_t after;    /* a run or batch that must succeed first; 0: none */
    unsigned attempt;  /* from 1 */
    char *origin;      /* NULL: the submission's, or else the task's own place in the config */

    struct submission *submission; /* NULL unless submitted */
    char **argv;                   /* replaces the task's: for submitted runs and for mail */

    char *parent_task; /* NULL unless chained */
    uint64_t parent_run;
    enum run_result parent_result;
    GBytes *input; /* replaces the task's standard input; may be NULL */
};

void run_spec_copy(struct run_spec *to, const struct run_spec *from);
void run_spec_clear(struct run_spec *spec);
