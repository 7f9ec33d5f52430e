#include "supervise/setting.h"

#include "supervise/env_file.h"

#include <inttypes.h>
#include <stdio.h>

/* Variables are added weakest first, and then all but the last of each name are dropped. */

static void add_entry(struct setting *setting, const char *entry)
{
    g_ptr_array_add(setting->variables, (char *)entry);
}

static void add(struct setting *setting, const char *name, const char *value)
{
    if (!value)
        return;
    g_autofree char *entry = g_strconcat(name, "=", value, NULL);
    add_entry(setting, g_string_chunk_insert(setting->strings, entry));
}

static void add_number(struct setting *setting, const char *name, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    add(setting, name, text);
}

static bool has_any_prefix(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (g_str_has_prefix(text, *prefixes))
            return true;
    return false;
}

/* Leaves out what was addressed to the daemon or the client alone. */
static void add_all(struct setting *setting, char **entries)
{
    static const char *const unshared[] = {
        "NOTIFY_SOCKET=",
        "WATCHDOG_PID=",
        "WATCHDOG_USEC=",
        "LISTEN_PID=",
        "LISTEN_FDS=",
        "LISTEN_FDNAMES=",
        "JOURNAL_STREAM=",
        "SYSTEMD_EXEC_PID=",
        "TPOOLD_DELEGATED=",
        "TPOOLD_PARENT_",
        NULL,
    };
    for (; entries && *entries; entries++)
        if (!has_any_prefix(*entries, unshared))
            add_entry(setting, *entries);
}

static void add_basics(struct setting *setting, const struct system *system,
                       const struct task_conf *task)
{
    if (task->inherit_all_env)
        add_all(setting, system->environment);
    for (const char *const *name = task->inherit_env; name && *name; name++)
        add(setting, *name, g_environ_getenv(system->environment, *name));

    add_entry(setting, "PATH=" TASK_DEFAULT_PATH);
    add(setting, "HOME", setting->account->home);
    add(setting, "USER", setting->account->name);
    add(setting, "LOGNAME", setting->account->name);
    add(setting, "SHELL", task->action == ACTION_COMMAND ? task->argv[0] : "/bin/sh");
    add(setting, "LANG", g_environ_getenv(system->environment, "LANG"));
}

static void add_run(struct setting *setting, const struct system *system, const struct job *job)
{
    const struct run_spec *spec = job->spec;
    g_autofree char *scheduled = zone_format_time(job->task->schedule.zone, spec->scheduled);
    add(setting, "TPOOLD_TASK", job->task->name);
    add(setting, "TPOOLD_POOL", job->pool);
    add_number(setting, "TPOOLD_RUN", spec->id);
    add_number(setting, "TPOOLD_ATTEMPT", spec->attempt);
    add(setting, "TPOOLD_SCHEDULED", scheduled);
    add(setting, "TPOOLD_SOCKET", system->socket_path);
    if (spec->parent_task) {
        add(setting, "TPOOLD_PARENT_TASK", spec->parent_task);
        add_number(setting, "TPOOLD_PARENT_RUN", spec->parent_run);
        add(setting, "TPOOLD_PARENT_RESULT", run_result_names[spec->parent_result]);
    }
}

static bool add_file(struct setting *setting, const char *path, struct output *output, char **error)
{
    struct env_file file;
    if (!env_file_read(&file, path, error))
        return false;
    if (file.doubt)
        output_remark(output, "env_file %s:%u %s", path, file.doubtful_line, file.doubt);
    for (guint i = 0; i < file.variables->len; i++)
        add_entry(setting, g_string_chunk_insert(setting->strings, file.variables->pdata[i]));
    g_ptr_array_unref(file.variables);
    return true;
}

static guint hash_name(const void *entry)
{
    guint hash = 0;
    for (const char *next = entry; *next && *next != '='; next++)
        hash = hash * 33 + *next;
    return hash;
}

static gboolean have_same_name(const void *a, const void *b)
{
    return strncmp(a, b, strcspn(a, "=") + 1) == 0;
}

static void drop_overridden(GPtrArray *variables)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(hash_name, have_same_name);
    guint first_kept = variables->len;
    for (guint i = variables->len; i-- > 0;)
        if (g_hash_table_add(seen, variables->pdata[i]))
            variables->pdata[--first_kept] = variables->pdata[i];
    g_ptr_array_remove_range(variables, 0, first_kept);
}

static bool build_environment(struct setting *setting, const struct system *system,
                              const struct job *job, struct output *output, char **error)
{
    const struct task_conf *task = job->task;
    const struct submission *submission = job->spec->submission;
    if (submission)
        add_all(setting, submission->env);
    else
        add_basics(setting, system, task);
    add_run(setting, system, job);
    if (task->env_file && !add_file(setting, task->env_file, output, error))
        return false;
    for (const char *const *entry = task->env; entry && *entry; entry++)
        add_entry(setting, *entry);

    if (submission || task->inherit_all_env || task->inherit_env || task->env_file || task->env)
        drop_overridden(setting->variables);
    add_entry(setting, NULL);
    setting->envp = (char **)setting->variables->pdata;
    return true;
}

const char *job_input(const struct job *job, size_t *length)
{
    /* A program that expects its own script there must not be fed another task's output. */
    if (job->spec->input && !job->task->stdin_text)
        return g_bytes_get_data(job->spec->input, length);
    *length = job->task->stdin_text ? strlen(job->task->stdin_text) : 0;
    return job->task->stdin_text;
}

bool setting_init(struct setting *setting, const struct system *system, const struct job *job,
                  struct output *output, char **error)
{
    const struct task_conf *task = job->task;
    const struct submission *submission = job->spec->submission;
    *setting = (struct setting){
        .account = &system->self,
        .directory = submission ? submission->directory : task->directory,
        .umask = submission ? submission->umask : task->umask,
        .variables = g_ptr_array_sized_new(16),
        .strings = g_string_chunk_new(512),
    };
    setting->input = job_input(job, &setting->input_length);

    if (task->user || task->group) {
        if (!account_find(&setting->own_account, task->user, task->group, error))
            return false;
        setting->account = &setting->own_account;
    }
    if (!setting->directory) {
        setting->directory = setting->account->home;
        setting->directory_is_optional = true;
    }
    return build_environment(setting, system, job, output, error);
}

void setting_clear(struct setting *setting)
{
    account_clear(&setting->own_account);
    g_ptr_array_unref(setting->variables);
    g_string_chunk_free(setting->strings);
}
