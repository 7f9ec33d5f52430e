/* Tasks that no config file holds, and a config that has them too. */
#pragma once

#include "config/model.h"

struct task_conf task_draft(enum action_kind action, const char *origin); /* with every default */

/* For a shell command. Copies all that the draft points to, and adds the size of that to *bytes. */
struct task_conf *task_draft_seal(struct task_conf *draft, size_t *bytes);

struct amendment {
    const char *text;            /* task keys, as a config has them */
    const char *const *allowed;  /* their names */
    const char *owner;           /* goes before a `name`, with a slash; may be NULL */
    const struct config *config; /* has the pools and tasks that they name; NULL: any will do */
    json_t *described;           /* gets the keys that were set; may be NULL */
};

/* A new task with those keys over its own, or NULL and the first fault. */
struct task_conf *task_amend(struct task_conf *task, const struct amendment *amendment,
                             char **fault);

/* A new config with base's settings, pools and tasks, and these tasks too. */
struct config *config_extend(struct config *base, const GPtrArray *tasks);
