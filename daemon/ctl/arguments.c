#include "ctl/arguments.h"

#include "ctl/command.h"
#include "schedule/duration.h"
#include "schedule/zone.h"

#include <inttypes.h>
#include <string.h>

bool set_number(json_t *request, const char *key, const char *what, const char *text, int64_t min,
                int64_t max)
{
    gint64 number;
    if (!text)
        return true;
    if (!g_ascii_string_to_signed(text, 10, min, max, &number, NULL)) {
        command_usage("%s takes a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"", what,
                      min, max, text);
        return false;
    }
    wire_set_number(request, key, number);
    return true;
}

/* Consumes error, which is NULL if value is good. */
static bool set_or_complain(json_t *request, const char *key, const char *what, usec_t value,
                            char *error)
{
    if (error)
        command_usage("%s: %s", what, error);
    else
        wire_set_number(request, key, MAX(value, 0));
    bool ok = !error;
    g_free(error);
    return ok;
}

bool set_duration(json_t *request, const char *key, const char *what, const char *text)
{
    usec_t duration = 0;
    char *error = NULL;
    if (!text)
        return true;
    duration_parse(text, &duration, &error);
    return set_or_complain(request, key, what, duration, error);
}

bool parse_time_near(const char *text, usec_t near, int direction, usec_t *time, char **error)
{
    g_autoptr(Zone) zone = zone_open(NULL, error);
    if (!zone || !g_regex_match_simple("^\\d\\d?:\\d\\d(:\\d\\d)?$", text, G_REGEX_RAW, 0))
        return zone && zone_parse_time(zone, text, time, error);
    for (usec_t day = near;; day += direction * USEC_DAY / 2) {
        g_autofree char *date = zone_format_time(zone, day);
        g_autofree char *whole = g_strdup_printf("%.10s %s", date, text);
        if (!zone_parse_time(zone, whole, time, error) || (*time - near) * direction > -USEC_MIN)
            return !*error;
    }
}

static bool set_nearest_time(json_t *request, const char *key, const char *what, const char *text,
                             int direction)
{
    usec_t time = 0;
    char *error = NULL;
    parse_time_near(text, g_get_real_time(), direction, &time, &error);
    return set_or_complain(request, key, what, time, error);
}

bool set_time(json_t *request, const char *key, const char *what, const char *text)
{
    return !text || set_nearest_time(request, key, what, text, 1);
}

bool set_future_time(json_t *request, const char *key, const char *what, const char *text)
{
    if (!text)
        return true;
    bool is_span = !strpbrk(text, "-:/");
    if (!(is_span ? set_duration : set_time)(request, key, what, text))
        return false;
    usec_t now = g_get_real_time(), time = wire_number(request, key) + (is_span ? now : 0);
    return set_or_complain(request, key, what, time,
                           time > now ? NULL : g_strdup("that time has passed"));
}

static usec_t midnight(int days_ago)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autoptr(GDateTime) day = g_date_time_add_days(now, -days_ago);
    int year, month, date;
    g_date_time_get_ymd(day, &year, &month, &date);
    g_autoptr(GDateTime) start = g_date_time_new_local(year, month, date, 0, 0, 0);
    return g_date_time_to_unix(start) * USEC_SEC;
}

bool set_past_time(json_t *request, const char *key, const char *what, const char *text)
{
    if (!text)
        return true;
    if (g_str_equal(text, "today") || g_str_equal(text, "yesterday"))
        return set_or_complain(request, key, what, midnight(*text == 'y'), NULL);
    if (strpbrk(text + (*text == '-'), "-:/"))
        return set_nearest_time(request, key, what, text, -1);

    text += *text == '-';
    g_autofree char *span =
        g_strndup(text, strlen(text) - (g_str_has_suffix(text, " ago") ? 4 : 0));
    usec_t age = 0;
    char *error = NULL;
    duration_parse(span, &age, &error);
    return set_or_complain(request, key, what, g_get_real_time() - age, error);
}

bool set_run(json_t *request, const char *key, const char *text)
{
    gint64 id;
    if (!text)
        return true;
    if (!g_ascii_string_to_signed(text, 10, 1, INT64_MAX, &id, NULL)) {
        command_usage("\"%s\" is not a run or batch id; 'tpoolctl runs' lists them", text);
        return false;
    }
    wire_set_number(request, key, id);
    return true;
}

bool set_limit(json_t *request, const char *text, int64_t fallback)
{
    if (!set_number(request, "limit", "-n", text, 0, LIST_MAX_ROWS))
        return false;
    if (!wire_number(request, "limit"))
        wire_set_number(request, "limit", text ? LIST_MAX_ROWS : fallback);
    return true;
}

bool is_run_id(const char *text)
{
    return text && *text && !text[strspn(text, "0123456789")];
}

bool set_run_or_task(json_t *request, const char *text)
{
    if (is_run_id(text))
        return set_run(request, "run", text);
    wire_set_text(request, "task", text);
    return true;
}

bool check_runs(char **words)
{
    g_autoptr(json_t) scratch = json_object();
    for (; *words; words++)
        if (!set_run(scratch, "run", *words))
            return false;
    return true;
}
