/* The text of one crontab, read as Debian's cron reads it. A bad line affects only itself. */
#pragma once

#include "config/bounds.h"
#include "config/load.h"
#include "config/variables.h"

#define CRONTAB_MB_MAX 16

/* Of a crontab that is not root's. The first is also the limit of Debian's cron. */
#define USER_CRONTAB_LINES_MAX 10000
#define USER_CRONTAB_BYTES_MAX (512 * 1024)

enum crontab_dialect {
    DIALECT_DEBIAN,    /* what Debian's cron refuses or ignores, this does too */
    DIALECT_IMPORT,    /* also what only other crons read, with a warning */
    DIALECT_CONTAINER, /* supercronic's: fields for seconds and years, and no special % */
};

struct crontab_source {
    enum crontab_dialect dialect;
    const char *path;   /* for messages */
    const char *user;   /* whose crontab it is; NULL for a system crontab, and in a container */
    bool is_restricted; /* its owner is not root */
    const char *search_path; /* the PATH of jobs that set none; NULL: none */
};

/* What the variables so far mean for a job, in the terms of the config. NULL or 0: not set. */
struct crontab_settings {
    const char *shell, *directory, *timezone;
    const char *mail_to; /* as written; NULL is the job's user, and "" nobody */
    int jitter_minutes;
};

struct crontab_job {
    unsigned line;
    const char *name;     /* until the jobs are named, NULL */
    const char *comments; /* the whole lines before it; only for an import */
    const char *keys;     /* of the `# tpoold:` lines above it; may be NULL */
    json_t *described;    /* those keys with their values, for an import; may be NULL */
    const char *schedule; /* as a task's `cron`; NULL if it is never due */
    struct cron *cron;    /* NULL for that, and for @reboot */
    const char *user;     /* NULL in a container */
    const char *command;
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
    GPtrArray *diagnostics; /* struct diagnostic; an error means that something was left out */
    unsigned errors;
    GStringChunk *strings; /* holds every string above */
};

bool crontab_is_user_name(const char *word);

/* Never fails: see errors. The source's strings must outlive the result. */
struct crontab *crontab_read(const struct crontab_source *source, const char *text, size_t length);
void crontab_free(struct crontab *crontab);

typedef struct crontab Crontab;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Crontab, crontab_free)

static inline struct crontab_job *crontab_job_at(const struct crontab *crontab, unsigned index)
{
    return &g_array_index(crontab->jobs, struct crontab_job, index);
}

/* A copy that lasts as long as the crontab. Equal texts get the same copy. */
const char *crontab_keep(struct crontab *crontab, const char *text);

/* Line 0 is the file as a whole. Returns false. */
G_GNUC_PRINTF(4, 5)
bool crontab_report(struct crontab *crontab, unsigned line, bool is_error, const char *format, ...);

/* Who gets a job's mail: a new array, or NULL for nobody. */
char **crontab_job_recipients(const struct crontab_job *job);

/* Brings variables, which may be those of an earlier job, up to this one. NULL if it has none. */
const char *const *crontab_job_variables(const struct crontab *crontab,
                                         const struct crontab_job *job,
                                         struct variables *variables);
