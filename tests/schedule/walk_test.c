/* Next, previous and count against a walk along the clock, as cron itself would make it, around
 * the transitions of every zone. The walk takes offsets and dates from the C library, and its
 * expressions are made from sets, so it shares no code with what it checks. */
#include "fixture.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define HOUR 3600
#define DAY (24 * HOUR)
#define YEAR(year) ((time_t)((year)-1970) * 31556952)

enum { SECOND, MINUTE, HOUR_OF_DAY, DAY_OF_MONTH, MONTH, WEEKDAY, FIELD_COUNT };

static const int lowest[FIELD_COUNT] = { 0, 0, 0, 1, 1, 0 };
static const int highest[FIELD_COUNT] = { 59, 59, 23, 31, 12, 6 };

struct reading {
    time_t local;
    int fields[FIELD_COUNT];
};

struct expression {
    char text[128];
    bool starred[FIELD_COUNT];
    bool allows[FIELD_COUNT][60];
};

/* Equal steps of real time, with what the zone's clock reads at each. */
struct walk {
    time_t start;
    int step, length;
    struct reading *readings;
};

static bool one_in(GRand *random, int chances)
{
    return g_rand_int_range(random, 0, chances) == 0;
}

static long offset_at(time_t time)
{
    struct tm tm;
    return localtime_r(&time, &tm)->tm_gmtoff;
}

static struct reading read_clock(time_t local)
{
    struct tm tm;
    gmtime_r(&local, &tm);
    return (struct reading){
        local, { tm.tm_sec, tm.tm_min, tm.tm_hour, tm.tm_mday, tm.tm_mon + 1, tm.tm_wday }
    };
}

static void add_field(struct expression *expression, int field, GRand *random, int near)
{
    int low = lowest[field], high = highest[field];
    int first = low, last = high, step = 1;
    char text[32] = "*";
    int form = g_rand_int_range(random, 0, field >= DAY_OF_MONTH ? 8 : 5);
    if (form == 0) {
        step = g_rand_int_range(random, 2, high / 2 + 1);
        g_snprintf(text, sizeof text, "*/%d", step);
    } else if (form <= 2) {
        first = last = near;
        g_snprintf(text, sizeof text, "%d", near);
    } else if (form == 3) {
        first = g_rand_int_range(random, low, near + 1);
        last = g_rand_int_range(random, near, high + 1);
        step = g_rand_int_range(random, 1, 3);
        g_snprintf(text, sizeof text, "%d-%d/%d", first, last, step);
    }
    expression->starred[field] = *text == '*';
    for (int value = first; value <= last; value += step)
        expression->allows[field][value] = true;
    g_strlcat(expression->text, " ", sizeof expression->text);
    g_strlcat(expression->text, text, sizeof expression->text);
}

/* One that is likely to match near the given reading. */
static struct expression make_expression(GRand *random, struct reading near, bool with_seconds)
{
    struct expression expression = { .allows[SECOND][0] = !with_seconds };
    for (int field = with_seconds ? SECOND : MINUTE; field < FIELD_COUNT; field++)
        add_field(&expression, field, random, near.fields[field]);
    return expression;
}

static bool matches(const struct expression *expression, const struct reading *reading)
{
    bool in[FIELD_COUNT];
    for (int field = 0; field < FIELD_COUNT; field++)
        in[field] = expression->allows[field][reading->fields[field]];
    bool both = expression->starred[DAY_OF_MONTH] || expression->starred[WEEKDAY];
    return in[SECOND] && in[MINUTE] && in[HOUR_OF_DAY] && in[MONTH] &&
           (both ? in[DAY_OF_MONTH] && in[WEEKDAY] : in[DAY_OF_MONTH] || in[WEEKDAY]);
}

/* high_mark is the latest reading so far. */
static bool is_due(const struct expression *expression, const struct reading *reading, int step,
                   time_t *high_mark)
{
    if (expression->starred[MINUTE] || expression->starred[HOUR_OF_DAY])
        return matches(expression, reading);
    bool due = false;
    while (*high_mark < reading->local) {
        *high_mark += step;
        struct reading passed = *high_mark == reading->local ? *reading : read_clock(*high_mark);
        due |= matches(expression, &passed);
    }
    return due;
}

/* Returns how many due times there were. */
static uint64_t compare(const struct walk *walk, const struct expression *expression,
                        const struct schedule *schedule, GRand *random)
{
    usec_t start = walk->start * USEC_SEC, last_due = start;
    usec_t next = schedule_next(schedule, start);
    time_t high_mark = walk->readings[0].local;
    uint64_t count = 0, mark_count = 0;
    usec_t mark = start;
    for (int i = 1; i < walk->length; i++) {
        usec_t now = start + (usec_t)i * walk->step * USEC_SEC;
        bool due = is_due(expression, &walk->readings[i], walk->step, &high_mark);
        bool right = due ? next == now : next > now;
        if (due) {
            count++;
            last_due = now;
            next = schedule_next(schedule, now);
        }
        if (abs(i - walk->length / 2) <= 1 || one_in(random, 50)) {
            usec_t soon = now + g_rand_int_range(random, 0, walk->step * USEC_SEC);
            right = right && schedule_next(schedule, soon) == next &&
                    MAX(schedule_previous(schedule, soon), start) == last_due &&
                    schedule_count(schedule, start, soon) == count &&
                    schedule_count(schedule, mark, soon) == count - mark_count;
            mark = soon;
            mark_count = count;
        }
        if (!right)
            ck_abort_msg("'%s' in %s at %s", expression->text, zone_name(schedule->zone),
                         zone_format_time(schedule->zone, now));
    }
    return count;
}

static struct walk make_walk(time_t middle, int reach, int step)
{
    struct walk walk = { middle - reach, step, 2 * reach / step, NULL };
    walk.readings = g_new0(struct reading, walk.length);
    for (int i = 0; i < walk.length; i++) {
        time_t time = walk.start + (time_t)i * step;
        walk.readings[i] = read_clock(time + offset_at(time));
    }
    return walk;
}

static uint64_t check_around(struct zone *zone, time_t middle, bool with_seconds, GRand *random)
{
    long before = offset_at(middle - 1), after = offset_at(middle);
    with_seconds |= before % 60 || after % 60 || middle % 60;
    int reach = (int)(labs(after - before) / HOUR + 2) * HOUR;
    struct walk walk = make_walk(middle, reach, with_seconds ? 1 : 60);

    uint64_t count = 0;
    for (int round = 0; round < 6; round++) {
        time_t near = middle + g_rand_int_range(random, MIN(before, after) - HOUR / 2,
                                                MAX(before, after) + HOUR / 2);
        if (round == 0)
            near = middle + before;
        struct expression expression = make_expression(random, read_clock(near), with_seconds);
        g_autofree char *error = NULL;
        struct schedule schedule = { .kind = SCHEDULE_CRON, .zone = zone };
        schedule.cron = cron_parse(expression.text, NULL, &error);
        if (schedule.cron)
            count += compare(&walk, &expression, &schedule, random);
        else
            assert_contains(error, "never matches");
        cron_unref(schedule.cron);
    }
    g_free(walk.readings);
    return count;
}

/* Checks the span against the C library, at both ends and in between. */
static struct zone_span checked_span(struct zone *zone, time_t time, GRand *random)
{
    struct zone_span span = zone_span_at(zone, time);
    time_t last = MIN(span.end - 1, YEAR(2500));
    time_t between = time + (time_t)(g_rand_double(random) * (last - time));
    if (offset_at(time) != span.offset || offset_at(between) != span.offset ||
        offset_at(last) != span.offset ||
        (span.start == time && offset_at(time - 1) != span.previous_offset))
        ck_abort_msg("%s at %s", zone_name(zone), zone_format_time(zone, time * USEC_SEC));
    return span;
}

/* Each zone's present shifts are walked, and so is every unusual one since 1970; of the many
 * one-hour shifts in other years, a sample. Past 2037 a file has a rule in place of a list. */
static uint64_t check_zone(const char *name, GRand *random)
{
    setenv("TZ", name, 1);
    tzset();
    g_autoptr(Zone) zone = open_zone(name);
    uint64_t count = check_around(zone, YEAR(2027) / DAY * DAY, false, random);
    for (time_t time = 0; time < YEAR(2105);) {
        struct zone_span span = checked_span(zone, time, random);
        bool is_present = time > YEAR(2026) && time < YEAR(2028);
        bool is_unusual = abs(span.offset - span.previous_offset) != HOUR && time < YEAR(2028);
        if (time == span.start && (is_present || is_unusual || one_in(random, 16)))
            count += check_around(zone, time, one_in(random, 100), random);
        time = span.end;
    }
    return count;
}

START_TEST(agrees_with_a_walk_in_every_zone)
{
    g_autofree char *source = NULL;
    ck_assert(g_file_get_contents("/usr/share/zoneinfo/tzdata.zi", &source, NULL, NULL));
    const char *seed = getenv("TEST_SEED");
    g_autoptr(GRand) random = g_rand_new_with_seed(seed ? strtoul(seed, NULL, 10) : 1);

    uint64_t zones = 0, due_times = 0;
    g_auto(GStrv) lines = g_strsplit(source, "\n", -1);
    for (char **line = lines; *line; line++) {
        if (!g_str_has_prefix(*line, "Z "))
            continue;
        g_autofree char *name = g_strndup(*line + 2, strcspn(*line + 2, " "));
        due_times += check_zone(name, random);
        zones++;
    }
    ck_assert_uint_gt(zones, 300);
    ck_assert_uint_gt(due_times, 100000);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("walk");
    TCase *tcase = tcase_create("walk");
    tcase_add_test(tcase, agrees_with_a_walk_in_every_zone);
    suite_add_tcase(suite, tcase);
    return suite;
}
