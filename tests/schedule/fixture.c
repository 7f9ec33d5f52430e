#include "fixture.h"

#include <string.h>

struct zone *open_zone(const char *name)
{
    char *error = NULL;
    struct zone *zone = zone_open(name, &error);
    ck_assert_msg(zone, "%s", error);
    return zone;
}

usec_t instant(const char *text)
{
    g_autoptr(Zone) utc = open_zone("UTC");
    char *error = NULL;
    usec_t time = 0;
    ck_assert_msg(zone_parse_time(utc, text, &time, &error), "%s: %s", text, error);
    return time;
}

struct schedule cron_schedule(const char *expression, const char *zone)
{
    char *error = NULL;
    struct cron *cron = cron_parse(expression, NULL, &error);
    ck_assert_msg(cron, "%s: %s", expression, error);
    return (struct schedule){ SCHEDULE_CRON, expression, .cron = cron, .zone = open_zone(zone) };
}

void schedule_clear(struct schedule *schedule)
{
    cron_unref(schedule->cron);
    zone_unref(schedule->zone);
}

void assert_time(const struct zone *zone, usec_t time, const char *expected)
{
    g_autofree char *text = time == USEC_NEVER ? g_strdup("never") : zone_format_time(zone, time);
    ck_assert_str_eq(text, expected);
}

void assert_contains(const char *text, const char *part)
{
    ck_assert_msg(text && strstr(text, part), "no '%s' in '%s'", part, text);
}
