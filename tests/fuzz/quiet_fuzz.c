/* Quiet times, one item a line: for whatever is read, the answers must agree with each other. */
#include "schedule/quiet.h"

#include <glib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_from(const struct quiet *quiet, const struct zone *zone, usec_t time)
{
    for (int stretch = 0; stretch < 4 && time != USEC_NEVER; stretch++) {
        usec_t until, ignored;
        bool is_quiet = quiet_covers(quiet, zone, time, &until);
        g_assert(until > time);
        if (until != USEC_NEVER) {
            g_assert(quiet_covers(quiet, zone, until - 1, &ignored) == is_quiet);
            g_assert(quiet_covers(quiet, zone, time + (until - time) / 2, &ignored) == is_quiet);
        }
        usec_t end = quiet_end(quiet, zone, time);
        g_assert(is_quiet ? end >= until : end == time);
        g_assert(end == USEC_NEVER || !quiet_covers(quiet, zone, end, &ignored));
        time = until;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { ITEMS = 8, YEAR_2027 = 1798761600, YEAR = 365 * 24 * 3600 };
    static struct zone *zone;
    g_autofree char *zone_error = NULL;
    if (!zone)
        zone = zone_open("Australia/Lord_Howe", &zone_error);

    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) items = g_strsplit(text, "\n", ITEMS);
    struct quiet *quiet = quiet_new();
    for (char **item = items; *item; item++) {
        g_autofree char *error = NULL;
        if (!quiet_add(quiet, *item, &error))
            g_assert(g_utf8_validate(error, -1, NULL));
    }
    int64_t second = YEAR_2027 + g_str_hash(text) % YEAR;
    check_from(quiet, zone, second * USEC_SEC);
    check_from(quiet, zone, (zone_span_at(zone, second).end - 2) * USEC_SEC);
    quiet_unref(quiet);
    return 0;
}
