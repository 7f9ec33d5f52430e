/* The tasks that a user without full access may see and steer: the jobs of their crontab, and the
 * tasks that name them among their `operators`. */
#pragma once

#include "config/describe.h"
#include "control/peer.h"

struct own_tasks {
    struct config *config;
    GHashTable *names;
    char *user; /* NULL if the host has no name for them */
};

/* It may wait for a directory service. Consumes config. */
struct own_tasks *own_tasks_new(struct config *config, const struct peer *peer);
void own_tasks_free(struct own_tasks *own); /* accepts NULL */

/* As task_conf_describe(), with only the keys that name no other task and hold no secret of root's.
 */
json_t *own_task_describe(const struct task_conf *task);

/* Whether any user has some, or could install a crontab. */
bool config_has_users(const struct config *config);

static inline bool own_tasks_have(const struct own_tasks *own, const char *name)
{
    return name && g_hash_table_contains(own->names, name);
}
