#include "schedule/cron_field.h"

#include "schedule/scan.h"

#include <string.h>

static const char *const month_names[] = {
    "january", "february",  "march",   "april",    "may",      "june", "july",
    "august",  "september", "october", "november", "december", NULL,
};
static const char *const weekday_names[] = {
    "sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", NULL,
};

static const struct field_kind {
    const char *name;
    int low, high;
    const char *const *names; /* from low up */
    const char *cycle, *unit; /* for the fields whose steps people take for intervals */
    const char *forms;
} kinds[CRON_FIELD_COUNT] = {
    { "second", 0, 59, NULL, "minute", "s", "5, 0,30, 10-20 or */15" },
    { "minute", 0, 59, NULL, "hour", "min", "5, 0,30, 10-20 or */15" },
    { "hour", 0, 23, NULL, "day", "h", "5, 6,18, 9-17 or */2" },
    { "day of month", 1, 31, NULL, "month", "d", "5, 1,15, 1-7, */2, L, LW or 15W" },
    { "month", 1, 12, month_names, NULL, NULL, "5, jan,jul, apr-oct or */3" },
    { "day of week", 0, 7, weekday_names, NULL, NULL, "5, sat,sun, mon-fri, 5L or mon#2" },
};

/* One item of a comma-separated list. */
struct item {
    enum cron_position position;
    const struct field_kind *kind;
    const char *start, *cursor, *end;
    GPtrArray *warnings;
    char **error;
};

static bool refuse_form(const struct item *item)
{
    g_autofree char *quoted = scan_quote(item->start, item->end - item->start);
    return scan_fail(item->error, "bad %s %s; write it like %s", item->kind->name, quoted,
                     item->kind->forms);
}

static bool read_name(struct item *item, int *value)
{
    for (const char *const *name = item->kind->names; name && *name; name++) {
        if (g_ascii_strncasecmp(item->cursor, *name, 3) != 0)
            continue;
        for (const char *letter = *name; *letter && g_ascii_tolower(*item->cursor) == *letter;
             letter++)
            item->cursor++;
        *value = item->kind->low + (int)(name - item->kind->names);
        return true;
    }
    return false;
}

static bool read_value(struct item *item, int *value)
{
    const struct field_kind *kind = item->kind;
    const char *digits = item->cursor;
    if (!scan_number(&item->cursor, value))
        return read_name(item, value) || refuse_form(item);
    return (*value >= kind->low && *value <= kind->high) ||
           scan_fail(item->error, "%s %.*s is out of range; it runs from %d to %d", kind->name,
                     (int)MIN(item->cursor - digits, 20), digits, kind->low, kind->high);
}

static void warn_of_step(const struct item *item, int first, int last, int step)
{
    const struct field_kind *kind = item->kind;
    int size = kind->high - kind->low + 1;
    bool spans_cycle = first - kind->low < step && last == kind->high;
    /* Months differ in length, so no step of days is even, and nobody expects it to be. */
    bool uneven = item->position == CRON_DAY ? step >= size : size % step != 0;
    if (!item->warnings || !kind->cycle || !spans_cycle || !uneven)
        return;

    int final = last - (last - first) % step;
    g_autofree char *quoted = scan_quote(item->start, item->end - item->start);
    g_autofree char *effect = final == first
                                  ? g_strdup_printf("only %d matches", first)
                                  : g_strdup_printf("%d is followed by %d", final, first);
    g_ptr_array_add(item->warnings,
                    g_strdup_printf("%s %s does not mean every %d%s: the count restarts each %s, "
                                    "so %s; for an even interval use fixed_rate = \"%d%s\"",
                                    kind->name, quoted, step, kind->unit, kind->cycle, effect, step,
                                    kind->unit));
}

static bool add_range(struct item *item, int first, int last, struct cron_field *field)
{
    int step = 1;
    if (scan_char(&item->cursor, '/') && !scan_number(&item->cursor, &step))
        return refuse_form(item);
    if (step == 0)
        return scan_fail(item->error, "the %s has a step of 0", item->kind->name);

    warn_of_step(item, first, last, step);
    for (int64_t value = first; value <= last; value += step)
        field->values |= UINT64_C(1) << (item->position == CRON_WEEKDAY ? value % 7 : value);
    return true;
}

static bool read_range_end(struct item *item, int first, struct cron_field *field)
{
    int last;
    if (!read_value(item, &last))
        return false;
    if (item->position == CRON_WEEKDAY && last == SUNDAY && first != SUNDAY)
        last = 7;
    if (first <= last)
        return add_range(item, first, last, field);

    g_autofree char *quoted = scan_quote(item->start, item->end - item->start);
    return scan_fail(item->error, "the %s range %s runs backwards; write two ranges: %d-%d,%d-%d",
                     item->kind->name, quoted, first, item->kind->high, item->kind->low, last);
}

static bool read_week(struct item *item, int weekday, struct cron_field *field)
{
    int week = LAST_WEEK;
    if (!scan_prefix(&item->cursor, "L") &&
        !(scan_char(&item->cursor, '#') && scan_number(&item->cursor, &week) && week >= 1 &&
          week <= 5))
        return scan_fail(item->error, "after \"#\" comes a number from 1 to 5, as in mon#2");
    field->weeks[weekday % 7] |= 1 << week;
    return true;
}

static bool read_item(struct item *item, struct cron_field *field)
{
    const char **cursor = &item->cursor;
    if (scan_char(cursor, '*') || scan_char(cursor, '?'))
        return add_range(item, item->kind->low, item->kind->high, field);
    if (item->position == CRON_DAY && scan_prefix(cursor, "L")) {
        *(scan_prefix(cursor, "W") ? &field->last_workday : &field->last_day) = true;
        return true;
    }

    int value;
    if (!read_value(item, &value))
        return false;
    if (item->position == CRON_DAY && scan_prefix(cursor, "W")) {
        field->nearest_workdays |= UINT32_C(1) << value;
        return true;
    }
    if (item->position == CRON_WEEKDAY && (**cursor == '#' || g_ascii_toupper(**cursor) == 'L'))
        return read_week(item, value, field);
    if (scan_char(cursor, '-'))
        return read_range_end(item, value, field);

    int last = item->position == CRON_WEEKDAY ? MAX(value, SATURDAY) : item->kind->high;
    return add_range(item, value, **cursor == '/' ? last : value, field);
}

bool cron_field_parse(enum cron_position position, const char *text, struct cron_field *field,
                      GPtrArray *warnings, char **error)
{
    *field = (struct cron_field){ .starred = *text == '*' || *text == '?' };
    struct item item = { position, &kinds[position], .warnings = warnings, .error = error };
    const char *end = text + strlen(text);
    for (item.start = text; item.start <= end; item.start = item.end + 1) {
        item.cursor = item.start;
        item.end = strchrnul(item.start, ',');
        if (item.start == item.end)
            return scan_fail(error, "the %s has a stray comma; a list takes no blanks: 1,15",
                             item.kind->name);
        if (!read_item(&item, field))
            return false;
        if (item.cursor != item.end)
            return refuse_form(&item);
    }
    return true;
}
