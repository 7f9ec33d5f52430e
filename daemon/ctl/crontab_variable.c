/* A crontab's NAME=value lines. */
#include "ctl/crontab_reader.h"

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
        crontab_warning(reader,
                        "%s has no value: Debian's cron ignores a file with such a line, so "
                        "these jobs may never have run",
                        name);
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
    if (strlen(value) != quoted_length)
        crontab_warning(reader,
                        "Debian's cron drops the final blanks or inner quotes of %s, and so does "
                        "the import; other crons keep them",
                        name);
    return true;
}

static bool set_shell(struct crontab_reader *reader, const char *value)
{
    if (*value != '/' || strchr(value, ' '))
        return crontab_error(reader, "SHELL must be a full path, with no options");
    reader->settings.shell = strcmp(value, "/bin/sh") == 0 ? NULL : value;
    return true;
}

static bool set_home(struct crontab_reader *reader, const char *value)
{
    g_autofree char *fault = check_path(value);
    reader->settings.directory = fault ? NULL : value;
    if (fault)
        crontab_warning(reader, "HOME is not a full path (cron expands nothing in a value), so "
                                "the tasks start in their user's home");
    return true;
}

static bool set_mail_to(struct crontab_reader *reader, const char *value)
{
    g_auto(GStrv) addresses = g_strsplit(value, ",", -1);
    for (char **address = addresses; *address; address++) {
        g_autofree char *fault = *g_strstrip(*address) ? check_mail_address(*address) : NULL;
        if (fault || strchr(*address, '$') || address - addresses >= LIST_MAX)
            return crontab_error(reader, "MAILTO takes plain addresses, with commas between "
                                         "them, and no variable or comment");
    }
    reader->settings.mail_to = value;
    return true;
}

static bool set_timezone(struct crontab_reader *reader, const char *value)
{
    reader->settings.timezone = *value ? value : NULL;
    if (!*value)
        return true;
    g_autofree char *error = NULL;
    struct zone *zone = zone_open(value, &error);
    if (!zone)
        return crontab_error(reader, "CRON_TZ: %s", error);
    zone_unref(zone);
    crontab_warning(reader, "CRON_TZ becomes `timezone`; Debian's cron ignores it, and ran these "
                            "jobs by the host's zone");
    return true;
}

static bool set_jitter(struct crontab_reader *reader, const char *value)
{
    int minutes;
    if (!scan_number(&value, &minutes) || *value || minutes > MAX_RANDOM_DELAY_MINUTES)
        return crontab_error(reader, "RANDOM_DELAY takes minutes, from 0 to %d",
                             MAX_RANDOM_DELAY_MINUTES);
    g_autofree char *jitter = g_strdup_printf("%dmin", minutes);
    reader->settings.jitter = minutes ? crontab_keep(reader->crontab, jitter) : NULL;
    if (minutes)
        crontab_warning(reader, "RANDOM_DELAY becomes `jitter`; Debian's cron ignores it");
    return true;
}

static bool refuse_logname(struct crontab_reader *reader, const char *value)
{
    (void)value;
    crontab_warning(reader, "LOGNAME is left out: cron does not let a crontab set it");
    return false;
}

static bool warn_of_mail_header(struct crontab_reader *reader, const char *value)
{
    (void)value;
    crontab_warning(reader, "this variable shaped cron's mail; it has no effect on tpoold's");
    return true;
}

/* apply returns whether the variable also reaches the job. */
static const struct {
    const char *name;
    bool (*apply)(struct crontab_reader *reader, const char *value);
} meanings[] = {
    { "SHELL", set_shell },
    { "HOME", set_home },
    { "MAILTO", set_mail_to },
    { "CRON_TZ", set_timezone },
    { "RANDOM_DELAY", set_jitter },
    { "LOGNAME", refuse_logname },
    { "MAILFROM", warn_of_mail_header },
    { "CONTENT_TYPE", warn_of_mail_header },
    { "CONTENT_TRANSFER_ENCODING", warn_of_mail_header },
};

static bool apply_meaning(struct crontab_reader *reader, const char *name, const char *value)
{
    for (size_t i = 0; i < G_N_ELEMENTS(meanings); i++)
        if (strcmp(name, meanings[i].name) == 0)
            return meanings[i].apply(reader, crontab_keep(reader->crontab, value));
    return true;
}

static bool add_name(struct crontab_reader *reader, const char *name)
{
    g_autofree char *fault = check_variable(name);
    g_autofree char *quoted = scan_quote(name, strlen(name));
    if (fault)
        return crontab_error(reader, "%s is not a variable name", quoted);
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
