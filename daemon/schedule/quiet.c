#include "schedule/quiet.h"

#include "schedule/calendar.h"
#include "schedule/scan.h"
#include "schedule/shared.h"

#include <string.h>

#define LONGEST_QUIET (3660 * USEC_DAY)
#define EVERY_WEEKDAY 0x7f
#define LEAP_YEAR 2000
#define FORM_HINT                                                          \
    "write it like \"sat,sun\", \"mon..fri 09:00..17:00\", \"12-25\", or " \
    "\"2027-12-24..2027-12-26\""

/* Hours on certain days. Those past midnight belong to the day on which they began. */
struct item {
    unsigned weekdays;
    bool is_yearly; /* then the days are as if in LEAP_YEAR */
    int64_t first_day, last_day;
    int64_t start, length; /* in seconds */
    bool is_one_span;      /* it begins on first_day only, and may last for days */
};

struct quiet {
    GArray *items;
};

struct quiet *quiet_new(void)
{
    struct quiet *quiet = shared_new(sizeof *quiet);
    quiet->items = g_array_new(FALSE, FALSE, sizeof(struct item));
    return quiet;
}

struct quiet *quiet_ref(struct quiet *quiet)
{
    return quiet ? shared_ref(quiet) : NULL;
}

static void quiet_clear(void *quiet)
{
    g_array_unref(((struct quiet *)quiet)->items);
}

void quiet_unref(struct quiet *quiet)
{
    shared_unref(quiet, quiet_clear);
}

/* Reading. As in scan.h, each step moves the cursor only if it succeeds. */

static bool scan_range_mark(const char **cursor)
{
    const char *next = *cursor;
    scan_blanks(&next);
    if (!scan_prefix(&next, "..") && !scan_char(&next, '-') && !scan_prefix(&next, "\u2013"))
        return false;
    scan_blanks(&next);
    *cursor = next;
    return true;
}

static bool scan_weekday(const char **cursor, int *weekday)
{
    static const char *const names[] = { "sunday",   "monday", "tuesday", "wednesday",
                                         "thursday", "friday", "saturday" };
    size_t length = strspn(*cursor, G_CSET_a_2_z G_CSET_A_2_Z);
    for (*weekday = SUNDAY; length >= 3 && *weekday <= SATURDAY; ++*weekday) {
        if (g_ascii_strncasecmp(*cursor, names[*weekday], length) == 0) {
            *cursor += length;
            return true;
        }
    }
    return false;
}

static bool scan_weekdays(const char **cursor, unsigned *weekdays)
{
    const char *next = *cursor;
    unsigned found = 0;
    do {
        int first, last;
        scan_blanks(&next);
        if (!scan_weekday(&next, &first))
            return false;
        last = first;
        if (scan_range_mark(&next) && !scan_weekday(&next, &last))
            return false;
        for (found |= 1U << last; first != last; first = (first + 1) % WEEKDAY_COUNT)
            found |= 1U << first;
    } while (scan_char(&next, ','));
    *cursor = next;
    *weekdays = found;
    return true;
}

static bool scan_date(const char **cursor, int64_t *day, bool *is_yearly)
{
    const char *next = *cursor;
    int year = LEAP_YEAR, month, date;
    bool has_year = scan_digits(&next, 4, 4, &year);
    if ((has_year && !scan_char(&next, '-')) || !scan_digits(&next, has_year ? 1 : 2, 2, &month) ||
        !scan_char(&next, '-') || !scan_digits(&next, has_year ? 1 : 2, 2, &date) || *next == ':' ||
        month < 1 || month > 12 || date < 1 || date > calendar_month_length(year, month))
        return false;
    *cursor = next;
    *day = calendar_day(year, month, date);
    *is_yearly = !has_year;
    return true;
}

static bool scan_time(const char **cursor, int64_t *second)
{
    const char *next = *cursor;
    int hours, minutes;
    scan_blanks(&next);
    if (!scan_digits(&next, 1, 2, &hours) || !scan_char(&next, ':') ||
        !scan_digits(&next, 2, 2, &minutes) || minutes > 59 || hours * 60 + minutes > 24 * 60)
        return false;
    *cursor = next;
    *second = (int64_t)hours * SECONDS_PER_HOUR + (int64_t)minutes * 60;
    return true;
}

/* These two return NULL, or what is wrong. */

static const char *read_dates(const char **cursor, struct item *item)
{
    if (!scan_date(cursor, &item->first_day, &item->is_yearly))
        return NULL;
    item->last_day = item->first_day;
    bool is_yearly = item->is_yearly;
    if (scan_range_mark(cursor) &&
        (!scan_date(cursor, &item->last_day, &is_yearly) || is_yearly != item->is_yearly))
        return "a range of dates needs a valid one at each end, both with a year or both without";
    return is_yearly || item->first_day <= item->last_day ? NULL : "it ends before it begins";
}

static const char *read_hours(const char **cursor, struct item *item)
{
    int64_t end, end_day;
    bool is_yearly;
    if (!scan_time(cursor, &item->start))
        return NULL;
    if (!scan_range_mark(cursor))
        return "a time needs an end, as in 09:00..17:00";
    item->is_one_span = !item->is_yearly && item->first_day == item->last_day &&
                        scan_date(cursor, &end_day, &is_yearly);
    if (!scan_time(cursor, &end) || (item->is_one_span && is_yearly))
        return FORM_HINT;

    item->length = end - item->start;
    if (item->is_one_span)
        item->length += (end_day - item->first_day) * SECONDS_PER_DAY;
    else if (item->length < 0)
        item->length += SECONDS_PER_DAY;
    return item->length > 0 ? NULL : "it must end after it begins";
}

bool quiet_add(struct quiet *quiet, const char *text, char **error)
{
    struct item item = { EVERY_WEEKDAY, .first_day = INT64_MIN, .last_day = INT64_MAX,
                         .length = SECONDS_PER_DAY };
    const char *cursor = text;
    scan_blanks(&cursor);
    const char *start = cursor;
    const char *fault = scan_weekdays(&cursor, &item.weekdays) ? NULL : read_dates(&cursor, &item);
    if (!fault)
        fault = read_hours(&cursor, &item);
    scan_blanks(&cursor);
    if (!fault && (*cursor || cursor == start))
        fault = "it is no day, date or range of hours; " FORM_HINT;

    g_autofree char *quoted = fault ? scan_quote(text, strlen(text)) : NULL;
    if (fault)
        return scan_fail(error, "%s: %s", quoted, fault);
    g_array_append_val(quiet->items, item);
    return true;
}

/* Asking */

static bool begins_on(const struct item *item, int64_t day)
{
    if (!(item->weekdays >> calendar_weekday(day) & 1))
        return false;
    if (item->is_yearly) {
        struct date date = calendar_date(day);
        day = calendar_day(LEAP_YEAR, date.month, date.day);
    }
    return item->first_day <= item->last_day ? day >= item->first_day && day <= item->last_day
                                             : day >= item->first_day || day <= item->last_day;
}

/* Lowers *change to the item's next edge after the reading, if it has one before. */
static bool item_covers(const struct item *item, int64_t reading, int64_t *change)
{
    int64_t today = floor_div(reading, SECONDS_PER_DAY);
    int64_t last = item->is_one_span ? item->first_day : today;
    bool covers = false;
    for (int64_t day = last - 1; day <= last; day++) {
        int64_t start = day * SECONDS_PER_DAY + item->start, end = start + item->length;
        if (reading >= end || !begins_on(item, day))
            continue;
        covers |= reading >= start;
        *change = MIN(*change, reading >= start ? end : start);
    }
    return covers;
}

bool quiet_covers(const struct quiet *quiet, const struct zone *zone, usec_t time, usec_t *until)
{
    int64_t second = floor_div(time, USEC_SEC);
    struct zone_span span = zone_span_at(zone, second);
    int64_t reading = second + span.offset;
    int64_t change = (floor_div(reading, SECONDS_PER_DAY) + 1) * SECONDS_PER_DAY;
    bool covers = false;
    for (unsigned i = 0; i < quiet->items->len; i++)
        covers |= item_covers(&g_array_index(quiet->items, struct item, i), reading, &change);
    *until = MIN(change - span.offset, span.end) * USEC_SEC;
    return covers;
}

usec_t quiet_end(const struct quiet *quiet, const struct zone *zone, usec_t time)
{
    usec_t start = time;
    for (usec_t until; quiet && quiet_covers(quiet, zone, time, &until); time = until)
        if (until - start > LONGEST_QUIET)
            return USEC_NEVER;
    return time;
}
