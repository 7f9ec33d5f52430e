/* Copies of the state, and going back to one. Errors are freed with g_free(). */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Needs no daemon, and holds none up. The file is replaced only by a whole, checked copy. */
bool backup_write(const char *state_dir, const char *file, char **error);

struct restored {
    char *aside;             /* where the state that was replaced is now; NULL if there was none */
    uint64_t doubtful;       /* unfinished submitted runs that may have run since the copy */
    GPtrArray *paused_pools; /* the names of those runs' pools */
    int paused_watchers;     /* how many tasks that had run watched files */
};

/* A new sentence on what is left for the user to decide, or NULL. */
char *restored_advice(const struct restored *restored);

void restored_clear(struct restored *restored);

/* The caller holds the folder's lock. With a NULL file, the state is rebuilt from what can still be
 * read of it. *restored is to be cleared after a failure too. */
bool backup_restore(const char *state_dir, const char *file, struct restored *restored,
                    char **error);

/* Whether someone has copied a backup to the database's place. */
bool backup_is_at(const char *path);
