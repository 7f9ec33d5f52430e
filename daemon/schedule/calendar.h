/* The Gregorian calendar in plain numbers. Days and seconds count from 1970-01-01.
 * Inline, because finding a due time is little else, and timegm() takes a lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SECONDS_PER_HOUR 3600
#define SECONDS_PER_DAY 86400

/* Schedules cover the years 1 to 9999, less two days at each end for a zone's offset. */
#define CALENDAR_FIRST_SECOND (INT64_C(-719160) * SECONDS_PER_DAY)
#define CALENDAR_LAST_SECOND (INT64_C(2932895) * SECONDS_PER_DAY)

enum weekday { SUNDAY, MONDAY, TUESDAY, WEDNESDAY, THURSDAY, FRIDAY, SATURDAY, WEEKDAY_COUNT };

struct date {
    int year, month, day; /* January is 1 */
};

static inline int64_t floor_div(int64_t value, int64_t divisor)
{
    return value / divisor - (value % divisor < 0);
}

static inline int floor_mod(int64_t value, int divisor)
{
    int rest = (int)(value % divisor);
    return rest < 0 ? rest + divisor : rest;
}

static inline bool calendar_is_leap(int year)
{
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static inline int calendar_month_length(int year, int month)
{
    if (month == 2)
        return 28 + calendar_is_leap(year);
    return month == 4 || month == 6 || month == 9 || month == 11 ? 30 : 31;
}

static inline int calendar_weekday(int64_t day)
{
    return floor_mod(day + THURSDAY, WEEKDAY_COUNT);
}

static inline int64_t calendar_day(int year, int month, int day)
{
    int days_before_month = (367 * month - 362) / 12 - (month > 2 ? 2 : 0); /* in a common year */
    const int leap_days_before_1970 = 477;
    int64_t last = year - (month <= 2); /* the last year whose February is over */
    int64_t leap_days = floor_div(last, 4) - floor_div(last, 100) + floor_div(last, 400);
    return (year - INT64_C(1970)) * 365 + leap_days - leap_days_before_1970 + days_before_month +
           day - 1;
}

static inline struct date calendar_date(int64_t day)
{
    const int days_in_400_years = 146097;
    struct date date = { .year = 1970 + (int)floor_div((day + 2) * 400, days_in_400_years) };
    if (calendar_day(date.year, 1, 1) > day)
        date.year--;

    date.month = (int)(day - calendar_day(date.year, 1, 1)) / 32 + 1; /* or one too few */
    date.day = (int)(day - calendar_day(date.year, date.month, 1)) + 1;
    int length = calendar_month_length(date.year, date.month);
    if (date.day > length) {
        date.day -= length;
        date.month++;
    }
    return date;
}
