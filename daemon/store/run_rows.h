/* The tables of runs, of submissions, and of submitted commands that are not yet runs. */
#pragma once

#include "store/changes.h"
#include "store/sql.h"

/* See table_complete(). */
void run_rows_complete(struct sql *sql);

/* The first adds to saved's runs and batches, and the second gives those their commands. */
void run_rows_load(struct sql *sql, struct saved *saved);
void run_rows_load_commands(struct sql *sql, struct saved *saved);

/* See history_failed_runs(). failed->commands exists already. */
void run_rows_load_failed(struct sql *sql, uint64_t id, size_t limit, struct saved_batch *failed);

/* These two return true if they deleted a submission, and so an environment. */
bool run_rows_write(struct sql *sql, const struct changes *changes, usec_t now);
bool run_rows_prune_failed(struct sql *sql, usec_t before, int limit);

/* Deletes a part of a batch that was never accepted, and has an id below `before`. Returns false if
 * there is none. */
bool run_rows_discard(struct sql *sql, uint64_t before);

/* Times of failure are on the age clock. When the oldest SAVED_FAILED run was stored as such, or
 * USEC_NEVER. */
usec_t run_rows_oldest_failed(struct sql *sql);
