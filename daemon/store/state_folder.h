/* The state folder, and the database's files in it. Errors are freed with g_free(). */
#pragma once

#include <stdbool.h>

/* Makes the folder if need be. Returns a descriptor that keeps other daemons out, or -1 with errno.
 */
int state_folder_lock(const char *state_dir, char **error);

/* The database's. Absolute, so that SQLite cannot take it for a URI. */
char *state_file_path(const char *state_dir);

/* Of the database, its log and the log's index; ending with NULL. */
extern const char *const state_file_suffixes[];

/* Of a database's file, by its suffix: "", "-wal" or "-shm". 0 if it is missing, and -1 with
 * errno if that is not known. */
long long state_file_size(const char *path, const char *suffix);
void state_file_remove(const char *path, const char *suffix);

/* Gives a database and its log a new name beside the old one, and sets *aside to that; to NULL if
 * there was neither. */
bool state_file_set_aside(const char *path, char **aside, char **error);

/* Whether a database that was set aside is still there. */
bool state_file_has_aside(const char *path);

/* A rename that survives a power cut. */
bool state_file_rename(const char *from, const char *to, char **error);
