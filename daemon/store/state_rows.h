/* The tables of tasks, pools, runs and submissions. */
#pragma once

#include "store/changes.h"
#include "store/sql.h"

void state_rows_create(struct sql *sql);

/* Adds the rows to saved, whose arrays exist already. */
void state_rows_load(struct sql *sql, struct saved *saved);

/* Adds the SAVED_FAILED runs of a run or batch id to an array of struct saved_run. */
void state_rows_load_failed(struct sql *sql, uint64_t id, GArray *failed);

/* These two return true if they deleted a submission, and so an environment. */
bool state_rows_write(struct sql *sql, const struct changes *changes, usec_t now);
bool state_rows_prune_failed(struct sql *sql, usec_t before, int limit);

/* When the oldest SAVED_FAILED run was stored as such, or USEC_NEVER. */
usec_t state_rows_oldest_failed(struct sql *sql);
