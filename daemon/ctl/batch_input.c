#include "ctl/batch_input.h"

#include "base/text.h"
#include "config/bounds.h"

#include <errno.h>
#include <string.h>

/* Leaves room in the request for quoting and for the environment. */
#define INPUT_MAX_BYTES (REQUEST_MAX_BYTES / 2)

static GString *read_input(FILE *input, char **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char buffer[BUFSIZ];
    size_t count;
    while (text->len <= INPUT_MAX_BYTES && (count = fread(buffer, 1, sizeof buffer, input)) > 0)
        g_string_append_len(text, buffer, (gssize)count);

    if (ferror(input))
        *error = g_strdup_printf("cannot read the commands: %s", g_strerror(errno));
    else if (text->len > INPUT_MAX_BYTES)
        *error = g_strdup_printf("a batch may be at most %zu MiB", INPUT_MAX_BYTES >> 20);
    else if (strlen(text->str) != text->len)
        *error = g_strdup("the commands hold a NUL byte; give one a line, and not in UTF-16");
    return *error ? NULL : g_steal_pointer(&text);
}

/* Returns what is wrong with the line, or NULL. */
static const char *add_line(json_t *commands, const char *line, size_t length)
{
    if (length > 0 && line[length - 1] == '\r')
        length--;
    if (memchr(line, '\r', length))
        return "a carriage return in the middle; end each line with a newline";
    size_t indent = strspn(line, " \t");
    if (indent >= length || line[indent] == '#')
        return NULL;
    size_t backslashes = 0;
    while (backslashes < length && line[length - 1 - backslashes] == '\\')
        backslashes++;
    if (backslashes % 2)
        return "a backslash at the end; a command cannot go on to the next line";
    if (length > ARGUMENT_BYTES_MAX)
        return "a command may be at most " G_STRINGIFY(ARGUMENT_BYTES_MAX) " bytes";
    if (json_array_size(commands) == BATCH_MAX_COMMANDS)
        return "a batch may have at most " G_STRINGIFY(BATCH_MAX_COMMANDS) " commands";
    json_array_append_new(commands, wire_from_bytes(line, (gssize)length));
    return NULL;
}

json_t *batch_read(FILE *input, char **error)
{
    g_autoptr(GString) text = read_input(input, error);
    if (!text)
        return NULL;

    const char *line = text->str, *end = text->str + text->len;
    if (g_str_has_prefix(line, UTF8_BOM))
        line += strlen(UTF8_BOM);
    g_autoptr(json_t) commands = json_array();
    for (size_t number = 1; line < end; number++) {
        const char *newline = memchr(line, '\n', end - line);
        size_t length = (newline ? newline : end) - line;
        const char *fault = add_line(commands, line, length);
        if (fault) {
            *error = g_strdup_printf("line %zu: %s", number, fault);
            return NULL;
        }
        line += length + 1;
    }
    return g_steal_pointer(&commands);
}
