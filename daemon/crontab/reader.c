/* A crontab's memory and messages, and the small steps that the reading of its lines shares. */
#include "crontab/reader.h"

#include <string.h>

/* Of each kind. */
#define DIAGNOSTICS_MAX 100

const char *crontab_keep(struct crontab *crontab, const char *text)
{
    return g_string_chunk_insert_const(crontab->strings, text);
}

void crontab_report(struct crontab *crontab, unsigned line, bool is_error, const char *message)
{
    crontab->errors += is_error;
    if (is_error ? crontab->errors > DIAGNOSTICS_MAX : crontab->diagnostics->len >= DIAGNOSTICS_MAX)
        return;

    g_autoptr(GString) text = g_string_new(crontab->source.path);
    if (line)
        g_string_append_printf(text, ":%u", line);
    g_string_append_printf(text, ": %s%s", is_error ? "" : "warning: ", message);
    if (is_error && crontab->errors == DIAGNOSTICS_MAX)
        g_string_append(text, " (further errors are not shown)");

    struct diagnostic diagnostic = { is_error, g_string_chunk_insert(crontab->strings, text->str) };
    g_array_append_val(crontab->diagnostics, diagnostic);
}

G_GNUC_PRINTF(3, 0)
static void report(struct crontab_reader *reader, bool is_error, const char *format, va_list values)
{
    g_autofree char *message = g_strdup_vprintf(format, values);
    crontab_report(reader->crontab, reader->line, is_error, message);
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
