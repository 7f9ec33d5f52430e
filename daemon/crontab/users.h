/* The ids of the users that the spool's files are named for. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>

/* The C library reads /etc/passwd for each look-up, which for a large spool takes quadratic time.
 * So this keeps a copy, and asks the library only about the names that are not there. */
struct users {
    GHashTable *local; /* by name */
    struct stat status;
};

/* Returns whether the file has changed since the last call. */
bool users_refresh(struct users *users);
bool users_find(const struct users *users, const char *name, uid_t *uid);
void users_clear(struct users *users);
