#include "base/text.h"
#include "crontab/reader.h"
#include "schedule/scan.h"

#include <string.h>

#define ERRORS_MAX 1000
#define DIAGNOSTICS_MAX 100 /* of each kind */

/* What has been read since the last job. */
struct preamble {
    GString *comments;
    size_t detached; /* so much of them lies before the last blank line or variable */
    GString *keys;
};

const char *crontab_keep(struct crontab *crontab, const char *text)
{
    return g_string_chunk_insert_const(crontab->strings, text);
}

bool crontab_report(struct crontab *crontab, unsigned line, bool is_error, const char *format, ...)
{
    crontab->errors += is_error;
    if (is_error ? crontab->errors > DIAGNOSTICS_MAX : crontab->diagnostics->len >= DIAGNOSTICS_MAX)
        return false;

    g_autoptr(GString) text = g_string_new(crontab->source.path);
    if (line)
        g_string_append_printf(text, ":%u", line);
    g_string_append(text, is_error ? ": " : ": warning: ");
    va_list values;
    va_start(values, format);
    g_string_append_vprintf(text, format, values);
    va_end(values);
    bool is_last = is_error && crontab->errors == DIAGNOSTICS_MAX;
    diagnostics_add(crontab->diagnostics, is_error, "%s%s", text->str,
                    is_last ? " (further errors are not shown)" : "");
    return false;
}

bool crontab_tolerate(struct crontab_reader *reader, const char *fault)
{
    if (reader->dialect == DIALECT_DEBIAN)
        return crontab_error(reader, "%s", fault);
    if (reader->dialect == DIALECT_IMPORT)
        crontab_warning(reader,
                        "%s: Debian's cron ignores such a file, so these jobs may never have run",
                        fault);
    return true;
}

char *crontab_take_word(const char **cursor)
{
    char *word = g_strndup(*cursor, strcspn(*cursor, CRONTAB_BLANKS));
    *cursor += strlen(word);
    *cursor += strspn(*cursor, CRONTAB_BLANKS);
    return word;
}

static const char *take_comments(struct crontab *crontab, struct preamble *preamble, size_t length)
{
    const char *taken =
        g_string_chunk_insert_len(crontab->strings, preamble->comments->str, length);
    g_string_erase(preamble->comments, 0, length);
    preamble->detached = 0;
    return taken;
}

static void keep_comment(struct crontab_reader *reader, struct preamble *preamble,
                         const char *prefix, const char *line)
{
    if (reader->dialect != DIALECT_IMPORT)
        return;
    g_autofree char *valid = g_strchomp(g_utf8_make_valid(line, -1));
    g_string_append(preamble->comments, prefix);
    for (const char *c = valid; *c; c++)
        g_string_append_c(preamble->comments, g_ascii_iscntrl(*c) && *c != '\t' ? ' ' : *c);
    g_string_append_c(preamble->comments, '\n');
}

/* Else the keys of a job that is commented out would pass to the next. */
static void drop_keys(struct crontab_reader *reader, struct preamble *preamble)
{
    if (preamble->keys->len)
        crontab_warning(reader, "this is no job, so the `# tpoold:` line above it does nothing");
    g_string_truncate(preamble->keys, 0);
}

static void read_comment(struct crontab_reader *reader, struct preamble *preamble, const char *line)
{
    keep_comment(reader, preamble, "", line);
    const char *text = line + 1 + strspn(line + 1, CRONTAB_BLANKS);
    if (scan_prefix(&text, "tpoold:"))
        g_string_append_printf(preamble->keys, "%s\n", text);
    else if (!g_str_has_prefix(line, "#Ansible: ")) /* which must stand just above its job */
        drop_keys(reader, preamble);
}

static void add_job(struct crontab_reader *reader, struct preamble *preamble, const char *line)
{
    struct crontab *crontab = reader->crontab;
    struct crontab_job job = {
        .line = reader->line,
        .keys = preamble->keys->len ? crontab_keep(crontab, preamble->keys->str) : NULL,
        .settings = reader->settings,
        .assignment_count = crontab->assignments->len,
    };
    g_string_truncate(preamble->keys, 0);
    if (!crontab_read_job(reader, line, &job)) {
        cron_unref(job.cron);
        keep_comment(reader, preamble, "# NOT IMPORTED: ", line);
        return;
    }
    if (crontab->jobs->len == 0)
        crontab->first_comments = take_comments(crontab, preamble, preamble->detached);
    job.comments = take_comments(crontab, preamble, preamble->comments->len);
    g_array_append_val(crontab->jobs, job);
}

static void read_line(struct crontab_reader *reader, struct preamble *preamble, const char *line,
                      bool is_unended)
{
    line += strspn(line, CRONTAB_BLANKS);
    if (strchr(line, '\r'))
        crontab_warning(reader, "a carriage return in mid-line; lines must end with LF or CRLF");
    if (*line == '#') {
        read_comment(reader, preamble, line);
    } else if (strlen(line) > ARGUMENT_BYTES_MAX) {
        crontab_error(reader, "longer than the limit of %d bytes", ARGUMENT_BYTES_MAX);
    } else if (*line && is_unended && !crontab_tolerate(reader, "no final newline")) {
        return; /* the rest of the command may be missing */
    } else if (*line == '\0' || crontab_is_assignment(line)) {
        drop_keys(reader, preamble);
        preamble->detached = preamble->comments->len;
        if (*line)
            crontab_read_assignment(reader, line);
    } else {
        add_job(reader, preamble, line);
    }
}

static bool within_limits(struct crontab_reader *reader)
{
    const struct crontab *crontab = reader->crontab;
    if (crontab->source.is_restricted && reader->line > USER_CRONTAB_LINES_MAX + 4)
        return crontab_error(reader, "more than %d lines, the limit", USER_CRONTAB_LINES_MAX);
    if (crontab->jobs->len > TASKS_MAX)
        return crontab_error(reader, "more than %d jobs, the limit of a config", TASKS_MAX);
    if (g_hash_table_size(reader->variables) >= LIST_MAX)
        return crontab_error(reader, "%d variables, the limit of a task", LIST_MAX);
    return crontab->errors < ERRORS_MAX;
}

static void read_lines(struct crontab_reader *reader, char *text)
{
    struct crontab *crontab = reader->crontab;
    struct preamble preamble = { .comments = g_string_new(""), .keys = g_string_new("") };
    bool seen_crlf = false;
    while (text && within_limits(reader)) {
        char *line = strsep(&text, "\n");
        reader->line++;
        if (g_str_has_suffix(line, "\r")) {
            line[strlen(line) - 1] = '\0';
            if (!seen_crlf)
                crontab_warning(reader, "lines end with CRLF: cron takes each CR for part of the "
                                        "command or value, and tpoold does not");
            seen_crlf = true;
        }
        read_line(reader, &preamble, line, !text);
    }
    crontab->last_comments = take_comments(crontab, &preamble, preamble.comments->len);
    g_string_free(preamble.comments, TRUE);
    g_string_free(preamble.keys, TRUE);
}

static void read_text(struct crontab_reader *reader, const char *text, size_t length)
{
    if (length > CRONTAB_MB_MAX * MEGABYTE) {
        crontab_error(reader, "larger than %d MB, the limit", CRONTAB_MB_MAX);
    } else if (memchr(text, '\0', length)) {
        crontab_error(reader, "it holds NUL bytes: it is UTF-16 or not text; save it as UTF-8");
    } else if (memchr(text, '\r', length) && !memchr(text, '\n', length)) {
        crontab_error(reader, "its lines end with a carriage return alone; save it with LF");
    } else {
        g_autofree char *copy = g_strndup(text, length);
        read_lines(reader, copy + (g_str_has_prefix(copy, UTF8_BOM) ? strlen(UTF8_BOM) : 0));
    }
}

static void clear_job(void *job)
{
    cron_unref(((struct crontab_job *)job)->cron);
    json_decref(((struct crontab_job *)job)->described);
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
        .diagnostics = diagnostics_new(),
        .strings = g_string_chunk_new(1024),
    };
    g_array_set_clear_func(crontab->jobs, clear_job);
    g_autoptr(GHashTable) users = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) variables = g_hash_table_new(g_str_hash, g_str_equal);
    struct crontab_reader reader = {
        .crontab = crontab,
        .dialect = source->dialect,
        .users = users,
        .variables = variables,
    };

    if (source->search_path) {
        g_autofree char *path = g_strconcat("PATH=", source->search_path, NULL);
        crontab_read_assignment(&reader, "SHELL=/bin/sh");
        crontab_read_assignment(&reader, path);
    }
    read_text(&reader, text, length);
    return crontab;
}

void crontab_free(struct crontab *crontab)
{
    g_array_unref(crontab->jobs);
    g_ptr_array_unref(crontab->assignments);
    g_ptr_array_unref(crontab->diagnostics);
    g_string_chunk_free(crontab->strings);
    g_free(crontab);
}

char **crontab_job_recipients(const struct crontab_job *job)
{
    const char *written = job->settings.mail_to ? job->settings.mail_to : job->user;
    g_auto(GStrv) items = g_strsplit(written ? written : "", ",", -1);
    size_t count = 0;
    for (char **item = items; *item; item++) {
        char *address = g_strstrip(g_steal_pointer(item));
        if (*address)
            items[count++] = address;
        else
            g_free(address);
    }
    return count ? g_steal_pointer(&items) : NULL;
}

const char *const *crontab_job_variables(const struct crontab *crontab,
                                         const struct crontab_job *job, struct variables *variables)
{
    while (variables->assigned < job->assignment_count)
        variables_set(variables, crontab->assignments->pdata[variables->assigned]);
    return variables->list->len ? (const void *)variables->list->data : NULL;
}
