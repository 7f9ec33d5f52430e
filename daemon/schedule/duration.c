#include "schedule/duration.h"

#include "schedule/scan.h"

#include <inttypes.h>
#include <string.h>

#define USEC_YEAR (365 * USEC_DAY)
#define DURATION_LIMIT (36525 * USEC_DAY)
#define DIGITS "0123456789"
#define UNITS_HINT "the units are us, ms, s, min, h, d, w and y, as in \"90s\" or \"1h 30min\""

/* Largest first. The first name is the one that is printed. */
static const struct unit {
    usec_t size;
    bool printed;
    const char *names[8];
} units[] = {
    { USEC_YEAR, false, { "y", "yr", "year", "years" } },
    { 7 * USEC_DAY, false, { "w", "wk", "week", "weeks" } },
    { USEC_DAY, true, { "d", "day", "days" } },
    { USEC_HOUR, true, { "h", "hr", "hrs", "hour", "hours" } },
    { USEC_MIN, true, { "min", "m", "mins", "minute", "minutes" } },
    { USEC_SEC, true, { "s", "sec", "secs", "second", "seconds" } },
    { USEC_MS, true, { "ms", "msec", "millisecond", "milliseconds" } },
    { 1, true, { "us", "usec", "\u00b5s", "\u03bcs", "microsecond", "microseconds" } },
};

static bool word_is(const char *word, size_t length, const char *name)
{
    return strlen(name) == length && g_ascii_strncasecmp(word, name, length) == 0;
}

static const struct unit *find_unit(const char *word, size_t length)
{
    for (const struct unit *unit = units; unit < units + G_N_ELEMENTS(units); unit++)
        for (const char *const *name = unit->names; *name; name++)
            if (word_is(word, length, *name))
                return unit;
    return NULL;
}

static const struct unit *read_unit(const char **cursor, char **error)
{
    const char *word = *cursor;
    size_t length = strcspn(word, DIGITS ".,- \t\r\n");
    *cursor += length;

    if (length == 1 && *word == 'M') {
        scan_fail(error, "\"M\" could be minutes or months; write \"min\", or a number of days");
        return NULL;
    }
    const struct unit *unit = find_unit(word, length);
    if (unit)
        return unit;

    if (word_is(word, length, "month") || word_is(word, length, "months")) {
        scan_fail(error, "months differ in length; give a number of days, or use a cron schedule");
    } else {
        g_autofree char *quoted = scan_quote(word, length ? length : strlen(word));
        scan_fail(error, "%s is not a unit of time; " UNITS_HINT, quoted);
    }
    return NULL;
}

static bool refuse_bare_number(const char *number, size_t length, char **error)
{
    int shown = (int)MIN(length, 20);
    return scan_fail(error, "%.*s has no unit; write \"%.*ss\", \"%.*sms\" or \"%.*smin\"", shown,
                     number, shown, number, shown, number, shown, number);
}

/* Adds one number with its unit to *total. */
static bool read_term(const char **cursor, usec_t *total, char **error)
{
    const char *number = *cursor;
    size_t length = strspn(number, DIGITS);
    const char *fraction = number + length + (number[length] == '.');
    if (number[length] == '.' && g_ascii_isdigit(*fraction))
        length += 1 + strspn(fraction, DIGITS);
    if (*number == '-')
        return scan_fail(error, "a duration cannot be negative");
    if (length == 0)
        return scan_fail(error, "expected a number and a unit; " UNITS_HINT);

    *cursor += length;
    scan_blanks(cursor);
    if (**cursor == '\0' || g_ascii_isdigit(**cursor))
        return refuse_bare_number(number, length, error);
    if (**cursor == ',')
        return scan_fail(error, "a number takes no comma; write \"1.5h\" or \"1500ms\"");
    const struct unit *unit = read_unit(cursor, error);
    if (!unit)
        return false;

    uint64_t whole = g_ascii_strtoull(number, NULL, 10);
    usec_t value = 0;
    if (fraction < number + length)
        scan_fraction(&fraction, unit->size, &value);
    value += whole > (uint64_t)(DURATION_LIMIT / unit->size) ? DURATION_LIMIT + 1
                                                             : (usec_t)whole * unit->size;
    if (value == 0 && strspn(number, "0.") < length)
        return scan_fail(error, "a duration cannot be shorter than 1us");
    *total += value;
    return *total <= DURATION_LIMIT || scan_fail(error, "a duration can be at most 100 years");
}

static bool is_bare_zero(const char *text)
{
    if (*text != '0')
        return false;
    text += strspn(text, "0");
    scan_blanks(&text);
    return *text == '\0';
}

bool duration_parse(const char *text, usec_t *duration, char **error)
{
    usec_t total = 0;
    scan_blanks(&text);
    if (!is_bare_zero(text)) {
        do {
            if (!read_term(&text, &total, error))
                return false;
            scan_char(&text, ',');
            scan_blanks(&text);
        } while (*text);
    }
    *duration = total;
    return true;
}

static uint64_t magnitude(usec_t duration)
{
    return duration < 0 ? -(uint64_t)duration : (uint64_t)duration;
}

static char *format_units(bool negative, uint64_t rest)
{
    if (rest == 0)
        return g_strdup("0s");

    GString *text = g_string_new(negative ? "-" : "");
    for (const struct unit *unit = units; rest > 0; unit++) {
        if (!unit->printed || rest < (uint64_t)unit->size)
            continue;
        g_string_append_printf(text, "%" PRIu64 "%s", rest / unit->size, unit->names[0]);
        rest %= unit->size;
        if (rest > 0)
            g_string_append_c(text, ' ');
    }
    return g_string_free(text, FALSE);
}

char *duration_format(usec_t duration)
{
    return format_units(duration < 0, magnitude(duration));
}

/* Enough for two or three figures, or for two units. */
static uint64_t rough_precision(uint64_t size)
{
    static const struct {
        uint64_t below, precision;
    } steps[] = {
        { USEC_MS, 1 },
        { 10 * USEC_MS, 100 },
        { USEC_SEC, USEC_MS },
        { 10 * USEC_SEC, 100 * USEC_MS },
        { 10 * USEC_MIN, USEC_SEC },
        { 10 * USEC_HOUR, USEC_MIN },
        { 10 * USEC_DAY, USEC_HOUR },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++)
        if (size < steps[i].below)
            return steps[i].precision;
    return USEC_DAY;
}

char *duration_format_rough(usec_t duration)
{
    uint64_t size = magnitude(duration);
    uint64_t precision = rough_precision(size);
    size = (size + precision / 2) / precision * precision;

    uint64_t unit = precision * 10;
    if ((unit != USEC_MS && unit != USEC_SEC) || size % unit == 0)
        return format_units(duration < 0, size);
    return g_strdup_printf("%s%d.%d%s", duration < 0 ? "-" : "", (int)(size / unit),
                           (int)(size % unit / precision), unit == USEC_MS ? "ms" : "s");
}
