/* The database as a file: the three ways to open it. */
#pragma once

#include "store/sql.h"
#include "store/store.h"

/* Makes the folder if need be. Returns a descriptor that keeps other daemons out, or -1. */
int state_folder_lock(const char *path, char **error);

/* Absolute, so that SQLite cannot take it for a URI. */
char *state_file_path(const char *state_dir);

/* Checks the file, and fills saved, without changing what it holds. It need not exist. */
bool state_file_load(const char *path, struct saved *saved, char **error);

/* Creates the file, or brings it to today's format, if need be. */
void state_file_open_writer(struct sql *sql, const char *path);

/* Writes the file's header anew. */
void state_file_stamp(struct sql *sql);

/* Begins a read transaction. Returns the file's format, which may be an earlier one, or 0 on an
 * error or if the file has no tables yet. */
int state_file_open_reader(struct sql *sql, const char *path);

/* The connection's error for the user; for damage, with what to do. */
char *state_file_explain(const struct sql *sql, const char *path);
