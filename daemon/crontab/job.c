/* A crontab's job lines: the times, perhaps a user, the command, and its input. */
#include "crontab/reader.h"

#include "config/checks.h"
#include "config/command_lint.h"
#include "schedule/scan.h"
#include "supervise/account.h"

#include <string.h>

#define DEBIAN_COMMAND_LIMIT 999
#define USER_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-@$"
#define ANACRON_LINE "^(\\d+|@\\w+)\\s+\\d+\\s+[a-z][\\w.-]{2,}\\s+\\S"

static bool user_exists(struct crontab_reader *reader, const char *name)
{
    void *exists;
    if (!g_hash_table_lookup_extended(reader->users, name, NULL, &exists)) {
        uid_t uid;
        exists = account_find_uid(name, &uid) ? reader : NULL;
        g_hash_table_insert(reader->users, (void *)crontab_keep(reader->crontab, name), exists);
    }
    return exists;
}

bool crontab_is_user_name(const char *word)
{
    size_t length = strspn(word, USER_CHARACTERS);
    /* A number would be taken for a user's id. */
    if (word[length] != '\0' || length > NAME_BYTES_MAX / 2 || *word == '.' ||
        length == strspn(word, G_CSET_DIGITS))
        return false;
    g_autofree char *fault = check_mail_address(word); /* the user gets the mail */
    return !fault;
}

static const char *hint_for_import(const struct crontab_reader *reader, const char *hint)
{
    return reader->dialect == DIALECT_IMPORT ? hint : "";
}

/* A package may add its crontab before its user, so the job counts and fails until then. */
static bool read_user_column(struct crontab_reader *reader, const char **cursor,
                             struct crontab_job *job)
{
    const char *hint = hint_for_import(
        reader, "; for a crontab with no user column, give --user in place of --system");
    g_autofree char *user = crontab_take_word(cursor);
    g_autofree char *quoted = scan_quote(user, strlen(user));
    if (!crontab_is_user_name(user) || **cursor == '\0')
        return crontab_error(reader, "expected a user and a command, but found %s%s", quoted, hint);
    if (!g_hash_table_contains(reader->users, user) && !user_exists(reader, user))
        crontab_warning(reader, "this host has no user %s%s", quoted, hint);
    job->user = crontab_keep(reader->crontab, user);
    return true;
}

static void warn_of_user_column(struct crontab_reader *reader, const char *command)
{
    g_autofree char *word = crontab_take_word(&command);
    if (*command == '\0' || !crontab_is_user_name(word))
        return;
    /* Looking up the first word of every job would be too slow for a host's many crontabs. */
    if (!g_str_equal(word, "root") &&
        (reader->dialect != DIALECT_IMPORT || !user_exists(reader, word)))
        return;
    g_autofree char *program = g_find_program_in_path(word);
    if (!program)
        crontab_warning(
            reader, "the command starts with the name of the user \"%s\"%s", word,
            hint_for_import(reader, "; for a crontab with a user column, give --system"));
}

static bool read_user(struct crontab_reader *reader, const char **cursor, struct crontab_job *job)
{
    const char *owner = reader->crontab->source.user;
    if (**cursor == '*')
        return crontab_error(reader, reader->dialect == DIALECT_CONTAINER
                                         ? "the times are wrong: six fields end with the year, "
                                           "and seven start with the seconds too"
                                         : "one time field too many: a crontab has five");
    if (!owner && reader->dialect != DIALECT_CONTAINER)
        return read_user_column(reader, cursor, job);

    size_t length = strspn(*cursor, G_CSET_DIGITS ",-?");
    if (length && strchr(CRONTAB_BLANKS, (*cursor)[length]))
        crontab_warning(reader, "the command starts with what looks like one time field too many");
    job->user = owner ? crontab_keep(reader->crontab, owner) : NULL;
    warn_of_user_column(reader, *cursor);
    return true;
}

/* Stops at the end or, where % is special, at the first bare one. */
static char *take_command(const char **cursor, bool has_percent)
{
    GString *command = g_string_new("");
    size_t kept = 0; /* up to the blanks at its end, which mean nothing to a shell */
    for (; **cursor && !(has_percent && **cursor == '%'); ++*cursor) {
        if (has_percent && **cursor == '\\' && ((*cursor)[1] == '%' || (*cursor)[1] == '\\'))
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

/* cronie's. Under Debian's cron it is the start of the command. */
static void read_mail_option(struct crontab_reader *reader, const char **cursor,
                             struct crontab_job *job)
{
    if (!g_str_has_prefix(*cursor, "-n ") && !g_str_has_prefix(*cursor, "-n\t"))
        return;
    job->mails_failures_only = reader->dialect == DIALECT_IMPORT;
    if (job->mails_failures_only)
        g_free(crontab_take_word(cursor));
    crontab_warning(reader, "under Debian's cron, which has no option -n, the job fails; %s",
                    job->mails_failures_only ? "-n becomes mail_on = \"failure\""
                                             : "write # tpoold: mail_on = \"failure\";");
}

static bool read_command(struct crontab_reader *reader, const char *text, struct crontab_job *job)
{
    if (strlen(text) >= DEBIAN_COMMAND_LIMIT &&
        !crontab_tolerate(reader, "a command of 999 bytes or more"))
        return false;
    read_mail_option(reader, &text, job);

    const char *start = text;
    g_autofree char *command = take_command(&text, reader->dialect != DIALECT_CONTAINER);
    if (*command == '\0') {
        crontab_warning(reader, "the job has no command, and is left out");
        return false;
    }
    job->command = crontab_keep(reader->crontab, command);
    if (reader->dialect == DIALECT_IMPORT && g_strstr_len(start, text - start, "\\\\"))
        crontab_warning(reader, "Debian's cron turns \\\\ into \\, and so does the import; other "
                                "crons keep both");

    if (reader->dialect == DIALECT_CONTAINER || !scan_char(&text, '%'))
        return true;
    crontab_warning(reader, "cron ends the command at the first bare %%, and gives it the rest as "
                            "input; for a percent sign, write \\%%");
    if (*text) {
        g_autofree char *input = translate_input(text);
        job->input = crontab_keep(reader->crontab, input);
    }
    return true;
}

static bool is_anacron_line(const struct crontab_reader *reader, const char *line)
{
    return reader->dialect == DIALECT_IMPORT && (*line != '@' || !reader->crontab->source.user) &&
           g_regex_match_simple(ANACRON_LINE, line, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static void warn_of_lookalike(struct crontab_reader *reader, const char *line)
{
    g_autofree char *syntax = g_str_is_ascii(line) ? NULL : shell_syntax(line);
    gunichar character = syntax ? find_lookalike(syntax) : 0;
    if (character)
        crontab_warning(reader, "the line " LOOKALIKE_WARNING, character);
}

bool crontab_read_job(struct crontab_reader *reader, const char *line, struct crontab_job *job)
{
    if (g_str_has_prefix(line, "export "))
        return crontab_error(reader, "a crontab sets a variable with NAME=value, without export");
    /* To cronie this means "do not log the job". */
    if (scan_char(&line, '-') && !crontab_tolerate(reader, "the leading \"-\" is cronie's"))
        return false;

    warn_of_lookalike(reader, line);
    const char *rest = line;
    unsigned errors = reader->crontab->errors;
    if (crontab_read_times(reader, &rest, job) && read_user(reader, &rest, job) &&
        read_command(reader, rest, job))
        return true;
    if (reader->crontab->errors > errors && is_anacron_line(reader, line))
        crontab_warning(reader, "an anacrontab line (period, delay, name, command), not a "
                                "crontab's; write a task with missed = \"run_once\" for it");
    return false;
}
