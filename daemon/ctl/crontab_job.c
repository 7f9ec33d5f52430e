/* A crontab's job lines: the times, perhaps a user, the command, and its input. */
#include "ctl/crontab_reader.h"

#include "config/checks.h"
#include "schedule/scan.h"

#include <pwd.h>
#include <string.h>

#define TIME_FIELDS 5
#define DEBIAN_COMMAND_LIMIT 999
#define USER_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-@"

static char *peek_word(const char *cursor)
{
    return g_strndup(cursor, strcspn(cursor, CRONTAB_BLANKS));
}

static char *take_word(const char **cursor)
{
    char *word = peek_word(*cursor);
    *cursor += strlen(word);
    *cursor += strspn(*cursor, CRONTAB_BLANKS);
    return word;
}

static char *take_schedule(struct crontab_reader *reader, const char **cursor)
{
    g_autoptr(GString) schedule = g_string_new("");
    for (int fields = **cursor == '@' ? 1 : TIME_FIELDS; fields > 0; fields--) {
        if (**cursor == '\0') {
            crontab_error(reader, "neither NAME=value nor a job, which has five time fields and "
                                  "a command, all on one line");
            return NULL;
        }
        g_autofree char *word = take_word(cursor);
        g_string_append_printf(schedule, "%s%s", word, fields > 1 ? " " : "");
    }
    return g_strdup(schedule->str);
}

/* Such as fri-sun, which to Debian's cron runs backwards. */
static bool has_range_to_sunday(const char *schedule)
{
    const char *weekdays = strrchr(schedule, ' ');
    for (const char *dash = weekdays; dash && (dash = strchr(dash, '-'));) {
        int last;
        dash++;
        if (scan_number(&dash, &last) ? last == 0 : scan_prefix(&dash, "sun"))
            return true;
    }
    return false;
}

static bool check_times(struct crontab_reader *reader, const char *schedule)
{
    if (strchr(schedule, '~'))
        return crontab_error(reader, "\"~\" picks a random time; write the earliest, and give "
                                     "the task a `jitter`");
    g_autofree char *error = NULL;
    struct cron *cron = cron_parse(schedule, NULL, &error);
    if (!cron)
        return crontab_error(reader, "%s", error);
    cron_unref(cron);

    if (!g_regex_match(reader->classic_schedule, schedule, 0, NULL))
        crontab_warning(reader, "Debian's cron does not know this schedule's syntax: it ignored "
                                "the file, or ran the job at other times than tpoold will");
    else if (has_range_to_sunday(schedule))
        crontab_warning(reader, "to Debian's cron a range of weekdays that ends with 0 or sun "
                                "runs backwards; tpoold runs the job through Sunday");
    return true;
}

static bool read_schedule(struct crontab_reader *reader, const char **cursor,
                          struct crontab_job *job)
{
    g_autofree char *schedule = take_schedule(reader, cursor);
    if (!schedule)
        return false;
    if (g_ascii_strcasecmp(schedule, "@reboot") != 0) {
        job->schedule = crontab_keep(reader->crontab, schedule);
        return check_times(reader, schedule);
    }
    job->schedule = "@reboot";
    crontab_warning(
        reader, "a server that this @reboot job starts ends with the tpoold service, so give that "
                "its own unit. If tpoold starts with the job in its config, it runs now too");
    return true;
}

static bool user_exists(struct crontab_reader *reader, const char *name)
{
    void *exists;
    if (!g_hash_table_lookup_extended(reader->users, name, NULL, &exists)) {
        exists = getpwnam(name) ? reader : NULL;
        g_hash_table_insert(reader->users, (void *)crontab_keep(reader->crontab, name), exists);
    }
    return exists;
}

bool crontab_is_user_name(const char *word)
{
    size_t length = strspn(word, USER_CHARACTERS);
    if (word[length] != '\0' || length > NAME_BYTES_MAX || *word == '.')
        return false;
    g_autofree char *fault = check_mail_address(word); /* the user gets the mail */
    return !fault;
}

static bool read_user_column(struct crontab_reader *reader, const char **cursor,
                             struct crontab_job *job)
{
    g_autofree char *user = take_word(cursor);
    g_autofree char *quoted = scan_quote(user, strlen(user));
    if (!crontab_is_user_name(user) || **cursor == '\0')
        return crontab_error(reader,
                             "expected a user and a command, but found %s; for a crontab with no "
                             "user column, give --user in place of --system",
                             quoted);
    if (!g_hash_table_contains(reader->users, user) && !user_exists(reader, user))
        crontab_warning(reader,
                        "this host has no user %s; if that is the command, give --user in place "
                        "of --system",
                        quoted);
    job->user = crontab_keep(reader->crontab, user);
    return true;
}

static bool check_no_user_column(struct crontab_reader *reader, const char *command)
{
    g_autofree char *word = take_word(&command);
    if (*command == '\0' || !crontab_is_user_name(word) || !user_exists(reader, word))
        return true;
    g_autofree char *program = g_find_program_in_path(word);
    if (program)
        return true;
    if (strcmp(word, "root") == 0)
        return crontab_error(reader, "the command starts with \"root\"; for a crontab with a "
                                     "user column, give --system");
    crontab_warning(reader,
                    "the command starts with the name of the user \"%s\"; for a crontab with a "
                    "user column, give --system",
                    word);
    return true;
}

static bool read_user(struct crontab_reader *reader, const char **cursor, struct crontab_job *job)
{
    g_autofree char *word = peek_word(*cursor);
    if (*word == '\0')
        return crontab_error(reader, "the job has no command");
    if (*word == '*' || *word == '?' || word[strspn(word, G_CSET_DIGITS ",-")] == '\0')
        return crontab_error(reader, "one time field too many: a crontab has five");
    if (!reader->crontab->source.user)
        return read_user_column(reader, cursor, job);
    job->user = crontab_keep(reader->crontab, reader->crontab->source.user);
    return check_no_user_column(reader, *cursor);
}

/* Stops at the first bare %, or at the end. */
static char *take_command(const char **cursor)
{
    GString *command = g_string_new("");
    size_t kept = 0; /* up to the blanks at its end, which mean nothing to a shell */
    for (; **cursor && **cursor != '%'; ++*cursor) {
        if (**cursor == '\\' && ((*cursor)[1] == '%' || (*cursor)[1] == '\\'))
            ++*cursor;
        bool escaped = command->len && command->str[command->len - 1] == '\\';
        g_string_append_c(command, **cursor);
        if (escaped || !strchr(CRONTAB_BLANKS, **cursor))
            kept = command->len;
    }
    return g_string_free(g_string_truncate(command, kept), FALSE);
}

/* Unlike in the command, a backslash here escapes only a %, and never another backslash. */
static char *translate_input(const char *text)
{
    GString *input = g_string_new("");
    for (; *text; text++) {
        if (text[0] == '\\' && text[1] == '%')
            g_string_append_c(input, *++text);
        else
            g_string_append_c(input, *text == '%' ? '\n' : *text);
    }
    if (input->str[input->len - 1] != '\n')
        g_string_append_c(input, '\n');
    return g_string_free(input, FALSE);
}

static bool read_command(struct crontab_reader *reader, const char *text, struct crontab_job *job)
{
    if (strlen(text) >= DEBIAN_COMMAND_LIMIT)
        crontab_warning(reader, "Debian's cron refuses a command this long, so these jobs may "
                                "never have run");
    job->mails_failures_only = g_str_has_prefix(text, "-n ") || g_str_has_prefix(text, "-n\t");
    if (job->mails_failures_only) {
        g_free(take_word(&text));
        crontab_warning(reader, "-n becomes mail_on = \"failure\"; under Debian's cron, which has "
                                "no such option, the job failed");
    }

    const char *start = text;
    g_autofree char *command = take_command(&text);
    if (*command == '\0')
        return crontab_error(reader, "the job has no command");
    job->command = crontab_keep(reader->crontab, command);
    if (g_strstr_len(start, text - start, "\\\\"))
        crontab_warning(reader, "Debian's cron turns \\\\ into \\, and so does the import; other "
                                "crons keep both");

    if (!scan_char(&text, '%'))
        return true;
    crontab_warning(reader, "cron ends the command at the first bare %%, and gives it the rest as "
                            "input; so does the import. For a percent sign, a crontab needs \\%%");
    if (*text) {
        g_autofree char *input = translate_input(text);
        job->input = crontab_keep(reader->crontab, input);
    }
    return true;
}

bool crontab_read_job(struct crontab_reader *reader, const char *line, struct crontab_job *job)
{
    if (g_regex_match(reader->anacron_line, line, 0, NULL))
        return crontab_error(reader, "an anacrontab line (period, delay, name, command), not a "
                                     "crontab's; write a task with missed = \"run_once\" for it");
    if (g_str_has_prefix(line, "export "))
        return crontab_error(reader, "a crontab sets a variable with NAME=value, without export");
    /* To cronie this means "do not log the job". */
    if (scan_char(&line, '-'))
        crontab_warning(reader, "the leading \"-\" is left out: tpoold logs every run");

    return read_schedule(reader, &line, job) && read_user(reader, &line, job) &&
           read_command(reader, line, job);
}
