/* The database as a file: its format, and the ways to open it. */
#pragma once

#include "store/sql.h"
#include "store/store.h"

/* Checks the file, and fills saved, without changing what it holds. It need not exist. */
bool state_file_load(const char *path, struct saved *saved, char **error);

/* See database_load_commands(). */
bool state_file_load_commands(const char *path, struct saved *saved, char **error);

/* Closes the connection. Returns false, and explains its error, if it had one. */
bool state_file_close(struct sql *sql, const char *path, char **error);

/* Creates the file, or brings it to today's format, if need be. */
void state_file_open_writer(struct sql *sql, const char *path);

/* Opens the file to be read as it stands, without its log and without locks. */
void state_file_open_alone(struct sql *sql, const char *path);

/* Begins a read transaction. Returns the file's format, which may be an earlier one, or 0 on an
 * error or if the file has no tables yet. */
int state_file_open_reader(struct sql *sql, const char *path);

/* Returns the format, or 0. A file with no tables at all is no error. */
int state_file_format(struct sql *sql);

/* For a file opened alone. The state in use always has a write-ahead log, and a backup never. */
bool state_file_is_backup(struct sql *sql);

void state_file_check_pages(struct sql *sql);

/* These two make a new file one of ours. The first comes before any transaction. */
void state_file_set_layout(struct sql *sql);
void state_file_stamp(struct sql *sql, int format);

/* Both return the name of a new file beside path, which only its owner can read; or NULL. The first
 * is empty. The second is a synced copy of one moment, however busy the writer is. */
char *state_file_create_beside(const char *path, char **error);
char *state_file_copy(struct sql *from, const char *path, char **error);

/* The connection's error for the user; for damage, with what to do. */
char *state_file_explain(const struct sql *sql, const char *path);
