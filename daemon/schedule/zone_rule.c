#include "schedule/zone_rule.h"

#include "schedule/calendar.h"
#include "schedule/scan.h"

#include <string.h>

/* The limits of RFC 8536. */
#define MAX_OFFSET_HOURS 24
#define MAX_TIME_HOURS 167

static bool skip_abbreviation(const char **cursor)
{
    const char *start = *cursor;
    if (scan_char(cursor, '<')) {
        *cursor += strcspn(*cursor, ">");
        return scan_char(cursor, '>');
    }
    while (g_ascii_isalpha(**cursor))
        ++*cursor;
    return *cursor - start >= 3;
}

static bool read_bounded(const char **cursor, int low, int high, int *value)
{
    return scan_number(cursor, value) && *value >= low && *value <= high;
}

static bool read_seconds(const char **cursor, int max_hours, int *value)
{
    bool negative = !scan_char(cursor, '+') && scan_char(cursor, '-');
    int hours, minutes = 0, seconds = 0;
    if (!read_bounded(cursor, 0, max_hours, &hours) ||
        (scan_char(cursor, ':') && !read_bounded(cursor, 0, 59, &minutes)) ||
        (scan_char(cursor, ':') && !read_bounded(cursor, 0, 59, &seconds)))
        return false;
    *value = (hours * SECONDS_PER_HOUR + minutes * 60 + seconds) * (negative ? -1 : 1);
    return true;
}

/* POSIX counts westward. */
static bool read_offset(const char **cursor, int *offset)
{
    if (!read_seconds(cursor, MAX_OFFSET_HOURS, offset))
        return false;
    *offset = -*offset;
    return true;
}

static bool read_day(const char **cursor, struct yearly_change *change)
{
    if (scan_char(cursor, 'M')) {
        change->form = WEEKDAY_OF_MONTH;
        return read_bounded(cursor, 1, 12, &change->month) && scan_char(cursor, '.') &&
               read_bounded(cursor, 1, 5, &change->week) && scan_char(cursor, '.') &&
               read_bounded(cursor, SUNDAY, SATURDAY, &change->day);
    }
    change->form = scan_char(cursor, 'J') ? DAY_OF_COMMON_YEAR : DAY_OF_YEAR;
    return read_bounded(cursor, change->form == DAY_OF_COMMON_YEAR, 365, &change->day);
}

static bool read_change(const char **cursor, struct yearly_change *change)
{
    change->time = 2 * SECONDS_PER_HOUR;
    return scan_char(cursor, ',') && read_day(cursor, change) &&
           (!scan_char(cursor, '/') || read_seconds(cursor, MAX_TIME_HOURS, &change->time));
}

static int64_t change_day(const struct yearly_change *change, int year)
{
    if (change->form == DAY_OF_YEAR)
        return calendar_day(year, 1, change->day + 1);
    if (change->form == DAY_OF_COMMON_YEAR)
        return calendar_day(year, 1, change->day) + (change->day >= 60 && calendar_is_leap(year));

    int64_t first = calendar_day(year, change->month, 1);
    int index = floor_mod(change->day - calendar_weekday(first), 7) + (change->week - 1) * 7;
    return first + (index < calendar_month_length(year, change->month) ? index : index - 7);
}

static int64_t change_second(const struct yearly_change *change, int year)
{
    return change_day(change, year) * SECONDS_PER_DAY + change->time - change->before;
}

bool zone_rule_parse(const char *text, struct zone_rule *rule)
{
    int standard;
    if (!skip_abbreviation(&text) || !read_offset(&text, &standard))
        return false;
    *rule = (struct zone_rule){ .offset = standard };
    if (*text == '\0')
        return true;

    int summer = standard + SECONDS_PER_HOUR;
    if (!skip_abbreviation(&text) || (*text != ',' && !read_offset(&text, &summer)))
        return false;
    struct yearly_change begin = { .before = standard, .after = summer };
    struct yearly_change end = { .before = summer, .after = standard };
    if (!read_change(&text, &begin) || !read_change(&text, &end) || *text != '\0')
        return false;

    /* A summer that lasts until the next one begins is how a rule says "all year". */
    rule->offset = summer;
    rule->has_changes = change_second(&end, 2001) < change_second(&begin, 2002);
    bool begins_first = change_second(&begin, 2001) < change_second(&end, 2001);
    rule->changes[!begins_first] = begin;
    rule->changes[begins_first] = end;
    return true;
}

/* Changes are numbered two to a year. */
static int64_t numbered_change(const struct zone_rule *rule, int number)
{
    return change_second(&rule->changes[floor_mod(number, 2)], (int)floor_div(number, 2));
}

struct zone_span zone_rule_span(const struct zone_rule *rule, int64_t second)
{
    if (!rule->has_changes)
        return (struct zone_span){ INT64_MIN, INT64_MAX, rule->offset, rule->offset };

    int number = 2 * calendar_date(floor_div(second, SECONDS_PER_DAY)).year;
    int64_t start = numbered_change(rule, number), end = numbered_change(rule, number + 1);
    while (start > second) {
        end = start;
        start = numbered_change(rule, --number);
    }
    while (end <= second) {
        start = end;
        end = numbered_change(rule, ++number + 1);
    }
    const struct yearly_change *change = &rule->changes[floor_mod(number, 2)];
    return (struct zone_span){ start, end, change->after, change->before };
}
