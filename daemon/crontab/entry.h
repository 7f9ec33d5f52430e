/* One file of a set of crontabs, as it was last read. */
#pragma once

#include "crontab/files.h"
#include "crontab/tasks.h"

struct crontab_file {
    const char *path;
    const char *prefix; /* of its jobs' names */
    enum file_trust trust;
    const char *user; /* in the spool */
    uid_t owner;
    bool is_orphan; /* there is no such user */
};

struct crontab_entry {
    char *path;
    char *digest;     /* of all that the tasks depend on */
    GPtrArray *tasks; /* struct task_conf */
};

enum { NEWS_OWNER, NEWS_PATH, NEWS_ERRORS, NEWS_PARTS };

/* What all the entries of a set share. */
struct entry_context {
    struct task_plan plan;
    char *search_path;
    GPtrArray *diagnostics; /* the caller's */
    GPtrArray *news;        /* string arrays, for owners who have yet to be told of errors */

    /* What is remembered of each crontab across restarts, by the prefix of its jobs' names. To lose
     * it may renumber twins and repeat a mail, and does no other harm. */
    GKeyFile *memory;
    char *memory_path; /* may be NULL */
    bool memory_has_changed;
};

void entry_context_init(struct entry_context *context, const char *state_dir);
void entry_context_prepare(struct entry_context *context, const struct config *base);
void entry_context_save(struct entry_context *context);
void entry_context_clear(struct entry_context *context);

/* Returns old, which may be NULL, if nothing has changed; NULL if there is no such file; else a new
 * entry, with no tasks if the file is refused. */
struct crontab_entry *crontab_entry_read(struct entry_context *context,
                                         const struct crontab_file *file,
                                         struct crontab_entry *old);
void crontab_entry_free(void *item);
