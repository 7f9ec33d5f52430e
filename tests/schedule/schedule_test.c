#include "fixture.h"

static const struct {
    const char *expression, *zone, *from, *first, *second;
} shifts[] = {
    { "30 2 * * *", "America/New_York", "2026-03-08T00:00-05:00", "2026-03-08T03:00:00-04:00",
      "2026-03-09T02:30:00-04:00" },
    { "0,30 2,3 * * *", "America/New_York", "2026-03-08T00:00-05:00", "2026-03-08T03:00:00-04:00",
      "2026-03-08T03:30:00-04:00" },
    { "*/15 2 * * *", "America/New_York", "2026-03-08T00:00-05:00", "2026-03-09T02:00:00-04:00",
      "2026-03-09T02:15:00-04:00" },
    { "* 30 2 * * *", "America/New_York", "2026-03-08T00:00-05:00", "2026-03-08T03:00:00-04:00",
      "2026-03-09T02:30:00-04:00" },
    { "0 2 * * *", "Europe/Berlin", "2026-10-25T00:00+02:00", "2026-10-25T02:00:00+02:00",
      "2026-10-26T02:00:00+01:00" },
    { "0 2 * * *", "Europe/Berlin", "2026-10-25T02:50+02:00", "2026-10-26T02:00:00+01:00",
      "2026-10-27T02:00:00+01:00" },
    { "0 0-23 * * *", "Europe/Berlin", "2026-10-25T01:30+02:00", "2026-10-25T02:00:00+02:00",
      "2026-10-25T03:00:00+01:00" },
    { "@hourly", "Europe/Berlin", "2026-10-25T01:30+02:00", "2026-10-25T02:00:00+02:00",
      "2026-10-25T02:00:00+01:00" },
    { "15 2 * * *", "Australia/Lord_Howe", "2025-10-05T00:00+10:30", "2025-10-05T02:30:00+11:00",
      "2025-10-06T02:15:00+11:00" },
    { "0 12 * * *", "Pacific/Apia", "2011-12-29T13:00-10:00", "2011-12-31T00:00:00+14:00",
      "2011-12-31T12:00:00+14:00" },
    { "0 12 1 1,7 *", "Europe/Dublin", "2099-12-01", "2100-01-01T12:00:00+00:00",
      "2100-07-01T12:00:00+01:00" },
    { "* 2 * 3 0#2", "America/New_York", "2026-01-01", "never", "never" },
    { "0 0 1 1 *", "UTC", "9998-06-01", "9999-01-01T00:00:00+00:00", "never" },
};

START_TEST(crosses_a_shift)
{
    g_auto(Schedule) schedule = cron_schedule(shifts[_i].expression, shifts[_i].zone);
    usec_t first = schedule_next(&schedule, instant(shifts[_i].from));
    assert_time(schedule.zone, first, shifts[_i].first);
    assert_time(schedule.zone, schedule_next(&schedule, first), shifts[_i].second);
}
END_TEST

static const struct {
    const char *expression, *zone, *after, *until;
    uint64_t count;
} counts[] = {
    { "*/15 * * * *", "Europe/London", "2026-10-24T23:59+01:00", "2026-10-25T23:59Z", 100 },
    { "*/15 * * * *", "Europe/London", "2026-03-28T23:59Z", "2026-03-29T23:59+01:00", 92 },
    { "* * * * * *", "Europe/Berlin", "2030-01-01", "2040-01-01", UINT64_C(3652) * 86400 },
    { "30 2 * * *", "Europe/Berlin", "2030-01-01", "2040-01-01", 3652 },
    { "0 0 29 2 *", "UTC", "2000-01-01", "2400-01-01", 97 },
    { "* * * * *", "UTC", "2027-01-02", "2027-01-01", 0 },
};

START_TEST(counts_due_times)
{
    g_auto(Schedule) schedule = cron_schedule(counts[_i].expression, counts[_i].zone);
    ck_assert_uint_eq(
        schedule_count(&schedule, instant(counts[_i].after), instant(counts[_i].until)),
        counts[_i].count);
}
END_TEST

/* Each is due at noon on 2027-03-01, and at no other time of that day. */
static struct schedule noon_schedule(int index)
{
    struct schedule schedule = cron_schedule("0 12 * * *", "UTC");
    schedule.kind =
        (enum schedule_kind[]){ SCHEDULE_CRON, SCHEDULE_AT, SCHEDULE_EPOCH_RATE }[index];
    schedule.at = instant("2027-03-01 12:00");
    schedule.period = schedule.at / 1000;
    return schedule;
}

START_TEST(jitter_moves_each_due_time)
{
    g_auto(Schedule) schedule = noon_schedule(_i);
    schedule.jitter = 90 * USEC_SEC + 7;
    usec_t due = schedule.at + schedule.jitter;
    ck_assert(schedule_follows_wall_clock(&schedule));
    ck_assert_int_eq(schedule_next(&schedule, due - 1), due);
    ck_assert_int_ge(schedule_next(&schedule, due), due + USEC_DAY);
    ck_assert_int_eq(schedule_previous(&schedule, due), due);
    ck_assert_int_eq(schedule_previous(&schedule, due + USEC_HOUR), due);
    ck_assert_int_le(schedule_previous(&schedule, due - 1), due - USEC_DAY);
    ck_assert_uint_eq(schedule_count(&schedule, due - 1, due), 1);
    ck_assert_uint_eq(schedule_count(&schedule, due, due + USEC_HOUR), 0);
    ck_assert_uint_eq(schedule_count(&schedule, due - USEC_HOUR, due - 1), 0);
}
END_TEST

START_TEST(extreme_times_do_not_wrap)
{
    g_auto(Schedule) schedule = noon_schedule(_i);
    schedule.jitter = USEC_HOUR;
    ck_assert_int_eq(schedule_next(&schedule, USEC_NEVER), USEC_NEVER);
    ck_assert_int_le(schedule_next(&schedule, INT64_MIN), schedule.at + USEC_HOUR);
    ck_assert_int_eq(schedule_previous(&schedule, INT64_MIN), INT64_MIN);
    ck_assert_int_ge(schedule_previous(&schedule, USEC_NEVER), schedule.at);
    ck_assert_uint_ge(schedule_count(&schedule, INT64_MIN, USEC_NEVER), 1);
}
END_TEST

START_TEST(jitter_is_fixed_and_spreads_tasks)
{
    int per_minute[10] = { 0 };
    for (int i = 0; i < 1000; i++) {
        g_autofree char *task = g_strdup_printf("task-%d", i);
        usec_t offset = schedule_jitter("web1", task, 10 * USEC_MIN);
        ck_assert(offset >= 0 && offset < 10 * USEC_MIN);
        ck_assert_int_ne(offset, schedule_jitter("web2", task, 10 * USEC_MIN));
        per_minute[offset / USEC_MIN]++;
    }
    for (int i = 0; i < 10; i++)
        ck_assert(per_minute[i] > 60 && per_minute[i] < 140);
    ck_assert_int_eq(schedule_jitter("web1", "backup", 0), 0);
}
END_TEST

static uint64_t identity_of(const char *expression, const char *zone)
{
    g_auto(Schedule) schedule = cron_schedule(expression, zone);
    return schedule_identity(&schedule);
}

START_TEST(identity_follows_the_due_times)
{
    uint64_t weekly = identity_of("@weekly", "UTC");
    ck_assert_uint_eq(identity_of("0 00 0 ? jan-dec 7", "UTC"), weekly);
    ck_assert_uint_ne(identity_of("0 0 * * 1", "UTC"), weekly);
    ck_assert_uint_ne(identity_of("0 1 * * 0", "UTC"), weekly);
    ck_assert_uint_ne(identity_of("@weekly", "Asia/Tokyo"), weekly);

    struct schedule rate = { SCHEDULE_FIXED_RATE, "60s", .period = USEC_MIN }, other = rate;
    other.text = "1min";
    ck_assert_uint_eq(schedule_identity(&other), schedule_identity(&rate));
    other.kind = SCHEDULE_FIXED_DELAY;
    ck_assert_uint_ne(schedule_identity(&other), schedule_identity(&rate));
}
END_TEST

/* Saved positions, and the agreement of a fleet's hosts, depend on these. */
START_TEST(stored_values_never_change)
{
    ck_assert_uint_eq(identity_of("30 2 * * *", "Europe/Berlin"), UINT64_C(18152054028814741241));
    ck_assert_int_eq(schedule_jitter("web1", "backup", USEC_HOUR), 3195816318);
}
END_TEST

static const char *const descriptions[] = {
    [SCHEDULE_NONE] = "on demand",
    [SCHEDULE_DELAY] = "once, 10s after start",
    [SCHEDULE_FIXED_RATE] = "every 1min 30s",
    [SCHEDULE_FIXED_DELAY] = "1min 30s after each run",
    [SCHEDULE_REBOOT] = "once per boot",
    [SCHEDULE_AT] = "at 1970-01-01T01:00:00+01:00",
    [SCHEDULE_CRON] = "30 2 * * * (Europe/Berlin)",
    [SCHEDULE_EPOCH_RATE] = "every 1min 30s",
};

START_TEST(describes_each_kind)
{
    g_auto(Schedule) schedule = cron_schedule("30 2 * * *", "Europe/Berlin");
    schedule.kind = _i;
    schedule.period = 90 * USEC_SEC;
    schedule.initial_delay = 10 * USEC_SEC;
    g_autofree char *text = schedule_describe(&schedule);
    ck_assert_str_eq(text, descriptions[_i]);
    ck_assert(schedule_is_fixed_time(&schedule) == (_i == SCHEDULE_AT || _i == SCHEDULE_CRON));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("schedule");
    TCase *tcase = tcase_create("schedule");
    tcase_add_loop_test(tcase, crosses_a_shift, 0, G_N_ELEMENTS(shifts));
    tcase_add_loop_test(tcase, counts_due_times, 0, G_N_ELEMENTS(counts));
    tcase_add_loop_test(tcase, jitter_moves_each_due_time, 0, 3);
    tcase_add_loop_test(tcase, extreme_times_do_not_wrap, 0, 3);
    tcase_add_test(tcase, jitter_is_fixed_and_spreads_tasks);
    tcase_add_test(tcase, identity_follows_the_due_times);
    tcase_add_test(tcase, stored_values_never_change);
    tcase_add_loop_test(tcase, describes_each_kind, 0, G_N_ELEMENTS(descriptions));
    suite_add_tcase(suite, tcase);
    return suite;
}
