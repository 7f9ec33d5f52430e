#include "config/size.h"

#include "schedule/scan.h"

#include <inttypes.h>
#include <string.h>

#define SIZE_LIMIT 0x1p60

static const char units[] = "KMGT";

bool size_parse(const char *text, uint64_t *bytes, char **error)
{
    scan_blanks(&text);
    char *number_end;
    double size = g_ascii_strtod(text, &number_end);
    const char *next = text + strspn(text, G_CSET_DIGITS ".");
    bool has_number = next > text && next == number_end;

    scan_blanks(&next);
    const char *unit = *next ? strchr(units, g_ascii_toupper(*next)) : NULL;
    if (unit) {
        size *= (double)(INT64_C(1024) << 10 * (unit - units));
        next++;
        scan_prefix(&next, "i");
    }
    scan_prefix(&next, "b");
    scan_blanks(&next);

    if (!has_number || *next || size >= SIZE_LIMIT || (!unit && strchr(text, '.')))
        return scan_fail(error, "must be a size, such as \"512K\", \"64M\" or \"1.5G\"");
    *bytes = (uint64_t)size;
    return true;
}

char *size_format(uint64_t bytes)
{
    char unit[] = { '\0', '\0' };
    for (const char *next = units; *next && bytes > 0 && bytes % 1024 == 0; bytes /= 1024)
        unit[0] = *next++;
    return g_strdup_printf("%" PRIu64 "%s", bytes, unit);
}

char *size_format_rough(uint64_t bytes)
{
    const char *unit = units;
    double size = (double)bytes / 1024;
    for (; size >= 1024 && unit[1]; unit++)
        size /= 1024;
    uint64_t tenths = (uint64_t)(size * 10 + 0.5);
    if (tenths >= 1000 || tenths % 10 == 0)
        return g_strdup_printf("%" PRIu64 "%c", (tenths + 5) / 10, *unit);
    return g_strdup_printf("%" PRIu64 ".%" PRIu64 "%c", tenths / 10, tenths % 10, *unit);
}
