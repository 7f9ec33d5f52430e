#include "ctl/crontab_write.h"

#include "base/text.h"
#include "control/wire.h"
#include "crontab/names.h"
#include "crontab/tasks.h"

#include <string.h>

#define SIZE_LIMIT (CONFIG_MB_MAX * MEGABYTE)

static void set_mail(json_t *task, const struct crontab_job *job)
{
    g_auto(GStrv) addresses = crontab_job_recipients(job);
    if (!addresses)
        return;
    json_object_set_new(task, "mail_to", wire_from_strv((const char *const *)addresses));
    wire_set_text(task, "mail_on", job->mails_failures_only ? "failure" : "output");
}

static json_t *text_value(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

/* The keys that jobs may have in common, but for env. */
static json_t *job_settings(const struct import *import, const struct crontab_job *job)
{
    json_t *task = json_object();
    wire_set_text(task, "user", job->user);
    wire_set_text(task, "timezone", job->settings.timezone);
    if (job->settings.jitter_minutes && job->schedule)
        json_object_set_new(task, "jitter", json_sprintf("%dmin", job->settings.jitter_minutes));
    wire_set_text(task, "overlap", "allow");
    if (job->settings.shell)
        json_object_set_new(task, "shell", json_pack("[o]", text_value(job->settings.shell)));
    wire_set_text(task, "directory", job->settings.directory);
    set_mail(task, job);
    wire_set_flag(task, "merge_stderr", true);
    if (import->opens_sessions)
        wire_set_flag(task, "pam_session", true);
    wire_set_text(task, "env_file", import->env_file);
    return task;
}

static void set_env(json_t *task, const char *const *variables)
{
    json_t *list = variables ? json_array() : NULL;
    FOR_EACH_STRING (assignment, variables)
        json_array_append_new(list, text_value(*assignment));
    json_object_set_new(task, "env", list);
}

static void append_printf_of(GString *out, const char *bytes)
{
    g_string_append(out, "printf '");
    for (const unsigned char *c = (const unsigned char *)bytes; *c; c++) {
        if (g_ascii_isprint(*c) && !strchr("'\\%-", *c))
            g_string_append_c(out, (char)*c);
        else
            g_string_append_printf(out, "\\%03o", *c);
    }
    g_string_append_c(out, '\'');
}

/* A config is UTF-8, so the shell has to make any other bytes. */
static void set_command(json_t *task, const struct crontab_job *job)
{
    bool has_plain_input = !job->input || g_utf8_validate(job->input, -1, NULL);
    g_autoptr(GString) command = g_string_new(NULL);
    if (!has_plain_input) {
        append_printf_of(command, job->input);
        g_string_append(command, " | ");
    }
    if (has_plain_input && g_utf8_validate(job->command, -1, NULL)) {
        g_string_append(command, job->command);
    } else {
        g_string_append(command, "eval \"$(");
        append_printf_of(command, job->command);
        g_string_append(command, ")\"");
    }
    wire_set_text(task, "command", command->str);
    wire_set_text(task, "stdin", has_plain_input ? job->input : NULL);
}

static json_t *make_task(const struct import *import, const struct crontab_job *job,
                         struct variables *variables)
{
    json_t *task = json_object();
    g_autofree char *replaced = crontab_job_name(job, import->prefix ? import->prefix : "");
    wire_set_text(task, "name", job->name);
    wire_set_text(task, "replaces", replaced);
    wire_set_text(task, "cron", job->schedule);
    json_object_update_new(task, job_settings(import, job));
    set_env(task, crontab_job_variables(import->crontab, job, variables));
    set_command(task, job);
    json_object_update(task, job->described);
    return task;
}

json_t *import_to_json(const struct import *import)
{
    const struct crontab *crontab = import->crontab;
    g_auto(Variables) variables = variables_new();
    json_t *tasks = json_array();
    size_t size = 0;
    for (unsigned i = 0; i < crontab->jobs->len && size <= SIZE_LIMIT; i++) {
        json_t *task = make_task(import, crontab_job_at(crontab, i), &variables);
        size += json_dumpb(task, NULL, 0, JSON_COMPACT);
        json_array_append_new(tasks, task);
    }
    if (size > SIZE_LIMIT)
        g_clear_pointer(&tasks, json_decref);
    return tasks;
}

/* What all jobs share. A variable cannot be unset, so those of the first job reach every one. */
static json_t *make_defaults(const struct import *import)
{
    const struct crontab *crontab = import->crontab;
    json_t *defaults = job_settings(import, crontab_job_at(crontab, 0));
    for (unsigned i = 1; i < crontab->jobs->len; i++) {
        json_t *settings = job_settings(import, crontab_job_at(crontab, i));
        const char *key;
        json_t *value;
        void *next;
        json_object_foreach_safe(defaults, next, key,
                                 value) if (!json_equal(value, json_object_get(settings, key)))
            json_object_del(defaults, key);
        json_decref(settings);
    }
    g_auto(Variables) variables = variables_new();
    set_env(defaults, crontab_job_variables(crontab, crontab_job_at(crontab, 0), &variables));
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

static void write_value(GString *out, json_t *value)
{
    const char *key;
    json_t *member;
    if (json_is_string(value)) {
        write_string(out, value);
    } else if (json_is_array(value)) {
        g_string_append_c(out, '[');
        for (size_t i = 0; i < json_array_size(value); i++)
            write_value(g_string_append(out, i ? ", " : ""), json_array_get(value, i));
        g_string_append_c(out, ']');
    } else if (json_is_object(value)) {
        g_string_append(out, "{ ");
        json_object_foreach(value, key, member)
        {
            g_string_append_printf(out, "%s = ", key);
            write_value(out, member);
            g_string_append(out, "; ");
        }
        g_string_append_c(out, '}');
    } else if (json_is_integer(value)) {
        g_string_append_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else {
        g_string_append(out, json_is_true(value) ? "true" : "false");
    }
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

static void write_tasks(GString *out, const struct import *import, json_t *defaults)
{
    const struct crontab *crontab = import->crontab;
    g_auto(Variables) variables = variables_new();
    variables.assigned = crontab_job_at(crontab, 0)->assignment_count; /* those are in defaults */
    for (unsigned i = 0; i < crontab->jobs->len && out->len <= SIZE_LIMIT; i++) {
        json_t *task = make_task(import, crontab_job_at(crontab, i), &variables);
        const char *key;
        json_t *value;
        json_object_foreach(defaults, key, value) if (strcmp(key, "env") != 0 &&
                                                      json_equal(value, json_object_get(task, key)))
            json_object_del(task, key);

        g_string_append(out, i ? ",\n\n" : "tasks = (\n");
        write_task(out, task, crontab_job_at(crontab, i)->comments);
        json_decref(task);
    }
    g_string_append(out, "\n);\n");
}

char *import_to_config(const struct import *import)
{
    const struct crontab *crontab = import->crontab;
    GString *out = g_string_new(crontab->first_comments);
    if (crontab->jobs->len > 0) {
        json_t *defaults = make_defaults(import);
        g_string_append(out, out->len ? "\ndefaults = {\n" : "defaults = {\n");
        write_keys(out, defaults, "  ");
        g_string_append(out, "};\n\n");
        write_tasks(out, import, defaults);
        json_decref(defaults);
    }
    g_string_append(out, crontab->last_comments);
    return g_string_free(out, out->len > SIZE_LIMIT);
}

static void check_variables(struct crontab *crontab)
{
    for (unsigned i = 0; i < crontab->assignments->len; i++)
        if (!g_utf8_validate(crontab->assignments->pdata[i], -1, NULL)) {
            crontab_report(crontab, 0, true,
                           "a variable is not UTF-8, which a config must be, and so is changed; "
                           "convert the file with iconv");
            return;
        }
}

struct crontab *import_read(const struct crontab_source *source, const char *text, size_t length)
{
    struct crontab *crontab = crontab_read(source, text, length);
    crontab_name_for_import(crontab);
    check_variables(crontab);
    if (crontab->jobs->len == 0 && !crontab->errors)
        crontab_report(crontab, 0, false, "it has no jobs");
    crontab_describe_keys(crontab);
    return crontab;
}
