/* A crontab's NAME=value lines. */
#include "crontab/reader.h"

#include "config/checks.h"
#include "schedule/scan.h"

#include <string.h>

#define MAX_RANDOM_DELAY_MINUTES 1440

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

/* Where the "=" of an assignment must be. */
static const char *after_name(const char *line)
{
    const char *close = is_quote(*line) ? strchr(line + 1, *line) : NULL;
    const char *end = close ? close + 1 : line + strcspn(line, "=" CRONTAB_BLANKS);
    return end + strspn(end, CRONTAB_BLANKS);
}

bool crontab_is_assignment(const char *line)
{
    return *after_name(line) == '=';
}

static bool strip_quotes(char *text)
{
    size_t length = strlen(text);
    if (length < 2 || !is_quote(*text) || text[length - 1] != *text)
        return false;
    memmove(text, text + 1, length - 2);
    text[length - 2] = '\0';
    return true;
}

/* Debian's cron cleans a value twice, whatever its manual says. */
static bool unquote_value(struct crontab_reader *reader, const char *name, char *value)
{
    if (*value == '\0')
        return crontab_tolerate(reader, "a variable with no value, where cron wants NAME=\"\"");
    if (!is_quote(*value))
        return true;
    const char *close = strchr(value + 1, *value);
    if (!close)
        return crontab_error(reader, "the value of %s has no closing quote", name);
    if (close[1] != '\0')
        return crontab_error(reader,
                             "the value of %s goes on after its closing quote; cron has no "
                             "escapes or comments there",
                             name);

    strip_quotes(value);
    size_t quoted_length = strlen(value);
    strip_quotes(g_strchomp(value));
    if (strlen(value) != quoted_length && reader->dialect == DIALECT_IMPORT)
        crontab_warning(reader,
                        "Debian's cron drops the final blanks or inner quotes of %s, and so does "
                        "the import; other crons keep them",
                        name);
    return true;
}

static void set_shell(struct crontab_reader *reader, const char *value)
{
    /* cron does not search for it. */
    bool is_relative = !strchr(value, '/') && reader->dialect != DIALECT_CONTAINER;
    if (is_relative || strchr(value, ' '))
        crontab_warning(reader, "SHELL must be a full path, with no options, or the jobs fail");
    g_autofree char *path = g_strconcat(is_relative ? "./" : "", value, NULL);
    reader->settings.shell =
        g_str_equal(path, "/bin/sh") ? NULL : crontab_keep(reader->crontab, path);
}

static void set_home(struct crontab_reader *reader, const char *value)
{
    g_autofree char *fault = check_path(value);
    reader->settings.directory = fault ? NULL : value;
    if (fault)
        crontab_warning(reader, "HOME is not a full path (cron expands nothing in a value), so "
                                "the jobs start in their user's home");
}

static bool are_plain_addresses(const char *value)
{
    if (!g_utf8_validate(value, -1, NULL) || strchr(value, '$'))
        return false;
    g_auto(GStrv) addresses = g_strsplit(value, ",", -1);
    for (char **address = addresses; *address; address++) {
        g_autofree char *fault = *g_strstrip(*address) ? check_mail_address(*address) : NULL;
        if (fault || address - addresses >= LIST_MAX)
            return false;
    }
    return true;
}

static void set_mail_to(struct crontab_reader *reader, const char *value)
{
    reader->settings.mail_to = are_plain_addresses(value) ? value : "";
    if (reader->settings.mail_to != value)
        crontab_warning(reader, "MAILTO takes plain addresses, with commas between them, and no "
                                "variable or comment; no mail is sent");
}

/* For one of cronie's variables. */
static bool is_ignored(struct crontab_reader *reader, const char *name, const char *key)
{
    if (reader->dialect == DIALECT_DEBIAN)
        crontab_warning(reader,
                        "as under Debian's cron, %s changes no job's times; set `%s` in a "
                        "`# tpoold:` line above the job",
                        name, key);
    else if (reader->dialect == DIALECT_IMPORT)
        crontab_warning(reader, "%s becomes `%s`; Debian's cron ignores it", name, key);
    return reader->dialect == DIALECT_DEBIAN;
}

static void set_timezone(struct crontab_reader *reader, const char *value)
{
    reader->settings.timezone = NULL;
    if (!*value || is_ignored(reader, "CRON_TZ", "timezone"))
        return;
    g_autofree char *error = NULL;
    g_autoptr(Zone) zone = zone_open(value, &error);
    if (zone)
        reader->settings.timezone = value;
    else
        crontab_report(reader->crontab, reader->line, reader->dialect == DIALECT_CONTAINER, "%s",
                       error);
}

static void set_jitter(struct crontab_reader *reader, const char *value)
{
    int minutes;
    if (is_ignored(reader, "RANDOM_DELAY", "jitter"))
        return;
    if (scan_number(&value, &minutes) && !*value && minutes <= MAX_RANDOM_DELAY_MINUTES)
        reader->settings.jitter_minutes = minutes;
    else
        crontab_warning(reader, "RANDOM_DELAY takes minutes, from 0 to %d, and is ignored",
                        MAX_RANDOM_DELAY_MINUTES);
}

/* Returns whether the variable also reaches the job. */
static bool apply_meaning(struct crontab_reader *reader, const char *name, const char *value)
{
    bool is_hosts = reader->dialect != DIALECT_CONTAINER;
    if (g_str_equal(name, "SHELL"))
        set_shell(reader, value);
    else if (g_str_equal(name, "CRON_TZ"))
        set_timezone(reader, crontab_keep(reader->crontab, value));
    else if (g_str_equal(name, "RANDOM_DELAY"))
        set_jitter(reader, value);
    else if (is_hosts && g_str_equal(name, "HOME"))
        set_home(reader, crontab_keep(reader->crontab, value));
    else if (is_hosts && g_str_equal(name, "MAILTO"))
        set_mail_to(reader, crontab_keep(reader->crontab, value));
    else if (is_hosts && g_str_equal(name, "LOGNAME"))
        return crontab_warning(reader, "LOGNAME is left out: cron does not let a crontab set it");
    return true;
}

static bool add_name(struct crontab_reader *reader, const char *name)
{
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    g_autofree char *fault = check_variable(valid);
    if (fault) {
        g_autofree char *quoted = scan_quote(name, strlen(name));
        crontab_warning(reader, "%s is not a variable name, and is left out", quoted);
        return false;
    }
    g_hash_table_add(reader->variables, (void *)crontab_keep(reader->crontab, name));
    return true;
}

void crontab_read_assignment(struct crontab_reader *reader, const char *line)
{
    const char *equals = after_name(line);
    g_autofree char *name = g_strchomp(g_strndup(line, equals - line));
    g_autofree char *value = g_strstrip(g_strdup(equals + 1));
    strip_quotes(name);
    if (!add_name(reader, name) || !unquote_value(reader, name, value) ||
        !apply_meaning(reader, name, value))
        return;

    g_autofree char *assignment = g_strconcat(name, "=", value, NULL);
    g_ptr_array_add(reader->crontab->assignments,
                    (void *)crontab_keep(reader->crontab, assignment));
}
