#include "supervise/env_file.h"

#include "base/fd.h"
#include "base/text.h"

#include <errno.h>
#include <sys/stat.h>

#define BLANKS " \t"
enum { SIZE_MAX_BYTES = 1024 * 1024 };

/* Each reader moves *at past what it takes. A quoted one returns false if the quote never ends. */

static bool read_single_quoted(const char **at, GString *value)
{
    const char *end = strchr(*at + 1, '\'');
    if (!end)
        return false;
    g_string_append_len(value, *at + 1, end - *at - 1);
    *at = end + 1;
    return true;
}

static bool read_double_quoted(const char **at, GString *value)
{
    const char *next = *at + 1;
    for (; *next != '"'; next++) {
        if (!*next)
            return false;
        bool is_escape = next[0] == '\\' && next[1] && strchr("\"\\`$\n", next[1]);
        next += is_escape;
        if (!is_escape || *next != '\n')
            g_string_append_c(value, *next);
    }
    *at = next + 1;
    return true;
}

/* Takes the rest of the line, less trailing blanks. Quotes and # mean nothing here. */
static void read_bare(const char **at, GString *value, const char **doubt)
{
    size_t kept = value->len;
    const char *next = *at;
    for (; *next && *next != '\n'; next++) {
        if (*next == '#' && strchr(BLANKS, next[-1]))
            *doubt =
                "has a # that is part of the value; quote it, or give the comment its own line";
        bool is_escape = *next == '\\';
        if (is_escape && !*++next)
            break;
        if (*next != '\n')
            g_string_append_c(value, *next);
        if (is_escape || !strchr(BLANKS, *next))
            kept = value->len;
    }
    g_string_truncate(value, kept);
    *at = next;
}

static bool read_value(const char **at, GString *value, const char **doubt)
{
    for (;;) {
        *at += strspn(*at, BLANKS);
        if (**at != '\'' && **at != '"')
            break;
        if (!(**at == '"' ? read_double_quoted(at, value) : read_single_quoted(at, value)))
            return false;
    }
    read_bare(at, value, doubt);
    return true;
}

/* Files that a shell also reads say `export NAME=value`. */
static const char *bare_name(char *text)
{
    const char *name = g_strchomp(text);
    if (g_str_has_prefix(name, "export ") || g_str_has_prefix(name, "export\t"))
        name += strlen("export") + strspn(name + strlen("export"), BLANKS);
    bool is_valid = name[0] && !g_ascii_isdigit(name[0]) &&
                    !name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_")];
    return is_valid ? name : NULL;
}

static unsigned line_at(const char *text, const char *at)
{
    unsigned line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return line;
}

/* Returns the line of a quote that never ends, or 0. */
static unsigned parse(struct env_file *file, const char *text)
{
    g_autoptr(GString) value = g_string_new(NULL);
    for (const char *at = text; *(at += strspn(at, BLANKS "\n"));) {
        const char *start = at;
        if (*at == '#' || *at == ';') {
            at = strchrnul(at, '\n');
            continue;
        }
        at += strcspn(at, "=\n");
        g_autofree char *key = g_strndup(start, at - start);
        const char *name = NULL, *doubt = NULL;
        if (*at == '=') {
            at++;
            if (!read_value(&at, g_string_truncate(value, 0), &doubt))
                return line_at(text, start);
            name = bare_name(key);
        }
        if (name)
            g_ptr_array_add(file->variables, g_strconcat(name, "=", value->str, NULL));
        else
            doubt = "is not NAME=value, and is ignored";
        if (doubt && !file->doubt) {
            file->doubt = doubt;
            file->doubtful_line = line_at(text, start);
        }
    }
    return 0;
}

static void unify_line_ends(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++)
        if (from[0] != '\r' || from[1] != '\n')
            *to++ = *from == '\r' ? '\n' : *from;
    *to = '\0';
}

/* Returns what is wrong with the file, or NULL. It closes fd. */
static const char *read_text(int fd, GString *text)
{
    struct stat status;
    const char *fault = NULL;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        fault = "it is not a regular file";
    char buffer[4096];
    for (ssize_t length; !fault && (length = read(fd, buffer, sizeof buffer)) != 0;) {
        if (length < 0)
            fault = g_strerror(errno);
        else if (memchr(buffer, '\0', length))
            fault = "it holds a NUL byte; if it is UTF-16, save it as UTF-8";
        else if (g_string_append_len(text, buffer, length)->len > SIZE_MAX_BYTES)
            fault = "it is larger than 1 MB";
    }
    close(fd);
    return fault;
}

bool env_file_read(struct env_file *file, const char *path, const struct task_user *user,
                   char **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *distrust = NULL;
    int fd = trusted_open(path, user, &distrust);
    const char *fault = fd >= 0 ? read_text(fd, text) : distrust ? distrust : g_strerror(errno);
    if (fault) {
        *error = g_strdup_printf("cannot read env_file %s: %s", path, fault);
        return false;
    }
    if (g_str_has_prefix(text->str, UTF8_BOM))
        g_string_erase(text, 0, strlen(UTF8_BOM));
    unify_line_ends(text->str);

    *file = (struct env_file){ .variables = g_ptr_array_new_with_free_func(g_free) };
    unsigned line = parse(file, text->str);
    if (line == 0)
        return true;
    *error = g_strdup_printf("env_file %s:%u: this value's quote is never closed", path, line);
    g_clear_pointer(&file->variables, g_ptr_array_unref);
    return false;
}
