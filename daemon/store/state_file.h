/* The database as a file: its format and version, and the three ways to open it. */
#pragma once

#include "store/sql.h"
#include "store/store.h"

#define STATE_FILE_VERSION 1

/* Makes the folder if need be. Returns a descriptor that keeps other daemons out, or -1. */
int state_folder_lock(const char *path, char **error);

/* Absolute, so that SQLite cannot take it for a URI. */
char *state_file_path(const char *state_dir);

/* Checks the file, and fills saved, without changing what it holds. It need not exist. */
bool state_file_load(const char *path, struct saved *saved, char **error);

/* Creates the file and its tables if need be. */
void state_file_open_writer(struct sql *sql, const char *path);

/* Begins a read transaction. Returns false on an error, or if the file has no tables yet. */
bool state_file_open_reader(struct sql *sql, const char *path);

/* The connection's error for the user; for damage, with what to do. */
char *state_file_explain(const struct sql *sql, const char *path);
