/* What the parts of crontab_read() share. */
#pragma once

#include "crontab/crontab.h"

#define CRONTAB_BLANKS " \t"

struct crontab_reader {
    struct crontab *crontab;
    enum crontab_dialect dialect;
    unsigned line; /* 0: the file as a whole */
    struct crontab_settings settings;
    GHashTable *users;     /* name -> whether this host has that user */
    GHashTable *variables; /* a set of names */
};

#define crontab_error(at, ...) crontab_report((at)->crontab, (at)->line, true, __VA_ARGS__)
#define crontab_warning(at, ...) crontab_report((at)->crontab, (at)->line, false, __VA_ARGS__)

/* For a line that can be read, but that Debian's cron refuses. Returns whether it counts. */
bool crontab_tolerate(struct crontab_reader *reader, const char *fault);

/* A new string. Moves the cursor past the blanks after it too. */
char *crontab_take_word(const char **cursor);

/* Lines come without their leading blanks. */
bool crontab_is_assignment(const char *line);
void crontab_read_assignment(struct crontab_reader *reader, const char *line);
bool crontab_read_job(struct crontab_reader *reader, const char *line, struct crontab_job *job);
bool crontab_read_times(struct crontab_reader *reader, const char **cursor,
                        struct crontab_job *job);
