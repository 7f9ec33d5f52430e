#include "base/text.h"
#include "ctl/crontab_reader.h"

#include <string.h>

#define ERRORS_MAX 1000

#define VALUE "(\\d+|[a-z]{3})"
#define ITEM "((\\*|" VALUE "-" VALUE ")(/\\d+)?|" VALUE ")"
#define CLASSIC_SCHEDULE "^((?-i:@[a-z]+)|" ITEM "([ ,]" ITEM ")*+)$"
#define ANACRON_LINE "^(\\d+|@\\w+)\\s+\\d+\\s+[a-z][\\w.-]{2,}\\s+\\S"

/* Comment lines that have not found their place yet. */
struct comments {
    GString *text;
    size_t detached; /* so much of it lies before the last blank line or variable */
};

G_GNUC_PRINTF(3, 0)
static void report(struct crontab_reader *reader, bool is_error, const char *format, va_list values)
{
    struct crontab *crontab = reader->crontab;
    if (crontab->has_errors && !is_error)
        return;
    if (is_error && !crontab->has_errors)
        g_array_set_size(crontab->diagnostics, 0);
    crontab->has_errors = is_error;

    g_autoptr(GString) text = g_string_new(crontab->source.path);
    if (reader->line)
        g_string_append_printf(text, ":%u", reader->line);
    g_string_append(text, is_error ? ": " : ": warning: ");
    g_string_append_vprintf(text, format, values);

    struct diagnostic diagnostic = { is_error, g_string_chunk_insert(crontab->strings, text->str) };
    g_array_append_val(crontab->diagnostics, diagnostic);
}

bool crontab_error(struct crontab_reader *reader, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    report(reader, true, format, values);
    va_end(values);
    return false;
}

void crontab_warning(struct crontab_reader *reader, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    report(reader, false, format, values);
    va_end(values);
}

const char *crontab_keep(struct crontab *crontab, const char *text)
{
    return g_string_chunk_insert_const(crontab->strings, text);
}

static const char *take_comments(struct crontab *crontab, struct comments *comments, size_t length)
{
    const char *taken = g_string_chunk_insert_len(crontab->strings, comments->text->str, length);
    g_string_erase(comments->text, 0, length);
    comments->detached = 0;
    return taken;
}

static void add_comment(struct comments *comments, const char *line)
{
    g_autofree char *valid = g_strchomp(g_utf8_make_valid(line, -1));
    for (const char *c = valid; *c; c++)
        g_string_append_c(comments->text, g_ascii_iscntrl(*c) && *c != '\t' ? ' ' : *c);
    g_string_append_c(comments->text, '\n');
}

static void add_job(struct crontab_reader *reader, struct comments *comments, const char *line)
{
    struct crontab *crontab = reader->crontab;
    struct crontab_job job = {
        .settings = reader->settings,
        .assignment_count = crontab->assignments->len,
    };
    if (!crontab_read_job(reader, line, &job))
        return;
    if (crontab->jobs->len == 0)
        crontab->first_comments = take_comments(crontab, comments, comments->detached);
    job.comments = take_comments(crontab, comments, comments->text->len);
    g_array_append_val(crontab->jobs, job);
}

static void read_line(struct crontab_reader *reader, struct comments *comments, const char *line)
{
    line += strspn(line, CRONTAB_BLANKS);
    if (strchr(line, '\r')) {
        crontab_error(reader, "a carriage return in mid-line; lines must end with LF or CRLF");
    } else if (*line == '#') {
        add_comment(comments, line);
    } else if (strlen(line) > ARGUMENT_BYTES_MAX) {
        crontab_error(reader, "longer than the limit of %d bytes", ARGUMENT_BYTES_MAX);
    } else if (!g_utf8_validate(line, -1, NULL)) {
        crontab_error(reader, "not UTF-8, which a config must be; convert the file with iconv");
    } else if (*line == '\0' || crontab_is_assignment(line)) {
        comments->detached = comments->text->len;
        if (*line)
            crontab_read_assignment(reader, line);
    } else {
        add_job(reader, comments, line);
    }
}

static bool within_limits(struct crontab_reader *reader)
{
    const struct crontab *crontab = reader->crontab;
    if (crontab->jobs->len > TASKS_MAX)
        return crontab_error(reader, "more than %d jobs, the limit of a config", TASKS_MAX);
    if (g_hash_table_size(reader->variables) > LIST_MAX)
        return crontab_error(reader, "more than %d variables, the limit of a task", LIST_MAX);
    if (crontab->has_errors && crontab->diagnostics->len >= ERRORS_MAX)
        return crontab_error(reader, "giving up after %d errors; is this a crontab?", ERRORS_MAX);
    return true;
}

static void read_lines(struct crontab_reader *reader, char *text)
{
    struct crontab *crontab = reader->crontab;
    struct comments comments = { g_string_new(""), 0 };
    bool seen_crlf = false;
    while (within_limits(reader) && text) {
        char *line = strsep(&text, "\n");
        reader->line++;
        if (g_str_has_suffix(line, "\r")) {
            line[strlen(line) - 1] = '\0';
            if (!seen_crlf)
                crontab_warning(reader, "lines end with CRLF: cron took each CR for part of the "
                                        "command or value, and the import does not");
            seen_crlf = true;
        }
        read_line(reader, &comments, line);

        line += strspn(line, CRONTAB_BLANKS);
        if (!text && *line && *line != '#')
            crontab_warning(reader, "no final newline: Debian's cron ignores such a file, so "
                                    "these jobs may never have run");
    }
    crontab->last_comments = take_comments(crontab, &comments, comments.text->len);
    g_string_free(comments.text, TRUE);
}

static void read_text(struct crontab_reader *reader, const char *text, size_t length)
{
    if (length > CRONTAB_MB_MAX * MEGABYTE) {
        crontab_error(reader, "larger than %d MB, the limit", CRONTAB_MB_MAX);
        return;
    }
    if (memchr(text, '\0', length)) {
        crontab_error(reader, "it holds NUL bytes: it is UTF-16 or not text; save it as UTF-8");
        return;
    }
    g_autofree char *copy = g_strndup(text, length);
    read_lines(reader, copy + (g_str_has_prefix(copy, UTF8_BOM) ? strlen(UTF8_BOM) : 0));

    reader->line = 0;
    if (reader->crontab->jobs->len == 0)
        crontab_warning(reader, "it has no jobs");
}

struct crontab *crontab_read(const struct crontab_source *source, const char *text, size_t length)
{
    struct crontab *crontab = g_new(struct crontab, 1);
    *crontab = (struct crontab){
        .source = *source,
        .jobs = g_array_new(FALSE, FALSE, sizeof(struct crontab_job)),
        .assignments = g_ptr_array_new(),
        .first_comments = "",
        .last_comments = "",
        .diagnostics = g_array_new(FALSE, FALSE, sizeof(struct diagnostic)),
        .strings = g_string_chunk_new(4096),
    };
    g_autoptr(GHashTable) users = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) variables = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GRegex) classic = g_regex_new(CLASSIC_SCHEDULE, G_REGEX_CASELESS, 0, NULL);
    g_autoptr(GRegex) anacron = g_regex_new(ANACRON_LINE, G_REGEX_CASELESS, 0, NULL);
    struct crontab_reader reader = {
        .crontab = crontab,
        .users = users,
        .variables = variables,
        .classic_schedule = classic,
        .anacron_line = anacron,
    };

    crontab_read_assignment(&reader, "SHELL=/bin/sh");
    crontab_read_assignment(&reader, "PATH=/usr/bin:/bin");
    read_text(&reader, text, length);
    crontab_name_jobs(crontab);
    return crontab;
}

void crontab_free(struct crontab *crontab)
{
    g_array_unref(crontab->jobs);
    g_ptr_array_unref(crontab->assignments);
    g_array_unref(crontab->diagnostics);
    g_string_chunk_free(crontab->strings);
    g_free(crontab);
}
