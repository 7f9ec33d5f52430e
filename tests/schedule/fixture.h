/* Schedules and times from text. Each call fails the test on text that does not parse. */
#pragma once

#include "schedule/schedule.h"
#include "support/suite.h"

struct zone *open_zone(const char *name);
usec_t instant(const char *text); /* UTC, unless the text has an offset */

typedef struct schedule Schedule;
struct schedule cron_schedule(const char *expression, const char *zone);
void schedule_clear(struct schedule *schedule);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Schedule, schedule_clear)

void assert_time(const struct zone *zone, usec_t time, const char *expected);
void assert_contains(const char *text, const char *part);
