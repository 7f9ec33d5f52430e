/* The tables of history. Rows are written to `recent`, which has no index and so costs a commit one
 * page, and are filed in `history` a moment later. Queries look in both.
 *
 * A row's id is its time, raised where need be to keep ids rising. So ids give the true order even
 * after the clock was set back, and every index can also find the rows since a time.
 * Times that are passed here are on the age clock. */
#pragma once

#include "output/outputs.h"
#include "store/changes.h"
#include "store/sql.h"

/* Each task's rows are counted by shelf, so that its failures can outlast its other rows. */
enum shelf { SHELF_FINISHED, SHELF_FAILED, SHELF_NOT_RUN, SHELF_COUNT };

/* See table_complete(). */
void history_rows_complete(struct sql *sql);

void history_rows_write(struct sql *sql, struct changes *changes, struct outputs *outputs,
                        usec_t now);

/* From now on, each row with a file of output that this connection deletes adds a struct
 * attempt_key to the array. */
void history_rows_watch_files(struct sql *sql, GArray *unwanted);

bool history_rows_have_file(struct sql *sql, struct attempt_key key);

/* Gives an ended attempt's row the size of its file. A file with no row counts as deleted. */
void history_rows_recount_file(struct sql *sql, struct attempt_key key, uint64_t size);

/* Files the oldest rows of `recent`. Returns true if more may be left. */
bool history_rows_file(struct sql *sql, int limit);

void history_rows_prune(struct sql *sql, usec_t before, int limit);

/* Frees room if history takes over `size` bytes, from `limit` rows at most. Returns true if it did.
 */
bool history_rows_shrink(struct sql *sql, uint64_t size, usec_t now, int limit);

/* Counts each shelf anew. */
void history_rows_recount(struct sql *sql);

/* The time of the first row that pruning will come to, or USEC_NEVER. */
usec_t history_rows_oldest(struct sql *sql);

/* The next row of a `SELECT *`, to be freed with event_free(), or NULL. */
struct event *history_rows_next(struct sql *sql, sqlite3_stmt *select);
