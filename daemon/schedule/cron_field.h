/* One field of a cron expression. */
#pragma once

#include "schedule/calendar.h"

#include <glib.h>

enum cron_position {
    CRON_SECOND,
    CRON_MINUTE,
    CRON_HOUR,
    CRON_DAY,
    CRON_MONTH,
    CRON_WEEKDAY,
    CRON_FIELD_COUNT,
};

#define LAST_WEEK 0

/* In each set, bit n stands for the value n. */
struct cron_field {
    bool starred; /* its first character is a star, whatever follows */
    uint64_t values;
    bool last_day, last_workday;  /* L, LW */
    uint32_t nearest_workdays;    /* 15W */
    uint8_t weeks[WEEKDAY_COUNT]; /* for each weekday: 1#2, and 5L as LAST_WEEK */
};

/* warnings may be NULL. */
bool cron_field_parse(enum cron_position position, const char *text, struct cron_field *field,
                      GPtrArray *warnings, char **error);
