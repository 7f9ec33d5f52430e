/* What is remembered of each crontab across restarts, in a file of the state folder. To lose it may
 * renumber twins and repeat a mail, and does no other harm. A crontab goes by the prefix of its
 * jobs' names. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct crontab_memory {
    char *path;
    GKeyFile *file;
    bool has_changed;
};

/* state_dir may be NULL. */
void memory_open(struct crontab_memory *memory, const char *state_dir);
void memory_save(struct crontab_memory *memory);
void memory_close(struct crontab_memory *memory);

/* See names.h. The result is new. */
GHashTable *memory_twins(const struct crontab_memory *memory, const char *prefix);
void memory_set_twins(struct crontab_memory *memory, const char *prefix, GHashTable *twins);

/* errors is NULL for none. Returns whether they differ from the last. */
bool memory_set_errors(struct crontab_memory *memory, const char *prefix, const char *errors);
