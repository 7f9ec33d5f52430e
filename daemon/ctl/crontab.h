/* A crontab, read as Debian's cron reads it, and turned into tasks that do the same. */
#pragma once

#include "config/bounds.h"
#include "config/load.h"

#include <jansson.h>

#define CRONTAB_MB_MAX 16

struct crontab_source {
    const char *path;     /* for messages; a system crontab's also gives the prefix of task names */
    const char *user;     /* whose crontab it is; NULL: a system crontab, with a user column */
    const char *env_file; /* what cron gave each job through PAM; may be NULL */
};

/* What the variables so far mean for a job, in the terms of the config. NULL: not set. */
struct crontab_settings {
    const char *shell, *directory, *timezone, *jitter;
    const char *mail_to; /* as written; NULL is the job's user, and "" nobody */
};

struct crontab_job {
    const char *name;
    const char *comments; /* the whole lines before it */
    const char *schedule, *user, *command;
    const char *input; /* may be NULL */
    bool mails_failures_only;
    struct crontab_settings settings;
    unsigned assignment_count; /* how many of the crontab's come before it */
};

struct crontab {
    struct crontab_source source;
    GArray *jobs;           /* struct crontab_job */
    GPtrArray *assignments; /* NAME=value, in order: cron's own, then the file's */
    const char *first_comments, *last_comments;
    GArray *diagnostics; /* struct diagnostic: the errors or, with none, the warnings */
    bool has_errors;
    GStringChunk *strings; /* holds every string above */
};

bool crontab_is_user_name(const char *word);

/* Never fails: see has_errors. The source's strings must outlive the result. */
struct crontab *crontab_read(const struct crontab_source *source, const char *text, size_t length);
void crontab_free(struct crontab *crontab);

typedef struct crontab Crontab;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Crontab, crontab_free)

/* Each is for a crontab without errors, and returns NULL past CONFIG_MB_MAX. */
char *crontab_to_config(const struct crontab *crontab);
json_t *crontab_to_json(const struct crontab *crontab); /* an array of tasks with all their keys */
