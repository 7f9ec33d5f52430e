/* A crontab's jobs as tasks that do the same, and those as the text of a config. */
#pragma once

#include "crontab/crontab.h"

#include <jansson.h>

struct import {
    struct crontab *crontab;
    GHashTable *keys; /* by job: an object with what its comment sets */

    /* For the caller to set. Only root's daemon can open PAM sessions. */
    bool opens_sessions;
    const char *prefix;   /* of the names that the jobs have in their crontab; NULL if not known */
    const char *env_file; /* what cron gave each job through PAM; may be NULL */
};

/* Never fails: see the crontab's errors. */
void import_init(struct import *import, const struct crontab_source *source, const char *text,
                 size_t length);
void import_clear(struct import *import);

/* Each returns NULL past CONFIG_MB_MAX. */
char *import_to_config(const struct import *import);
json_t *import_to_json(const struct import *import); /* an array of tasks with all their keys */
