#include "schedule/scan.h"

#include <limits.h>
#include <string.h>

#define QUOTE_LIMIT 60

void scan_blanks(const char **cursor)
{
    while (g_ascii_isspace(**cursor))
        ++*cursor;
}

bool scan_char(const char **cursor, char expected)
{
    if (**cursor != expected)
        return false;
    ++*cursor;
    return true;
}

bool scan_prefix(const char **cursor, const char *prefix)
{
    size_t length = strlen(prefix);
    if (g_ascii_strncasecmp(*cursor, prefix, length) != 0)
        return false;
    *cursor += length;
    return true;
}

bool scan_digits(const char **cursor, int min_digits, int max_digits, int *value)
{
    int64_t number = 0;
    int count = 0;
    for (; count < max_digits && g_ascii_isdigit((*cursor)[count]); count++)
        number = MIN(number * 10 + (*cursor)[count] - '0', INT_MAX);
    if (count < min_digits)
        return false;
    *cursor += count;
    *value = (int)number;
    return true;
}

bool scan_number(const char **cursor, int *value)
{
    return scan_digits(cursor, 1, INT_MAX, value);
}

bool scan_fraction(const char **cursor, int64_t unit, int64_t *value)
{
    size_t count = strspn(*cursor, "0123456789");
    if (count == 0)
        return false;
    *value = 0;
    for (size_t i = count; i-- > 0;)
        *value = (((*cursor)[i] - '0') * unit + *value) / 10;
    *cursor += count;
    return true;
}

bool scan_fail(char **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    *error = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return false;
}

char *scan_quote(const char *text, size_t length)
{
    g_autofree char *part = g_strndup(text, MIN(length, QUOTE_LIMIT));
    g_autofree char *escaped = g_strescape(part, NULL);
    return g_strdup_printf("\"%s%s\"", escaped, length > QUOTE_LIMIT ? "..." : "");
}
