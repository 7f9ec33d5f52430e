/* A crontab's jobs as tasks, and those as the text of a config. */
#include "control/wire.h"
#include "ctl/crontab.h"

#include <string.h>

#define SIZE_LIMIT (CONFIG_MB_MAX * MEGABYTE)

static const struct crontab_job *job_at(const struct crontab *crontab, unsigned index)
{
    return &g_array_index(crontab->jobs, struct crontab_job, index);
}

static void set_mail(json_t *task, const struct crontab_job *job)
{
    const char *written = job->settings.mail_to;
    g_auto(GStrv) addresses = g_strsplit(written ? written : job->user, ",", -1);
    json_t *list = json_array();
    for (char **address = addresses; *address; address++)
        if (*g_strstrip(*address))
            json_array_append_new(list, json_string(*address));

    if (json_array_size(list) > 0) {
        json_object_set(task, "mail_to", list);
        wire_set_text(task, "mail_on", job->mails_failures_only ? "failure" : "output");
    }
    json_decref(list);
}

/* The keys that jobs may have in common, but for env. */
static json_t *job_settings(const struct crontab *crontab, const struct crontab_job *job)
{
    json_t *task = json_object();
    wire_set_text(task, "user", job->user);
    wire_set_text(task, "timezone", job->settings.timezone);
    wire_set_text(task, "jitter", job->settings.jitter);
    wire_set_text(task, "overlap", "allow");
    wire_set_text(task, "shell", job->settings.shell);
    wire_set_text(task, "directory", job->settings.directory);
    set_mail(task, job);
    wire_set_text(task, "env_file", crontab->source.env_file);
    return task;
}

/* Plays assignments into variables, an object of NAME=value strings by name. */
static void assign(json_t *variables, const struct crontab *crontab, unsigned from, unsigned to)
{
    for (unsigned i = from; i < to; i++) {
        const char *assignment = crontab->assignments->pdata[i];
        g_autofree char *name = g_strndup(assignment, strcspn(assignment, "="));
        wire_set_text(variables, name, assignment);
    }
}

static void set_env(json_t *task, json_t *variables)
{
    if (json_object_size(variables) == 0)
        return;
    json_t *list = json_array();
    const char *name;
    json_t *assignment;
    json_object_foreach(variables, name, assignment) json_array_append(list, assignment);
    json_object_set_new(task, "env", list);
}

/* Makes each job's task in turn. */
struct task_maker {
    const struct crontab *crontab;
    json_t *variables;
    unsigned assigned;
};

static json_t *make_task(struct task_maker *maker, const struct crontab_job *job)
{
    json_t *task = json_object();
    wire_set_text(task, "name", job->name);
    wire_set_text(task, "cron", job->schedule);
    json_object_update_new(task, job_settings(maker->crontab, job));
    assign(maker->variables, maker->crontab, maker->assigned, job->assignment_count);
    maker->assigned = job->assignment_count;
    set_env(task, maker->variables);
    wire_set_text(task, "command", job->command);
    wire_set_text(task, "stdin", job->input);
    return task;
}

json_t *crontab_to_json(const struct crontab *crontab)
{
    struct task_maker maker = { crontab, json_object(), 0 };
    json_t *tasks = json_array();
    size_t size = 0;
    for (unsigned i = 0; i < crontab->jobs->len && size <= SIZE_LIMIT; i++) {
        json_t *task = make_task(&maker, job_at(crontab, i));
        size += json_dumpb(task, NULL, 0, JSON_COMPACT);
        json_array_append_new(tasks, task);
    }
    json_decref(maker.variables);
    if (size > SIZE_LIMIT)
        g_clear_pointer(&tasks, json_decref);
    return tasks;
}

/* What all jobs share. A variable cannot be unset, so those of the first job reach every one. */
static json_t *make_defaults(const struct crontab *crontab)
{
    json_t *defaults = job_settings(crontab, job_at(crontab, 0));
    for (unsigned i = 1; i < crontab->jobs->len; i++) {
        json_t *settings = job_settings(crontab, job_at(crontab, i));
        const char *key;
        json_t *value;
        void *next;
        json_object_foreach_safe(defaults, next, key,
                                 value) if (!json_equal(value, json_object_get(settings, key)))
            json_object_del(defaults, key);
        json_decref(settings);
    }
    json_t *variables = json_object();
    assign(variables, crontab, 0, job_at(crontab, 0)->assignment_count);
    set_env(defaults, variables);
    json_decref(variables);
    return defaults;
}

/* Not libconfig's writer, which has no comments, and escapes every byte past ASCII. */
static void write_string(GString *out, const json_t *string)
{
    g_string_append_c(out, '"');
    for (const char *c = json_string_value(string); *c; c++) {
        if (*c == '"' || *c == '\\')
            g_string_append_c(g_string_append_c(out, '\\'), *c);
        else if (*c == '\n' || *c == '\t')
            g_string_append(out, *c == '\n' ? "\\n" : "\\t");
        else if (g_ascii_iscntrl(*c))
            g_string_append_printf(out, "\\x%02x", *c);
        else
            g_string_append_c(out, *c);
    }
    g_string_append_c(out, '"');
}

static void write_value(GString *out, const json_t *value)
{
    if (json_is_string(value)) {
        write_string(out, value);
        return;
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        g_string_append(out, i ? ", " : "[");
        write_string(out, json_array_get(value, i));
    }
    g_string_append_c(out, ']');
}

static void write_keys(GString *out, json_t *group, const char *indent)
{
    const char *key;
    json_t *value;
    json_object_foreach(group, key, value)
    {
        g_string_append_printf(out, "%s%s = ", indent, key);
        write_value(out, value);
        g_string_append(out, ";\n");
    }
}

static void write_task(GString *out, json_t *task, const char *comments)
{
    for (const char *end; (end = strchr(comments, '\n')); comments = end + 1)
        g_string_append_len(g_string_append(out, "  "), comments, end + 1 - comments);
    g_string_append(out, "  {\n");
    write_keys(out, task, "    ");
    g_string_append(out, "  }");
}

static void write_tasks(GString *out, const struct crontab *crontab, json_t *defaults)
{
    struct task_maker maker = { crontab, json_object(), job_at(crontab, 0)->assignment_count };
    for (unsigned i = 0; i < crontab->jobs->len && out->len <= SIZE_LIMIT; i++) {
        json_t *task = make_task(&maker, job_at(crontab, i));
        const char *key;
        json_t *value;
        json_object_foreach(defaults, key, value) if (strcmp(key, "env") != 0)
            json_object_del(task, key);

        g_string_append(out, i ? ",\n\n" : "tasks = (\n");
        write_task(out, task, job_at(crontab, i)->comments);
        json_decref(task);
    }
    g_string_append(out, "\n);\n");
    json_decref(maker.variables);
}

char *crontab_to_config(const struct crontab *crontab)
{
    GString *out = g_string_new(crontab->first_comments);
    if (crontab->jobs->len > 0) {
        json_t *defaults = make_defaults(crontab);
        g_string_append(out, out->len ? "\ndefaults = {\n" : "defaults = {\n");
        write_keys(out, defaults, "  ");
        g_string_append(out, "};\n\n");
        write_tasks(out, crontab, defaults);
        json_decref(defaults);
    }
    g_string_append(out, crontab->last_comments);
    return g_string_free(out, out->len > SIZE_LIMIT);
}
