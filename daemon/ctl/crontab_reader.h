/* What the parts of crontab_read() share. */
#pragma once

#include "ctl/crontab.h"

#define CRONTAB_BLANKS " \t"

struct crontab_reader {
    struct crontab *crontab;
    unsigned line; /* 0: the file as a whole */
    struct crontab_settings settings;
    GHashTable *users;     /* name -> whether this host has that user */
    GHashTable *variables; /* a set of names */
    GRegex *classic_schedule, *anacron_line;
};

/* Returns false. */
G_GNUC_PRINTF(2, 3) bool crontab_error(struct crontab_reader *reader, const char *format, ...);
G_GNUC_PRINTF(2, 3) void crontab_warning(struct crontab_reader *reader, const char *format, ...);

/* A copy that lasts as long as the crontab. Equal texts get the same copy. */
const char *crontab_keep(struct crontab *crontab, const char *text);

/* Lines come without their leading blanks. */
bool crontab_is_assignment(const char *line);
void crontab_read_assignment(struct crontab_reader *reader, const char *line);
bool crontab_read_job(struct crontab_reader *reader, const char *line, struct crontab_job *job);

void crontab_name_jobs(struct crontab *crontab);
