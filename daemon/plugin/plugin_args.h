/* A task's `args`, checked against what its plugin declares. */
#pragma once

#include "plugins/tpoold_plugin.h"

/* One for each declared argument, in order. */
struct plugin_value {
    bool is_set;
    union tpoold_value value;
};

struct plugin_args {
    const struct tpoold_arg *declared;
    struct plugin_value *values;
    size_t count;
};

/* json may be NULL. The error names every fault. Clear args whatever this returns. */
bool plugin_args_parse(struct plugin_args *args, const struct tpoold_arg *declared,
                       const char *json, char **error);
void plugin_args_clear(struct plugin_args *args);

/* The argument's place, or args->count. */
size_t plugin_args_find(const struct plugin_args *args, const char *name);
