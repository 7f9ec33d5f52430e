/* The tables of all that a starting engine needs. */
#pragma once

#include "store/changes.h"
#include "store/sql.h"

/* See table_complete(). */
void state_rows_complete(struct sql *sql);

/* Adds the rows to saved, whose arrays exist already. */
void state_rows_load(struct sql *sql, struct saved *saved);

/* Returns true if it deleted a submission, and so an environment. */
bool state_rows_write(struct sql *sql, const struct changes *changes, usec_t now);

/* Calls `found` for each of a task's watched files that has had its run. */
void seen_files_read(struct sql *sql, const char *task, seen_file_found *found, void *context);
