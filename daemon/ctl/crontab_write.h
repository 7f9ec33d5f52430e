/* A crontab's jobs as tasks that do the same, and those as the text of a config. */
#pragma once

#include "crontab/crontab.h"

/* As crontab_read(), and names the jobs and reads their keys. */
struct crontab *import_read(const struct crontab_source *source, const char *text, size_t length);

struct import {
    const struct crontab *crontab;
    const char *prefix;   /* of the names that the jobs have in their crontab; NULL if not known */
    bool opens_sessions;  /* only root's daemon can, with PAM */
    const char *env_file; /* what cron gave each job through PAM; may be NULL */
};

/* Each returns NULL past CONFIG_MB_MAX. */
char *import_to_config(const struct import *import);
json_t *import_to_json(const struct import *import); /* an array of tasks with all their keys */
