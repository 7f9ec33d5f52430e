/* Cron expressions: for whatever is read, next, previous and count must agree. */
#include "schedule/schedule.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_times(const struct schedule *schedule, usec_t start)
{
    usec_t time = start;
    for (uint64_t count = 1; count <= 3; count++) {
        usec_t next = schedule_next(schedule, time);
        if (next == USEC_NEVER)
            return;
        g_assert(next > time);
        g_assert(schedule_previous(schedule, next) == next);
        g_assert(count == 1 || schedule_previous(schedule, next - 1) == time);
        g_assert(schedule_count(schedule, start, next) == count);
        time = next;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct zone *zone;
    g_autofree char *error = NULL;
    if (!zone)
        zone = zone_open("Australia/Lord_Howe", &error);

    g_autofree char *text = g_strndup((const char *)data, size);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    struct schedule schedule = { .kind = SCHEDULE_CRON, .zone = zone };
    schedule.cron = cron_parse(text, warnings, &error);
    if (!schedule.cron) {
        g_assert(g_utf8_validate(error, -1, NULL));
        return 0;
    }
    struct zone_span span = zone_span_at(zone, g_str_hash(text));
    check_times(&schedule, (span.end - 2) * USEC_SEC);
    cron_unref(schedule.cron);
    return 0;
}
