#include "crontab/imported.h"

#include "base/text.h"
#include "crontab/other_cron.h"

#include <string.h>

static const char *user_of(const struct task_conf *task)
{
    return task->user ? task->user : "root";
}

static guint hash_job(const void *key)
{
    const struct task_conf *task = key;
    return g_str_hash(task->command) ^ g_str_hash(user_of(task)) ^
           (guint)schedule_identity(&task->schedule);
}

static gboolean is_same_job(const void *left, const void *right)
{
    const struct task_conf *a = left, *b = right;
    return g_str_equal(a->command, b->command) && g_str_equal(user_of(a), user_of(b)) &&
           g_strcmp0(a->stdin_text, b->stdin_text) == 0 &&
           schedule_identity(&a->schedule) == schedule_identity(&b->schedule);
}

void imported_index(struct imported *imported, const struct config *config)
{
    imported->by_job_name = g_hash_table_new(g_str_hash, g_str_equal);
    imported->by_command =
        g_hash_table_new_full(hash_job, is_same_job, NULL, (GDestroyNotify)g_ptr_array_unref);
    for (size_t i = 0; i < config->task_count; i++) {
        struct task_conf *task = config->tasks[i];
        FOR_EACH_STRING (name, task->replaces)
            g_hash_table_insert(imported->by_job_name, (char *)*name, task);
        enum schedule_kind kind = task->schedule.kind;
        if (task->replaces || !task->enabled || task->action != ACTION_COMMAND ||
            (kind != SCHEDULE_CRON && kind != SCHEDULE_REBOOT))
            continue;
        GPtrArray *alike = g_hash_table_lookup(imported->by_command, task);
        if (!alike)
            g_hash_table_insert(imported->by_command, task, alike = g_ptr_array_new());
        g_ptr_array_add(alike, task);
    }
}

void imported_clear(struct imported *imported)
{
    g_clear_pointer(&imported->by_job_name, g_hash_table_unref);
    g_clear_pointer(&imported->by_command, g_hash_table_unref);
}

/* An import of a copy cannot know the system crontab that a job is in, and so names none. */
static const struct task_conf *find_by_name(GHashTable *names, const char *name, uid_t owner)
{
    const struct task_conf *task = g_hash_table_lookup(names, name);
    const char *slash = strrchr(name, '/');
    return task || owner || !slash ? task : g_hash_table_lookup(names, slash + 1);
}

/* Twins go together, since their numbers depend on edits that an import cannot see. */
static const struct task_conf *find_naming(GHashTable *names, const struct task_conf *job)
{
    const char *name = task_conf_defaults(job) ? task_conf_defaults(job)->name : job->name;
    const char *dash = strrchr(name, '-');
    const struct task_conf *task = g_hash_table_lookup(names, job->name);
    if (!task)
        task = find_by_name(names, name, job->owner);
    if (task || dash[1 + strspn(dash + 1, G_CSET_DIGITS)])
        return task;
    g_autofree char *first_twin = g_strndup(name, dash - name);
    return find_by_name(names, first_twin, job->owner);
}

/* An import adds variables of its own, and releases have differed in the PATH. */
static bool has_variables_of(const struct task_conf *task, const struct task_conf *job)
{
    FOR_EACH_STRING (entry, job->env)
        if (!g_str_has_prefix(*entry, "PATH=") && !has_string(task->env, *entry))
            return false;
    return true;
}

const struct task_conf *imported_find(const struct imported *imported, const struct task_conf *job)
{
    const struct task_conf *task =
        g_hash_table_size(imported->by_job_name) ? find_naming(imported->by_job_name, job) : NULL;
    const GPtrArray *alike = g_hash_table_size(imported->by_command)
                                 ? g_hash_table_lookup(imported->by_command, job)
                                 : NULL;
    for (unsigned i = 0; !task && alike && i < alike->len; i++)
        if (has_variables_of(alike->pdata[i], job))
            task = alike->pdata[i];
    return task;
}

/* The file's age matters because a cron with other jobs may start first at each later boot. */
void imported_note_boot(struct config *config)
{
    for (size_t i = 0; i < config->task_count; i++) {
        struct task_conf *task = config->tasks[i];
        if (!task->replaces || task->schedule.kind != SCHEDULE_REBOOT)
            continue;
        g_autofree char *file = g_strndup(task->origin, strrchr(task->origin, ':') - task->origin);
        if (cron_booted_before(file))
            task->other_cron_ended = USEC_NEVER;
    }
}
