/* Quiet times, and lists of cron expressions. */
#include "schedule/schedule.h"
#include "support/suite.h"

static struct zone *berlin(void)
{
    char *error = NULL;
    return zone_open("Europe/Berlin", &error);
}

static usec_t time_in(const struct zone *zone, const char *text)
{
    usec_t time;
    char *error = NULL;
    ck_assert_msg(zone_parse_time(zone, text, &time, &error), "%s", error);
    return time;
}

/* 2027-03-01 is a Monday. The clocks go from 02:00 to 03:00 on the 28th. */
static const struct {
    const char *item, *time, *end;
} ends[] = {
    { "sat,sun", "2027-03-06 10:00", "2027-03-08 00:00" },
    { " Friday - Monday ", "2027-03-06 10:00", "2027-03-09 00:00" },
    { "sat, sun", "2027-03-05 23:59", "2027-03-05 23:59" },
    { "mon..fri 9:00..17:00", "2027-03-01 09:00", "2027-03-01 17:00" },
    { "mon-fri 09:00-17:00", "2027-03-01 17:00", "2027-03-01 17:00" },
    { "fri 22:00..06:00", "2027-03-06 05:00", "2027-03-06 06:00" },
    { "fri 22:00..06:00", "2027-03-05 05:00", "2027-03-05 05:00" },
    { "18:00..24:00", "2027-03-05 23:00", "2027-03-06 00:00" },
    { "01:00..02:30", "2027-03-28 01:30", "2027-03-28 03:00" },
    { "2027-12-24..2027-12-26", "2027-12-24 00:00", "2027-12-27 00:00" },
    { "2027-12-24 12:00..18:00", "2027-12-24 13:00", "2027-12-24 18:00" },
    { "12-24..01-02", "2030-12-31 12:00", "2031-01-03 00:00" },
    { "02-29", "2027-03-01 12:00", "2027-03-01 12:00" },
    { "2027-03-01 18:00..2027-03-04 06:00", "2027-03-03 12:00", "2027-03-04 06:00" },
    { "2027-03-01 18:00..2027-03-04 06:00", "2027-03-01 12:00", "2027-03-01 12:00" },
};

START_TEST(a_quiet_time_ends_when_it_says)
{
    struct zone *zone = berlin();
    struct quiet *quiet = quiet_new();
    char *error = NULL;
    ck_assert_msg(quiet_add(quiet, ends[_i].item, &error), "%s", error);
    ck_assert_int_eq(quiet_end(quiet, zone, time_in(zone, ends[_i].time)),
                     time_in(zone, ends[_i].end));
    quiet_unref(quiet);
    zone_unref(zone);
}

static const char *const refused[] = {
    "",        "weekend",    "9-17",  "09:00",        "09:00..09:00",           "24.12.2027",
    "mon..",   "2027-02-30", "25-12", "09:00..25:00", "2027-03-02..2027-03-01", "12-24..2027-12-26",
    "sat sun",
};

START_TEST(what_is_unclear_is_refused)
{
    struct quiet *quiet = quiet_new();
    g_autofree char *error = NULL;
    ck_assert(!quiet_add(quiet, refused[_i], &error) && error);
    quiet_unref(quiet);
}

START_TEST(a_list_counts_each_time_once)
{
    char *error = NULL;
    struct schedule schedule = { SCHEDULE_CRON, .zone = berlin(),
                                 .cron = cron_parse(
                                     "*/20 * * * * | 0,10 9-17 * * mon | 10 12 1 * * | 0 4 * * *",
                                     NULL, &error) };
    usec_t from = time_in(schedule.zone, "2027-01-01"),
           until = time_in(schedule.zone, "2028-01-01");
    uint64_t count = 0;
    for (usec_t time = from; (time = schedule_next(&schedule, time)) <= until;)
        count++;
    ck_assert_uint_eq(count, 365 * 72 + 52 * 9 + 9);
    ck_assert_uint_eq(schedule_count(&schedule, from, until), count);
    cron_unref(schedule.cron);
    zone_unref(schedule.zone);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("quiet times");
    TCase *tests = tcase_create("quiet");
    tcase_add_loop_test(tests, a_quiet_time_ends_when_it_says, 0, G_N_ELEMENTS(ends));
    tcase_add_loop_test(tests, what_is_unclear_is_refused, 0, G_N_ELEMENTS(refused));
    tcase_add_test(tests, a_list_counts_each_time_once);
    suite_add_tcase(suite, tests);
    return suite;
}
