/* Warns of limits and sandboxes that will not hold as they are written. */
#include "config/limit_lint.h"

#include "config/loader.h"

char *describe_weaker_limits(unsigned controllers)
{
    if (!controllers)
        return NULL;
    GString *text = g_string_new("no cgroup controller is delegated, so");
    if (controllers & CONTROLLER_MEMORY)
        g_string_append(text, " memory bounds each process's allocations, not their sum;");
    if (controllers & CONTROLLER_CPU)
        g_string_append(text, " cpu is rounded up to whole CPUs, for each run;");
    if (controllers & CONTROLLER_PIDS)
        g_string_append(text, " processes counts all of the user's, and does not bind root;");
    return g_string_free(g_string_truncate(text, text->len - 1), false);
}

/* Once for each controller, since the host is the cause and not the task. */
static void lint_controllers(struct loader *loader, const struct place *place, unsigned key,
                             const struct tree_limits *limits, unsigned *untold)
{
    g_autofree char *text = describe_weaker_limits(controllers_for(limits) & *untold);
    if (text)
        key_warning(loader, place, key, "here and in other limits: %s", text);
    *untold &= ~controllers_for(limits);
}

static void lint_budget(struct loader *loader, const struct place *place,
                        const struct task_conf *task)
{
    size_t index;
    if (!task->pool || !find_index(loader->pool_indexes, task->pool, &index) ||
        !controllers_for(&g_array_index(loader->pools, struct pool_conf, index).limits))
        return;
    if (task->action == ACTION_UNIT || (task->action == ACTION_PLUGIN && task->in_process))
        key_warning(loader, place, task->action == ACTION_UNIT ? KEY_UNIT : KEY_IN_PROCESS,
                    "the limits of pool \"%s\" do not hold for this task", task->pool);
    else if (task->sandbox)
        key_warning(loader, place, KEY_SYSTEMD,
                    "the limits of pool \"%s\" bound each run of this task apart from the pool's "
                    "other runs; to share a budget, give such tasks one Slice",
                    task->pool);
}

void limits_lint(struct loader *loader)
{
    unsigned untold = loader->options->missing_controllers;
    for (guint i = 0; i < loader->pool_places->len; i++)
        lint_controllers(loader, &g_array_index(loader->pool_places, struct place, i),
                         POOL_KEY_LIMITS, &g_array_index(loader->pools, struct pool_conf, i).limits,
                         &untold);
    for (guint i = 0; i < loader->tasks->len; i++) {
        const struct task_conf *task = task_at(loader, i);
        const struct place *place = place_at(loader, i);
        lint_budget(loader, place, task);
        if (!task->sandbox)
            lint_controllers(loader, place, KEY_LIMITS, &task->limits.tree, &untold);
        if (loader->options->lacks_systemd && (task->sandbox || task->action == ACTION_UNIT))
            key_warning(loader, place, task->sandbox ? KEY_SYSTEMD : KEY_UNIT,
                        "runs will fail, as systemd does not run this host");
    }
}
