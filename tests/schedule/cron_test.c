#include "fixture.h"

/* After 2024-12-31 23:59 UTC, a Tuesday. Each expected time is a prefix. */
static const struct {
    const char *expression, *times[3];
} sequences[] = {
    { "0 0 */2 * 1", { "2025-01-13", "2025-01-27", "2025-02-03" } },
    { "0 0 1-31/2 * 1", { "2025-01-01", "2025-01-03", "2025-01-05" } },
    { "0 0 *,5 * 1", { "2025-01-06", "2025-01-13", "2025-01-20" } },
    { "0 0 5,* * 1", { "2025-01-01", "2025-01-02", "2025-01-03" } },
    { "0 0 ? * mon", { "2025-01-06", "2025-01-13", "2025-01-20" } },
    { "0 0 1-7 * */7", { "2025-01-05", "2025-02-02", "2025-03-02" } },
    { "0 0 31 2 0", { "2025-02-02", "2025-02-09", "2025-02-16" } },
    { "0 0 29 2 */7", { "2032-02-29", "2060-02-29", "2088-02-29" } },
    { "0 0 * * fri-sun", { "2025-01-03", "2025-01-04", "2025-01-05" } },
    { "0 0 * * 6-0", { "2025-01-04", "2025-01-05", "2025-01-11" } },
    { "0 0 * * 0-0", { "2025-01-05", "2025-01-12", "2025-01-19" } },
    { "0 0 * * 7", { "2025-01-05", "2025-01-12", "2025-01-19" } },
    { "0 0 * * Mon/2", { "2025-01-01", "2025-01-03", "2025-01-06" } },
    { "0 0 * March,JUL Thursday#1", { "2025-03-06", "2025-07-03", "2026-03-05" } },
    { "0 0 * * 1#5", { "2025-03-31", "2025-06-30", "2025-09-29" } },
    { "0 0 * * friL", { "2025-01-31", "2025-02-28", "2025-03-28" } },
    { "0 0 * * 7L,1#1", { "2025-01-06", "2025-01-26", "2025-02-03" } },
    { "0 0 1,L * *", { "2025-01-01", "2025-01-31", "2025-02-01" } },
    { "0 0 LW 5,8,9 *", { "2025-05-30", "2025-08-29", "2025-09-30" } },
    { "0 0 1W 2,6,7 *", { "2025-02-03", "2025-06-02", "2025-07-01" } },
    { "0 0 31W 4,5,8 *", { "2025-05-30", "2025-08-29", "2026-05-29" } },
    { "*/59 * * * *", { "2025-01-01T00:00", "2025-01-01T00:59", "2025-01-01T01:00" } },
    { "*/90 * * * *", { "2025-01-01T00:00", "2025-01-01T01:00", "2025-01-01T02:00" } },
    { "40/15 7 * * *", { "2025-01-01T07:40", "2025-01-01T07:55", "2025-01-02T07:40" } },
    { "*/20 * * * * *", { "2024-12-31T23:59:20", "2024-12-31T23:59:40", "2025-01-01T00:00:00" } },
    { " 05\t04  * * * ", { "2025-01-01T04:05", "2025-01-02T04:05", "2025-01-03T04:05" } },
    { "@hourly", { "2025-01-01T00:00", "2025-01-01T01:00", "2025-01-01T02:00" } },
    { "@Midnight", { "2025-01-01T00:00", "2025-01-02T00:00", "2025-01-03T00:00" } },
    { "@weekly", { "2025-01-05", "2025-01-12", "2025-01-19" } },
    { "@monthly", { "2025-01-01", "2025-02-01", "2025-03-01" } },
    { "@annually", { "2025-01-01", "2026-01-01", "2027-01-01" } },
};

START_TEST(runs_at_these_times)
{
    g_auto(Schedule) schedule = cron_schedule(sequences[_i].expression, "UTC");
    usec_t start = instant("2024-12-31 23:59"), time = start;
    for (unsigned i = 0; i < 3; i++) {
        usec_t before = time;
        time = schedule_next(&schedule, before);
        g_autofree char *text = zone_format_time(schedule.zone, time);
        assert_contains(text, sequences[_i].times[i]);
        ck_assert_uint_eq(schedule_count(&schedule, start, time), i + 1);
        ck_assert(i == 0 || schedule_previous(&schedule, time - 1) == before);
    }
}
END_TEST

static const char *const bad[][2] = {
    { "", "but found 0" },
    { "* * * *", "but found 4" },
    { "0 0 12 * * * * 2027", "but found 8" },
    { "0 0 12 * * * 2100", "a seventh field is the year" },
    { "78 * * * *", "minute 78 is out of range" },
    { "60 * * * * *", "second 60 is out of range" },
    { "0 24 * * *", "hour 24 is out of range" },
    { "0 0 0 * *", "day of month 0 is out of range" },
    { "0 0 * 13 *", "month 13 is out of range" },
    { "0 0 * * 8", "day of week 8 is out of range" },
    { "4294967297 * * * *", "minute 4294967297 is out of range" },
    { "0 19-7 * * *", "two ranges: 19-23,0-7" },
    { "0 0 * * fri-mon", "runs backwards" },
    { "*/0 * * * *", "step of 0" },
    { "*/ * * * *", "bad minute \"*/\"" },
    { "1- * * * *", "bad minute \"1-\"" },
    { "1-2-3 * * * *", "bad minute" },
    { "0, 30 * * * *", "stray comma" },
    { "L * * * *", "bad minute" },
    { "0 0 * * L", "bad day of week" },
    { "0 0 * mon *", "bad month \"mon\"" },
    { "0 0 * * monkey", "bad day of week" },
    { "0 0 1-5W * *", "bad day of month" },
    { "0 0 * * 1#6", "from 1 to 5" },
    { "0 0 30 2 *", "never matches" },
    { "0 0 31W apr,jun *", "never matches" },
    { "0 0 */30 2 1#2", "never matches" },
    { "@reboot", "once per boot" },
    { "@every 5m", "fixed_rate" },
    { "@daily 5", "unknown schedule" },
};

START_TEST(refuses_with_a_hint)
{
    g_autofree char *error = NULL;
    ck_assert_ptr_null(cron_parse(bad[_i][0], NULL, &error));
    assert_contains(error, bad[_i][1]);
}
END_TEST

static const char *const traps[][2] = {
    { "0 0 1-31/2 * 1", "day of month OR the day of week" },
    { "*/59 * * * *", "59 is followed by 0; for an even interval use fixed_rate = \"59min\"" },
    { "*/90 * * * *", "only 0 matches; for an even interval use fixed_rate = \"90min\"" },
    { "0 1-23/5 * * *", "21 is followed by 1" },
    { "*/7 * * * * *", "fixed_rate = \"7s\"" },
    { "0 0 */45 * *", "fixed_rate = \"45d\"" },
    { "*/15 */6 */2 */5 1", NULL },
    { "0,45 9-17/5 * * *", NULL },
    { "*/60 * * * *", NULL },
};

START_TEST(warns_of_traps_only)
{
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    char *error = NULL;
    cron_unref(cron_parse(traps[_i][0], warnings, &error));
    ck_assert_ptr_null(error);
    ck_assert_uint_eq(warnings->len, traps[_i][1] != NULL);
    if (traps[_i][1])
        assert_contains(warnings->pdata[0], traps[_i][1]);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cron");
    TCase *tcase = tcase_create("cron");
    tcase_add_loop_test(tcase, runs_at_these_times, 0, G_N_ELEMENTS(sequences));
    tcase_add_loop_test(tcase, refuses_with_a_hint, 0, G_N_ELEMENTS(bad));
    tcase_add_loop_test(tcase, warns_of_traps_only, 0, G_N_ELEMENTS(traps));
    suite_add_tcase(suite, tcase);
    return suite;
}
