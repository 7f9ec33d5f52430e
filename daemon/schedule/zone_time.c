/* Wall times as text. */
#include "schedule/calendar.h"
#include "schedule/scan.h"
#include "schedule/zone.h"

#include <stdlib.h>
#include <string.h>

#define FORM_HINT "write a time as \"2027-03-01 09:00\" or \"2027-03-01T09:00:00+01:00\""

struct written_time {
    struct date date;
    bool has_clock, has_offset;
    int hour, minute, second;
    usec_t fraction;
    int offset;
};

static bool read_date(const char **cursor, struct date *date)
{
    if (!scan_digits(cursor, 4, 4, &date->year))
        return false;
    char separator = **cursor;
    if (separator != '-' && separator != '/' && separator != '.')
        return scan_digits(cursor, 2, 2, &date->month) && scan_digits(cursor, 2, 2, &date->day);
    return scan_char(cursor, separator) && scan_digits(cursor, 1, 2, &date->month) &&
           scan_char(cursor, separator) && scan_digits(cursor, 1, 2, &date->day);
}

static bool read_half_of_day(const char **cursor, int *hour)
{
    scan_blanks(cursor);
    bool afternoon = scan_prefix(cursor, "pm");
    if (!afternoon && !scan_prefix(cursor, "am"))
        return true;
    if (*hour < 1 || *hour > 12)
        return false;
    *hour = *hour % 12 + (afternoon ? 12 : 0);
    return true;
}

static bool read_clock(const char **cursor, struct written_time *time)
{
    const char *start = *cursor;
    if (!scan_digits(cursor, 1, 2, &time->hour))
        return false;
    bool colons = scan_char(cursor, ':');
    if ((!colons && *cursor - start != 2) || !scan_digits(cursor, 2, 2, &time->minute))
        return false;

    if (colons ? scan_char(cursor, ':') : g_ascii_isdigit(**cursor)) {
        if (!scan_digits(cursor, 2, 2, &time->second))
            return false;
        if ((scan_char(cursor, '.') || scan_char(cursor, ',')) &&
            !scan_fraction(cursor, USEC_SEC, &time->fraction))
            return false;
    }
    time->has_clock = true;
    return read_half_of_day(cursor, &time->hour);
}

static bool read_offset(const char **cursor, struct written_time *time)
{
    scan_blanks(cursor);
    bool west = scan_char(cursor, '-');
    if (!west && !scan_char(cursor, '+')) {
        time->has_offset =
            scan_prefix(cursor, "Z") || scan_prefix(cursor, "UTC") || scan_prefix(cursor, "GMT");
        return true;
    }

    int hours, minutes = 0;
    if (!scan_digits(cursor, 2, 2, &hours) ||
        ((scan_char(cursor, ':') || g_ascii_isdigit(**cursor)) &&
         !scan_digits(cursor, 2, 2, &minutes)))
        return false;
    time->has_offset = true;
    time->offset = (hours * SECONDS_PER_HOUR + minutes * 60) * (west ? -1 : 1);
    return hours <= 18 && minutes <= 59;
}

static bool read_time(const char **cursor, struct written_time *time)
{
    if (!read_date(cursor, &time->date))
        return false;
    const char *date_end = *cursor;
    scan_blanks(cursor);
    if (**cursor == '\0')
        return true;
    return (*cursor > date_end || scan_prefix(cursor, "T")) && read_clock(cursor, time) &&
           read_offset(cursor, time);
}

static bool starts_with_day_or_month(const char *text)
{
    int number;
    return scan_digits(&text, 1, 2, &number) && (*text == '/' || *text == '.' || *text == '-');
}

static bool read_whole(const char *text, struct written_time *time, char **error)
{
    scan_blanks(&text);
    if (starts_with_day_or_month(text))
        return scan_fail(error, "a date that does not start with its four-digit year is "
                                "ambiguous; " FORM_HINT);
    if (!read_time(&text, time))
        return scan_fail(error, "not a date and time; " FORM_HINT);
    scan_blanks(&text);
    if (*text == '\0')
        return true;

    g_autofree char *quoted = scan_quote(text, strlen(text));
    return scan_fail(error,
                     "unexpected %s after the time; end it with \"Z\" or an offset such as "
                     "\"+01:00\", or name the time zone apart from it",
                     quoted);
}

static bool check_ranges(const struct written_time *time, char **error)
{
    const struct date *date = &time->date;
    if (date->year < 1900)
        return scan_fail(error, "the year %d is too early; " FORM_HINT, date->year);
    if (date->month < 1 || date->month > 12)
        return scan_fail(error, "there is no month %d; the order is year, month, day", date->month);
    if (date->day < 1 || date->day > calendar_month_length(date->year, date->month))
        return scan_fail(error, "%04d-%02d has no day %d", date->year, date->month, date->day);
    if (time->hour > 23 || time->minute > 59 || time->second > 59)
        return scan_fail(error, "a time of day runs from 00:00:00 to 23:59:59");
    return true;
}

static char *format_offset(int offset)
{
    int size = abs(offset);
    GString *text = g_string_new(offset < 0 ? "-" : "+");
    g_string_append_printf(text, "%02d:%02d", size / SECONDS_PER_HOUR, size / 60 % 60);
    if (size % 60)
        g_string_append_printf(text, ":%02d", size % 60);
    return g_string_free(text, FALSE);
}

/* A date alone means its first instant, even where midnight is skipped or repeated. */
static bool resolve_offset(const struct zone *zone, int64_t local, struct written_time *time,
                           char **error)
{
    struct zone_span span = zone_span_at(zone, local - 2 * SECONDS_PER_DAY);
    while (local - span.offset >= span.end)
        span = zone_span_at(zone, span.end);
    time->offset = span.offset;

    bool skipped = local - span.offset < span.start;
    struct zone_span next = span.end < INT64_MAX ? zone_span_at(zone, span.end) : span;
    bool repeated = span.end < INT64_MAX && local - next.offset >= next.start;
    if (!time->has_clock && skipped)
        time->offset = (int)(local - span.start);
    if (!time->has_clock || (!skipped && !repeated))
        return true;

    if (skipped)
        return scan_fail(error,
                         "%s skips %02d:%02d on that day, when clocks go forward; choose another "
                         "time, or add an offset",
                         zone_name(zone), time->hour, time->minute);
    g_autofree char *first = format_offset(span.offset);
    g_autofree char *second = format_offset(next.offset);
    return scan_fail(error,
                     "%02d:%02d comes twice in %s on that day, when clocks go back; add \"%s\" "
                     "for the first or \"%s\" for the second",
                     time->hour, time->minute, zone_name(zone), first, second);
}

static bool parse_time(const struct zone *zone, const char *text, bool is_end, usec_t *time,
                       char **error)
{
    struct written_time written = { 0 };
    if (!read_whole(text, &written, error) || !check_ranges(&written, error))
        return false;

    bool ends_day = is_end && !written.has_clock;
    int64_t day = calendar_day(written.date.year, written.date.month, written.date.day) + ends_day;
    int64_t local = day * SECONDS_PER_DAY + written.hour * SECONDS_PER_HOUR + written.minute * 60 +
                    written.second;
    if (!written.has_offset && !resolve_offset(zone, local, &written, error))
        return false;
    *time = (local - written.offset) * USEC_SEC + written.fraction - ends_day;
    return true;
}

bool zone_parse_time(const struct zone *zone, const char *text, usec_t *time, char **error)
{
    return parse_time(zone, text, false, time, error);
}

bool zone_parse_end_time(const struct zone *zone, const char *text, usec_t *time, char **error)
{
    return parse_time(zone, text, true, time, error);
}

char *zone_format_time(const struct zone *zone, usec_t time)
{
    int64_t second = floor_div(time, USEC_SEC);
    int offset = zone_span_at(zone, second).offset;
    struct date date = calendar_date(floor_div(second + offset, SECONDS_PER_DAY));
    int clock = floor_mod(second + offset, SECONDS_PER_DAY);
    g_autofree char *suffix = format_offset(offset);
    return g_strdup_printf("%04d-%02d-%02dT%02d:%02d:%02d%s", date.year, date.month, date.day,
                           clock / SECONDS_PER_HOUR, clock / 60 % 60, clock % 60, suffix);
}
