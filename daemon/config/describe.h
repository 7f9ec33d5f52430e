/* A config as it was understood, in the config's own key names. */
#pragma once

#include "config/model.h"

#include <jansson.h>

/* A new object with every key that has a value and a meaning for this task, defaults included, in
 * the manual's order, and "origin". Durations and sizes are strings as a config would give them.
 * `env` is an array of names: its values are never shown. */
json_t *task_conf_describe(const struct task_conf *task);
json_t *pool_conf_describe(const struct pool_conf *pool);

enum config_section {
    SECTION_TOP,
    SECTION_POOL,
    SECTION_TASK,
    SECTION_BUDGET,
    SECTION_LIMITS,
    SECTION_FLEET,
    SECTION_ALERTS,
    SECTION_COUNT,
};

/* The name of a section's key, or NULL from the end of its keys on. */
const char *config_key_name(enum config_section section, size_t index);

/* What holds in place of the limits of these controllers, as a new string; NULL for none. */
char *describe_weaker_limits(unsigned controllers);
