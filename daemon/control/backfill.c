#include "control/backfill.h"

#include "control/rows.h"

#include <string.h>

enum { BACKFILL_MAX = 10000 };

/* A date alone as the end means the end of that day. */
static bool read_span(const json_t *request, const struct zone *zone, usec_t *from, usec_t *to,
                      char **error)
{
    const char *start = wire_text(request, "from"), *end = wire_text(request, "to");
    g_autofree char *whole_end = end && strlen(end) <= strlen("2027-03-01")
                                     ? g_strconcat(end, " 23:59:59", NULL)
                                     : g_strdup(end);
    *to = USEC_NEVER;
    if (!start)
        *error = g_strdup("backfill needs \"from\"");
    return start && zone_parse_time(zone, start, from, error) &&
           (!end ||
            (zone_parse_time(zone, end, to, error) && zone_parse_time(zone, whole_end, to, error)));
}

char *backfill_times(const json_t *request, struct task_view task, GArray *times)
{
    const struct schedule *schedule = &task.conf->schedule;
    usec_t time, to;
    char *error = NULL;
    if (!schedule_follows_wall_clock(schedule) && schedule->kind != SCHEDULE_FIXED_RATE)
        return g_strdup_printf("%s has no due times to fill in; it needs cron, at or fixed_rate",
                               task.conf->name);
    if (!read_span(request, schedule->zone, &time, &to, &error))
        return error;

    if (schedule->kind == SCHEDULE_FIXED_RATE) {
        usec_t phase = task.next_due ? task.next_due : time;
        task.next_due = phase - ((phase - time) / schedule->period + 1) * schedule->period;
    }
    to = MIN(usec_add(to, schedule->jitter), g_get_real_time());
    time += schedule->jitter - 1;
    while (times->len <= BACKFILL_MAX && (time = task_due_after(&task, time)) <= to)
        g_array_append_val(times, time);
    if (times->len > BACKFILL_MAX)
        return g_strdup_printf("that span has more than the limit of %d due times", BACKFILL_MAX);
    return times->len ? NULL : g_strdup_printf("%s was not due in that span", task.conf->name);
}
