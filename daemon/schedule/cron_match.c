#include "schedule/cron_match.h"

#define NONE (-1)

static int first_bit(uint64_t bits, int from)
{
    bits >>= from;
    return bits ? from + __builtin_ctzll(bits) : NONE;
}

static uint64_t bits_below(uint64_t bits, int limit)
{
    return __builtin_popcountll(bits & ((UINT64_C(1) << limit) - 1));
}

static bool has_bit(uint64_t bits, int bit)
{
    return bits >> bit & 1;
}

static uint32_t days_of_month(const struct cron *cron, int year, int month)
{
    bool is_its_year = !cron->has_years ||
                       (year >= FIRST_YEAR && year <= LAST_YEAR && cron->years[year - FIRST_YEAR]);
    if (!is_its_year || !has_bit(cron->months, month))
        return 0;
    int first_weekday = calendar_weekday(calendar_day(year, month, 1));
    return cron->days[calendar_month_length(year, month) - SHORTEST_MONTH][first_weekday];
}

static void go_to_next_month(const struct cron *cron, struct date *date)
{
    date->day = 1;
    date->month = first_bit(cron->months, date->month + 1);
    if (date->month == NONE) {
        date->month = __builtin_ctz(cron->months);
        date->year++;
    }
}

static int64_t first_day(const struct cron *cron, int64_t from)
{
    for (struct date date = calendar_date(from);; go_to_next_month(cron, &date)) {
        int day = first_bit(days_of_month(cron, date.year, date.month), date.day);
        if (day != NONE)
            return calendar_day(date.year, date.month, day);
        if (cron->has_years && date.year > LAST_YEAR)
            return NO_MATCH / SECONDS_PER_DAY;
    }
}

/* The first matching second of a day at or after from, or NONE. */
static int first_clock(const struct cron *cron, int from)
{
    int hour = from / SECONDS_PER_HOUR, minute = from / 60 % 60;
    if (has_bit(cron->hours, hour)) {
        int second = first_bit(cron->seconds, from % 60);
        if (has_bit(cron->minutes, minute) && second != NONE)
            return hour * SECONDS_PER_HOUR + minute * 60 + second;
        minute = first_bit(cron->minutes, minute + 1);
        if (minute != NONE)
            return hour * SECONDS_PER_HOUR + minute * 60 + first_bit(cron->seconds, 0);
    }
    hour = first_bit(cron->hours, hour + 1);
    if (hour == NONE)
        return NONE;
    return hour * SECONDS_PER_HOUR + first_bit(cron->minutes, 0) * 60 + first_bit(cron->seconds, 0);
}

int64_t cron_first_match(const struct cron *cron, int64_t from)
{
    int64_t today = floor_div(from, SECONDS_PER_DAY);
    int clock = first_clock(cron, floor_mod(from, SECONDS_PER_DAY));
    int64_t day = first_day(cron, today + (clock == NONE));
    return day * SECONDS_PER_DAY + (day == today ? clock : first_clock(cron, 0));
}

/* The matches of a matching day before one of its seconds. */
static uint64_t count_in_day(const struct cron *cron, int before)
{
    int hour = before / SECONDS_PER_HOUR, minute = before / 60 % 60;
    uint64_t per_minute = bits_below(cron->seconds, 60);
    uint64_t count = bits_below(cron->hours, hour) * bits_below(cron->minutes, 60) * per_minute;
    if (has_bit(cron->hours, hour)) {
        count += bits_below(cron->minutes, minute) * per_minute;
        if (has_bit(cron->minutes, minute))
            count += bits_below(cron->seconds, before % 60);
    }
    return count;
}

/* The matches from the start of a reading's month up to, but without, the reading. */
static uint64_t count_in_month(const struct cron *cron, struct date date, int64_t reading)
{
    uint32_t days = days_of_month(cron, date.year, date.month);
    uint64_t count = bits_below(days, date.day) * count_in_day(cron, SECONDS_PER_DAY);
    if (has_bit(days, date.day))
        count += count_in_day(cron, floor_mod(reading, SECONDS_PER_DAY));
    return count;
}

uint64_t cron_count_matches(const struct cron *cron, int64_t from, int64_t to)
{
    if (from >= to)
        return 0;
    struct date first = calendar_date(floor_div(from, SECONDS_PER_DAY));
    struct date last = calendar_date(floor_div(to, SECONDS_PER_DAY));

    uint64_t days = 0;
    for (struct date date = first; date.year * 12 + date.month < last.year * 12 + last.month;
         go_to_next_month(cron, &date))
        days += __builtin_popcount(days_of_month(cron, date.year, date.month));
    return days * count_in_day(cron, SECONDS_PER_DAY) + count_in_month(cron, last, to) -
           count_in_month(cron, first, from);
}
