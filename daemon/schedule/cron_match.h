/* The readings of a clock that a cron expression matches. A reading is in seconds from 1970-01-01
 * 00:00 on that clock; zones are schedule.c's business. */
#pragma once

#include "schedule/calendar.h"
#include "schedule/cron.h"

#define SHORTEST_MONTH 28
#define LONGEST_MONTH 31

enum { FIRST_YEAR = 1970, LAST_YEAR = 2099 };

/* Later than any reading. */
#define NO_MATCH (INT64_MAX / 2)

/* Sets of bits, none of them empty: bit n stands for the value n. */
struct cron {
    uint64_t seconds, minutes;
    uint32_t hours, months;
    /* Both day fields, resolved for each shape of month: its length, and its first weekday. */
    uint32_t days[LONGEST_MONTH - SHORTEST_MONTH + 1][WEEKDAY_COUNT];
    bool fixed_time;   /* neither minute nor hour starts with a star */
    struct cron *also; /* the next of a list, or NULL. The functions below ignore it. */
    bool has_years;
    bool years[LAST_YEAR - FIRST_YEAR + 1];
};

/* The first match at or after a reading. There is one within 40 years, unless the
 * expression has years; then it may be NO_MATCH. */
int64_t cron_first_match(const struct cron *cron, int64_t from);

/* How many readings in [from, to) match. */
uint64_t cron_count_matches(const struct cron *cron, int64_t from, int64_t to);
