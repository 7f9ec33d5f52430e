#include "schedule/cron.h"

#include "schedule/cron_field.h"
#include "schedule/cron_match.h"
#include "schedule/scan.h"
#include "schedule/shared.h"

#include <string.h>

#define BLANKS " \t\r\n\f"

static const struct {
    const char *name, *expression;
} shorthands[] = {
    { "@yearly", "0 0 1 1 *" }, { "@annually", "0 0 1 1 *" }, { "@monthly", "0 0 1 * *" },
    { "@weekly", "0 0 * * 0" }, { "@daily", "0 0 * * *" },    { "@midnight", "0 0 * * *" },
    { "@hourly", "0 * * * *" },
};

struct month_shape {
    int length, first_weekday;
};

static const char *expand_shorthand(const char *text, char **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(shorthands); i++) {
        const char *rest = text;
        if (scan_prefix(&rest, shorthands[i].name) && rest[strspn(rest, BLANKS)] == '\0')
            return shorthands[i].expression;
    }
    g_autofree char *quoted = scan_quote(text, strlen(text));
    if (scan_prefix(&text, "@reboot"))
        scan_fail(error, "@reboot has no times: it stands alone, and runs once per boot");
    else if (scan_prefix(&text, "@every"))
        scan_fail(error, "%s is not cron; for an interval use fixed_rate", quoted);
    else
        scan_fail(error,
                  "unknown schedule %s; there are @hourly, @daily, @weekly, @monthly, @yearly "
                  "and @reboot",
                  quoted);
    return NULL;
}

static char **words_of(const char *text)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_autofree char *copy = g_strdup(text);
    char *rest;
    for (char *word = strtok_r(copy, BLANKS, &rest); word; word = strtok_r(NULL, BLANKS, &rest))
        g_strv_builder_add(words, word);
    return g_strv_builder_end(words);
}

static bool read_year_item(const char **cursor, struct cron *cron)
{
    int first = FIRST_YEAR, last = LAST_YEAR, step = 1;
    if (!scan_char(cursor, '*')) {
        if (!scan_number(cursor, &first))
            return false;
        last = **cursor == '/' ? last : first;
        if (scan_char(cursor, '-') && !scan_number(cursor, &last))
            return false;
    }
    if (scan_char(cursor, '/') && !scan_number(cursor, &step))
        return false;
    if (first < FIRST_YEAR || first > last || last > LAST_YEAR || step < 1)
        return false;
    for (int64_t year = first; year <= last; year += step)
        cron->years[year - FIRST_YEAR] = true;
    return true;
}

static bool read_years(const char *field, struct cron *cron, char **error)
{
    cron->has_years = !g_str_equal(field, "*");
    bool is_sound;
    do
        is_sound = read_year_item(&field, cron);
    while (is_sound && scan_char(&field, ','));
    return (is_sound && !*field) ||
           scan_fail(error,
                     "a seventh field is the year, from %d to %d; write it like 2030, "
                     "2030-2035 or */2",
                     FIRST_YEAR, LAST_YEAR);
}

static uint32_t all_days(struct month_shape month)
{
    return (uint32_t)((UINT64_C(2) << month.length) - 2);
}

/* Never leaves the month. */
static int nearest_workday(struct month_shape month, int day)
{
    int weekday = (month.first_weekday + day - 1) % 7;
    if (weekday == SATURDAY)
        return day == 1 ? day + 2 : day - 1;
    if (weekday == SUNDAY)
        return day == month.length ? day - 2 : day + 1;
    return day;
}

static uint32_t days_by_date(const struct cron_field *field, struct month_shape month)
{
    uint32_t days = field->values & all_days(month);
    if (field->last_day)
        days |= UINT32_C(1) << month.length;
    if (field->last_workday)
        days |= UINT32_C(1) << nearest_workday(month, month.length);
    for (uint32_t rest = field->nearest_workdays & all_days(month); rest; rest &= rest - 1)
        days |= UINT32_C(1) << nearest_workday(month, __builtin_ctz(rest));
    return days;
}

static uint32_t days_by_weekday(const struct cron_field *field, struct month_shape month)
{
    const uint64_t every_week = 1 | 1 << 7 | 1 << 14 | 1 << 21 | 1 << 28;
    uint64_t days = 0;
    for (int first = 1; first <= 7; first++) {
        int weekday = (month.first_weekday + first - 1) % 7;
        if (field->values >> weekday & 1)
            days |= every_week << first;
        for (unsigned rest = field->weeks[weekday]; rest; rest &= rest - 1) {
            int week = __builtin_ctz(rest);
            int earlier_weeks = week == LAST_WEEK ? (month.length - first) / 7 : week - 1;
            days |= UINT64_C(1) << (first + earlier_weeks * 7);
        }
    }
    return days & all_days(month);
}

static bool either_day_field_will_do(const struct cron_field *fields)
{
    return !fields[CRON_DAY].starred && !fields[CRON_WEEKDAY].starred;
}

static bool has_month_of_length(uint32_t months, int length)
{
    const int common_year = 2001, leap_year = 2004;
    for (int month = 1; month <= 12; month++)
        if (months >> month & 1 && (calendar_month_length(common_year, month) == length ||
                                    calendar_month_length(leap_year, month) == length))
            return true;
    return false;
}

/* Returns whether any day matches. */
static bool resolve_days(const struct cron_field *fields, struct cron *cron)
{
    uint32_t any = 0;
    for (int length = SHORTEST_MONTH; length <= LONGEST_MONTH; length++) {
        if (!has_month_of_length(cron->months, length))
            continue;
        for (int weekday = SUNDAY; weekday <= SATURDAY; weekday++) {
            struct month_shape month = { length, weekday };
            uint32_t by_date = days_by_date(&fields[CRON_DAY], month);
            uint32_t by_weekday = days_by_weekday(&fields[CRON_WEEKDAY], month);
            any |= cron->days[length - SHORTEST_MONTH][weekday] =
                either_day_field_will_do(fields) ? by_date | by_weekday : by_date & by_weekday;
        }
    }
    return any != 0;
}

/* Single values or steps, as in 2 or 0,12: no two in a row. */
static bool is_sparse(const struct cron_field *field)
{
    return !(field->values & field->values >> 1);
}

static bool has_weekday_number(const char *field)
{
    for (const char *next = field; *next; next++)
        if (g_ascii_isdigit(*next) && (next == field || !strchr("#/", next[-1])))
            return true;
    return false;
}

/* What is valid, but was most likely meant otherwise. Only Quartz and AWS need a "?". */
static const char *find_trap(const char **words, bool has_seconds, const struct cron_field *fields)
{
    if (has_seconds && (*words[CRON_HOUR] == '?' || *words[CRON_MONTH] == '?'))
        return "this looks like AWS's form, which ends with a year, but here six fields start with "
               "seconds; drop the last field, and write days of the week by name";
    if (*words[CRON_DAY] == '?' && has_weekday_number(words[CRON_WEEKDAY]))
        return "this looks like Quartz's form, in which Sunday is 1, but here Sunday is 0 and "
               "Monday 1; write the day by name, as in mon, friL or tue#2";
    if (g_str_equal(words[CRON_MINUTE], "*") && is_sparse(&fields[CRON_HOUR]))
        return "it runs every minute of that hour; for once, write 0 as the minute, or 0-59 if "
               "every minute is meant";
    return NULL;
}

static struct cron *parse_one(const char *text, GPtrArray *warnings, char **error)
{
    text += strspn(text, BLANKS);
    if (*text == '@' && !(text = expand_shorthand(text, error)))
        return NULL;
    g_auto(GStrv) written = words_of(text);
    unsigned count = g_strv_length(written);
    if (count < CRON_FIELD_COUNT - 1 || count > CRON_FIELD_COUNT + 1) {
        scan_fail(error,
                  "expected five fields (minute, hour, day of month, month, day of week), "
                  "six with seconds first, or seven with the year last too, but found %u",
                  count);
        return NULL;
    }

    struct cron cron = { 0 };
    if (count > CRON_FIELD_COUNT && !read_years(written[CRON_FIELD_COUNT], &cron, error))
        return NULL;
    bool has_seconds = count >= CRON_FIELD_COUNT;
    const char *words[CRON_FIELD_COUNT];
    struct cron_field fields[CRON_FIELD_COUNT];
    for (int i = 0; i < CRON_FIELD_COUNT; i++) {
        words[i] = has_seconds ? written[i] : i ? written[i - 1] : "0";
        if (!cron_field_parse(i, words[i], &fields[i], warnings, error))
            return NULL;
    }

    cron.seconds = fields[CRON_SECOND].values;
    cron.minutes = fields[CRON_MINUTE].values;
    cron.hours = fields[CRON_HOUR].values;
    cron.months = fields[CRON_MONTH].values;
    cron.fixed_time = !fields[CRON_MINUTE].starred && !fields[CRON_HOUR].starred;
    if (!resolve_days(fields, &cron)) {
        scan_fail(error, "it never matches: none of its months has such a day; \"L\" is the last "
                         "day of any month");
        return NULL;
    }
    const char *trap = warnings ? find_trap(words, has_seconds, fields) : NULL;
    if (trap)
        g_ptr_array_add(warnings, g_strdup(trap));
    if (warnings && either_day_field_will_do(fields))
        g_ptr_array_add(warnings,
                        g_strdup("with both day fields set, it runs when the day of month OR the "
                                 "day of week matches, not only when both do; for the first "
                                 "Monday of a month write \"*\" and \"mon#1\""));
    return memcpy(shared_new(sizeof cron), &cron, sizeof cron);
}

struct cron *cron_parse(const char *text, GPtrArray *warnings, char **error)
{
    if (!strstr(text, CRON_SEPARATOR))
        return parse_one(text, warnings, error);
    g_auto(GStrv) items = g_strsplit(text, CRON_SEPARATOR, -1);
    if (g_strv_length(items) > CRON_LIST_MAX) {
        scan_fail(error, "has more than the limit of %d expressions", CRON_LIST_MAX);
        return NULL;
    }
    struct cron *first = NULL, **last = &first;
    for (int i = 0; items[i]; i++, last = &(*last)->also) {
        g_autofree char *fault = NULL;
        if (!(*last = parse_one(items[i], warnings, &fault))) {
            scan_fail(error, "item %d: %s", i + 1, fault);
            cron_unref(first);
            return NULL;
        }
    }
    return first;
}

static void cron_clear(void *cron)
{
    cron_unref(((struct cron *)cron)->also);
}

struct cron *cron_ref(struct cron *cron)
{
    return shared_ref(cron);
}

void cron_unref(struct cron *cron)
{
    shared_unref(cron, cron_clear);
}
