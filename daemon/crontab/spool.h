/* A user's crontab in the spool, for the `crontab` command and for the daemon that acts for it.
 * Errors are new messages. */
#pragma once

#include "crontab/crontab.h"

#include <sys/types.h>

/* By cron.allow and cron.deny. */
bool spool_admits(const char *user);

/* The text without cron's heading; or NULL, with *error set unless there is no crontab. */
GString *spool_read(const char *user, char **error);

/* Reads text as the daemon will, once it is installed. path is for messages. */
struct crontab *spool_check(const char *user, uid_t uid, const char *path, const GString *text);

/* In one step, and in the form that Debian's cron and its `crontab` expect. */
bool spool_write(const char *user, uid_t uid, const GString *text, char **error);

/* Fails with no error if there is no crontab. */
bool spool_remove(const char *user, char **error);
