/* The tables of history. Rows are written to `recent`, which has no index and so costs a commit one
 * page, and are filed in `history` a moment later. Queries look in both.
 *
 * A row's id is its time, raised where need be to keep ids rising. So ids give the true order even
 * after the clock was set back, and every index can also find the rows since a time. */
#pragma once

#include "output/outputs.h"
#include "store/changes.h"
#include "store/sql.h"

/* A task's rows are capped on each shelf by itself, so that nothing else pushes out its failures.
 */
enum shelf { SHELF_FINISHED, SHELF_FAILED, SHELF_NOT_RUN, SHELF_COUNT };

#define HISTORY_CAP 1000
#define HISTORY_CAP_SUBMITTED 1000000

/* See table_complete(). */
void history_rows_complete(struct sql *sql);

void history_rows_write(struct sql *sql, struct changes *changes, struct outputs *outputs);

/* From now on, each row with a file of output that this connection deletes adds a struct
 * attempt_key to the array. */
void history_rows_watch_files(struct sql *sql, GArray *unwanted);

bool history_rows_has_attempt(struct sql *sql, uint64_t run, unsigned attempt);

/* Files the oldest rows of `recent`, and applies the caps. Returns true if more may be left. */
bool history_rows_file(struct sql *sql, int limit);

void history_rows_prune(struct sql *sql, usec_t before, int limit);

/* The time of the first row that pruning will come to, or USEC_NEVER. */
usec_t history_rows_oldest(struct sql *sql);

/* The next row of a `SELECT *`, to be freed with event_free(), or NULL. */
struct event *history_rows_next(struct sql *sql, sqlite3_stmt *select);
