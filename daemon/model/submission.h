/* What the runs of one `tpoolctl submit` share. Strings are bytes, not always UTF-8. */
#pragma once

#include "schedule/usec.h"

#include <stdbool.h>

/* The task that submitted runs belong to. */
#define TASK_SUBMITTED "@submitted"

/* Reference-counted, and immutable once the engine has it. It owns its strings. */
struct submission {
    uint64_t id; /* the run's own id or, for a batch, the batch id; ids are one series */
    bool is_batch;
    bool fail_fast;
    char *origin; /* the client's user and process */
    char *name;   /* may be NULL */
    char **after; /* the ids, in decimal, of the runs and batches that must succeed first */
    unsigned retries;
    char *pool;
    int priority;
    usec_t timeout; /* 0: none */
    char *directory;
    unsigned umask;
    char **env;
};

struct submission *submission_new(void);
struct submission *submission_ref(struct submission *submission);
void submission_unref(struct submission *submission); /* accepts NULL */

/* One item of `after`. */
uint64_t submission_parent(const char *item);
