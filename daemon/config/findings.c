#include "config/findings.h"

#define MESSAGE_MAX 1000 /* characters: a message may quote a value of any length */

struct finding {
    struct diagnostic diagnostic;
    struct position at;
};

static void finding_free(void *item)
{
    struct finding *finding = item;
    g_free(finding->diagnostic.text);
    g_free(finding);
}

GPtrArray *diagnostics_new(void)
{
    return g_ptr_array_new_with_free_func(finding_free);
}

void findings_init(struct findings *findings)
{
    *findings = (struct findings){
        .files = g_ptr_array_new_with_free_func(g_free),
        .list = diagnostics_new(),
        .seen = g_hash_table_new(g_str_hash, g_str_equal),
    };
}

/* One line of UTF-8 that is safe on a terminal. */
static char *printable(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *line = g_string_new(NULL);
    const char *next = valid;
    for (int count = 0; *next && count < MESSAGE_MAX; next = g_utf8_next_char(next), count++) {
        gunichar character = g_utf8_get_char(next);
        if (g_unichar_iscntrl(character))
            g_string_append_printf(line, "\\x%02x", character);
        else
            g_string_append_unichar(line, character);
    }
    if (*next)
        g_string_append(line, "...");
    return g_string_free(line, false);
}

void diagnostics_add(GPtrArray *diagnostics, bool is_error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    struct finding finding = { .diagnostic = { .is_error = is_error, .text = printable(text) } };
    g_ptr_array_add(diagnostics, g_memdup2(&finding, sizeof finding));
}

unsigned findings_add_file(struct findings *findings, const char *path)
{
    g_ptr_array_add(findings->files, printable(path));
    return findings->files->len - 1;
}

const char *findings_file(const struct findings *findings, struct position at)
{
    return findings->files->pdata[at.file];
}

static void record(struct findings *findings, struct position at, bool is_error,
                   const char *message)
{
    g_autofree char *clean = printable(message);
    const char *file = findings_file(findings, at);
    const char *label = is_error ? "" : "warning: ";
    char *text = at.line ? g_strdup_printf("%s:%u: %s%s", file, at.line, label, clean)
                         : g_strdup_printf("%s: %s%s", file, label, clean);
    if (g_hash_table_contains(findings->seen, text)) {
        g_free(text);
        return;
    }
    struct finding finding = { .diagnostic = { .is_error = is_error, .text = text }, .at = at };
    g_hash_table_add(findings->seen, text);
    g_ptr_array_add(findings->list, g_memdup2(&finding, sizeof finding));
}

void findings_add(bool is_error, struct findings *findings, struct position at, const char *format,
                  ...)
{
    size_t count = is_error ? ++findings->errors : ++findings->warnings;
    if (count <= FINDINGS_MAX) {
        va_list arguments;
        va_start(arguments, format);
        g_autofree char *message = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        record(findings, at, is_error, message);
    } else if (count == FINDINGS_MAX + 1) {
        record(findings, at, is_error,
               is_error ? "too many errors; fix these and check again"
                        : "too many warnings; the rest are not shown");
    }
}

bool findings_overflow(const struct findings *findings)
{
    return findings->errors > FINDINGS_MAX;
}

static int compare_positions(const void *left, const void *right)
{
    struct position a = (*(struct finding *const *)left)->at;
    struct position b = (*(struct finding *const *)right)->at;
    if (a.file != b.file)
        return a.file < b.file ? -1 : 1;
    return (a.line > b.line) - (a.line < b.line);
}

GPtrArray *findings_finish(struct findings *findings)
{
    g_ptr_array_sort(findings->list, compare_positions); /* a stable sort */
    g_ptr_array_unref(findings->files);
    g_hash_table_unref(findings->seen);
    return findings->list;
}
