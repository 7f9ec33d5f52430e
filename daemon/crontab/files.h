/* Where cron keeps its files, and which of them it trusts. Results are freed with g_free(). */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#define CRON_SYSTEM_FILE "/etc/crontab"
#define CRON_SYSTEM_FOLDER "/etc/cron.d"
#define CRON_SPOOL "/var/spool/cron/crontabs"

/* How the names of their jobs start. In the folders, the file's name and a slash come next. */
#define SYSTEM_FILE_PREFIX "etc/crontab/"
#define SYSTEM_FOLDER_PREFIX "cron.d/"

/* One of cron's paths, below $TPOOLD_CRON_ROOT if that is set. */
char *cron_path(const char *path);

/* The PATH that this distribution's cron gives a job. */
char *cron_search_path(void);

/* cron passes over the other names in its folder, such as a package's backups. */
bool cron_reads_name(const char *name);

enum file_trust {
    TRUST_SYSTEM, /* /etc/crontab and /etc/cron.d */
    TRUST_SPOOL,
    TRUST_ANY,
};

/* The text, or NULL with *refusal set, or NULL alone if there is no such file. owner is the user
 * that a file in the spool is named for. */
GString *crontab_file_read(const char *path, enum file_trust trust, uid_t owner, char **refusal);

/* A file that a user names, of any kind, or standard input for "-". Sets errno on failure. */
GString *crontab_read_named(const char *path);
