/* The time fields of a job. Debian's cron accepts some that a task's `cron` refuses or reads
 * otherwise, so these are rewritten to say plainly what cron makes of them. */
#include "crontab/reader.h"

#include "base/text.h"
#include "schedule/scan.h"

#include <string.h>

enum { MINUTE, HOUR, DAY, MONTH, WEEKDAY, TIME_FIELDS };
enum { SECONDS_AND_YEAR = 2 };

static const struct range {
    int low, high;
    const char *names; /* three letters each, from low up */
} ranges[TIME_FIELDS] = {
    { 0, 59, "" },
    { 0, 23, "" },
    { 1, 31, "" },
    { 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec" },
    { 0, 7, "sunmontuewedthufrisat" },
};

/* cron takes all the letters and digits in a row for one value. */
static bool take_value(const char **cursor, const struct range *range, int *value)
{
    const char *word = *cursor;
    *cursor += strspn(word, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS);
    for (size_t i = 0; *cursor - word == 3 && range->names[3 * i]; i++) {
        *value = range->low + (int)i;
        if (g_ascii_strncasecmp(word, range->names + 3 * i, 3) == 0)
            return true;
    }
    return scan_number(&word, value) && word == *cursor && *value >= range->low &&
           *value <= range->high;
}

/* Appends the item, unless it is a range that runs backwards, which matches nothing. */
static bool take_item(const char **cursor, const struct range *range, GString *field)
{
    static const struct range steps = { 1, INT_MAX, "" };
    const char *start = *cursor;
    int first = range->low, last = range->high, step;
    bool is_range = scan_char(cursor, '*');
    if (!is_range) {
        if (!take_value(cursor, range, &first))
            return false;
        is_range = scan_char(cursor, '-');
        if (is_range && !take_value(cursor, range, &last))
            return false;
    }
    if (scan_char(cursor, '/') && !(is_range && take_value(cursor, &steps, &step)))
        return false;
    if (first <= last)
        g_string_append_printf(field, "%s%.*s", field->len ? "," : "", (int)(*cursor - start),
                               start);
    return true;
}

/* NULL if cron refuses the field, and "" if it matches nothing. cron ignores all that follows the
 * last item, such as the "#2" of "1#2". */
static char *debian_field(const char *word, const struct range *range)
{
    bool is_starred = *word == '*';
    g_autoptr(GString) field = g_string_new("");
    do {
        if (!take_item(&word, range, field))
            return NULL;
    } while (scan_char(&word, ','));

    /* A star that has come to the front would change how the field combines with the others. */
    if (!is_starred && *field->str == '*')
        return g_strdup_printf("%d,%s", range->low, field->str);
    return g_strdup(field->str);
}

/* As debian_field(), for all five. */
static char *debian_times(char **words)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (int i = 0; i < TIME_FIELDS; i++) {
        g_autofree char *field = debian_field(words[i], &ranges[i]);
        if (!field)
            return NULL;
        g_strv_builder_add(builder, field);
    }
    g_auto(GStrv) fields = g_strv_builder_end(builder);

    /* With neither day field starred, one of them will do. */
    int idle = *fields[DAY] ? WEEKDAY : DAY, other = DAY + WEEKDAY - idle;
    if (!*fields[idle] && *words[other] != '*') {
        g_free(fields[idle]);
        fields[idle] = g_strdup("*");
    }
    return g_strv_contains((const char *const *)fields, "") ? g_strdup("")
                                                            : g_strjoinv(" ", fields);
}

static bool set_times(struct crontab_reader *reader, struct crontab_job *job, const char *text,
                      char **error)
{
    job->cron = cron_parse(text, NULL, error);
    job->schedule = job->cron ? crontab_keep(reader->crontab, text) : NULL;
    return job->cron;
}

static bool read_as_debian(struct crontab_reader *reader, struct crontab_job *job, char **words)
{
    g_autofree char *meant = debian_times(words);
    if (!meant)
        return false;
    g_autofree char *written = g_strjoinv(" ", words);
    g_autofree char *error = NULL;
    if (!set_times(reader, job, meant, &error))
        crontab_warning(reader, "these times never come, so the job runs only by hand");
    else if (!g_str_equal(meant, written))
        crontab_warning(reader,
                        "cron reads these times as \"%s\": a range that runs backwards matches "
                        "nothing, and what follows a field's last item is ignored",
                        meant);
    return true;
}

static bool read_foreign(struct crontab_reader *reader, struct crontab_job *job, const char *text)
{
    g_autofree char *error = NULL;
    if (g_ascii_strcasecmp(text, "@reboot") == 0)
        job->schedule = "@reboot";
    else if (strchr(text, '~'))
        return crontab_error(reader, "\"~\" picks a random time; write the earliest, and give "
                                     "the task a `jitter`");
    else if (!set_times(reader, job, text, &error))
        return crontab_error(reader, "%s", error);

    bool is_known = *text == '@' && !text[1 + strspn(text + 1, G_CSET_a_2_z)];
    return is_known || crontab_tolerate(reader, "cron does not know this syntax of times");
}

/* NULL if the line has fewer. */
static char **take_words(const char **cursor, int count)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    for (int i = 0; i < count; i++) {
        if (**cursor == '\0')
            return NULL;
        g_autofree char *word = crontab_take_word(cursor);
        g_strv_builder_add(words, word);
    }
    return g_strv_builder_end(words);
}

/* As in supercronic, the longest reading wins, and a sixth field is the year. */
static bool read_with_year(struct crontab_reader *reader, const char **cursor,
                           struct crontab_job *job)
{
    for (int count = TIME_FIELDS + SECONDS_AND_YEAR; count > TIME_FIELDS; count--) {
        const char *rest = *cursor;
        g_auto(GStrv) words = take_words(&rest, count);
        if (!words)
            continue;
        g_autofree char *written = g_strjoinv(" ", words);
        g_autofree char *text = g_strconcat(count == TIME_FIELDS + 1 ? "0 " : "", written, NULL);
        g_autofree char *error = NULL;
        if (!set_times(reader, job, text, &error))
            continue;
        if (count == TIME_FIELDS + 1 && g_str_equal(words[TIME_FIELDS], "*"))
            crontab_warning(reader, "a sixth field is the year; for seconds, write seven");
        *cursor = rest;
        return true;
    }
    return false;
}

bool crontab_read_times(struct crontab_reader *reader, const char **cursor, struct crontab_job *job)
{
    bool is_shorthand = **cursor == '@', in_container = reader->dialect == DIALECT_CONTAINER;
    if (in_container && !is_shorthand && read_with_year(reader, cursor, job))
        return true;

    g_auto(GStrv) words = take_words(cursor, is_shorthand ? 1 : TIME_FIELDS);
    if (!words)
        return crontab_error(reader, "neither NAME=value nor a job, which has five time fields "
                                     "and a command, all on one line");
    g_autofree char *text = g_strjoinv(" ", words);
    g_autofree char *error = NULL;
    if (in_container && set_times(reader, job, text, &error))
        return true;
    return (!is_shorthand && read_as_debian(reader, job, words)) || read_foreign(reader, job, text);
}
