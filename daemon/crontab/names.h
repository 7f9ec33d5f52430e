/* Names for a crontab's jobs. */
#pragma once

#include "crontab/crontab.h"

/* Short ones: "alice-backup", "alternc-sqlbackup-weekly". The first part, a user or a file, keeps
 * those of different crontabs apart. */
void crontab_name_for_import(struct crontab *crontab);

/* Twins are jobs that differ only in their times. Their names end with a number, from the second
 * on. A table of them maps the first one's name to a string array of their times, in the order of
 * the numbers, with "" for a number that is not in use. */
GHashTable *twin_table_new(void);
#define TIMES_NEVER "never"

/* A new name that outlasts edits of other lines and of the job's own times: the prefix, the
 * program, and a digest of the command, as in "alice/backup-3f9a". */
char *crontab_job_name(const struct crontab_job *job, const char *prefix);

/* Gives each job that name, and twins their numbers. known has the twins of the last reading, and
 * the result those of this one. */
GHashTable *crontab_name_for_good(struct crontab *crontab, const char *prefix, GHashTable *known);
