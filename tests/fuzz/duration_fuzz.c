/* Durations and wall times: whatever is read must read back the same once written. */
#include "schedule/duration.h"
#include "schedule/zone.h"

#include <glib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void try_duration(const char *text)
{
    g_autofree char *error = NULL;
    usec_t value, again;
    if (!duration_parse(text, &value, &error)) {
        g_assert(g_utf8_validate(error, -1, NULL));
        return;
    }
    g_autofree char *exact = duration_format(value);
    g_assert(value >= 0 && duration_parse(exact, &again, &error) && again == value);
    g_free(duration_format_rough(value));
}

static void try_time(const char *text)
{
    static struct zone *zone;
    g_autofree char *error = NULL;
    if (!zone)
        zone = zone_open("America/Havana", &error);
    usec_t time, again;
    /* Long ago offsets had seconds, and late in 9999 the year may grow: ISO 8601 has neither. */
    if (!zone_parse_time(zone, text, &time, &error) || time < 0 || time > 2900000 * USEC_DAY)
        return;
    g_autofree char *written = zone_format_time(zone, time);
    g_assert(zone_parse_time(zone, written, &again, &error) && again == time - time % USEC_SEC);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    try_duration(text);
    try_time(text);
    return 0;
}
