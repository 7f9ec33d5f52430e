#include "crontab/imported.h"

static const char *user_of(const struct task_conf *task)
{
    return task->user ? task->user : "root";
}

static char *key_of(const struct task_conf *task)
{
    return g_strdup_printf("%s %" G_GINT64_MODIFIER "x %s", user_of(task),
                           (guint64)schedule_identity(&task->schedule), task->command);
}

GHashTable *imported_index(const struct config *config)
{
    GHashTable *index =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    for (size_t i = 0; i < config->task_count; i++) {
        struct task_conf *task = (struct task_conf *)config->tasks[i];
        enum schedule_kind kind = task->schedule.kind;
        if (!task->enabled || task->action != ACTION_COMMAND ||
            (kind != SCHEDULE_CRON && kind != SCHEDULE_REBOOT))
            continue;
        g_autofree char *key = key_of(task);
        GPtrArray *alike = g_hash_table_lookup(index, key);
        if (!alike)
            g_hash_table_insert(index, g_steal_pointer(&key), alike = g_ptr_array_new());
        g_ptr_array_add(alike, task);
    }
    return index;
}

/* An import adds variables of its own, and releases have differed in the PATH. */
static bool has_variables_of(const struct task_conf *task, const struct task_conf *job)
{
    for (const char *const *entry = job->env; entry && *entry; entry++)
        if (!g_str_has_prefix(*entry, "PATH=") &&
            !(task->env && g_strv_contains(task->env, *entry)))
            return false;
    return true;
}

const struct task_conf *imported_find(GHashTable *index, const struct task_conf *job)
{
    g_autofree char *key = g_hash_table_size(index) ? key_of(job) : NULL;
    const GPtrArray *alike = key ? g_hash_table_lookup(index, key) : NULL;
    for (unsigned i = 0; alike && i < alike->len; i++) {
        const struct task_conf *task = alike->pdata[i];
        if (g_strcmp0(task->stdin_text, job->stdin_text) == 0 && has_variables_of(task, job))
            return task;
    }
    return NULL;
}
