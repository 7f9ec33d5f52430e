#include "engine/world.h"

static void begin_task_at(const char *time, const char *keys)
{
    g_autofree char *config = g_strdup_printf("tasks = ({ name = 'a'; %s });", keys);
    begin_at(time, config);
}

static void begin_task(const char *keys)
{
    begin_task_at("2026-06-01T00:00:00Z", keys);
}

START_TEST(the_three_schedules_keep_javas_times)
{
    begin("tasks = ({ name = 'once'; delay = '1s'; command = '1s'; },"
          " { name = 'rate'; fixed_rate = '2s'; initial_delay = '1s'; command = '1s'; },"
          " { name = 'delay'; fixed_delay = '2s'; initial_delay = '1s'; command = '1s'; },"
          " { name = 'slow'; fixed_rate = '1s'; initial_delay = '1s'; command = '2s'; });");
    pass(SEC(7));
    assert_starts("once", "1");
    assert_starts("rate", "1 3 5 7");
    assert_starts("delay", "1 4 7");
    assert_starts("slow", "1 3 5 7");
}

START_TEST(each_overlap_policy)
{
    begin("tasks = ({ name = 'wait'; fixed_rate = '2s'; command = '5s'; },"
          " { name = 'skip'; fixed_rate = '2s'; overlap = 'skip'; command = '5s'; },"
          " { name = 'allow'; fixed_rate = '2s'; overlap = 'allow'; command = '5s'; },"
          " { name = 'replace'; fixed_rate = '2s'; overlap = 'replace'; command = '5s'; });");
    pass(SEC(7));
    assert_starts("wait", "0 5");
    assert_trace(SKIPPED, "wait", "%t:%b", "4:1");
    assert_starts("skip", "0 6");
    assert_starts("allow", "0 2 4 6");
    assert_starts("replace", "0 2 4 6");
    assert_trace(FINISHED, "replace", "%r", "cancelled cancelled cancelled");
}

START_TEST(replace_never_has_two_at_once)
{
    begin_task("fixed_rate = '2s'; overlap = 'replace'; kill_after = '3s'; command = 'hang deaf';");
    pass(SEC(5));
    assert_starts("a", "0 5");
    assert_trace(FINISHED, "a", "%t:%i", "4:2 5:1");
}

START_TEST(a_stall_gives_one_run_and_counts_the_rest)
{
    begin_task("fixed_rate = '1s'; command = '0';");
    freeze(SEC(3.5));
    pass(SEC(0.5));
    assert_starts("a", "0 3.5 4");
    assert_trace(SKIPPED, "a", "%r:%c", "late:2");
}

START_TEST(each_missed_policy_after_sleep)
{
    begin("defaults = { timezone = 'UTC'; };"
          "tasks = ({ name = 'skip'; cron = '0 * * * *'; command = '1s'; },"
          " { name = 'once'; cron = '0 * * * *'; missed = 'run_once'; command = '1s'; },"
          " { name = 'all'; cron = '0 * * * *'; missed = 'run_all'; overlap = 'allow';"
          "   command = '1s'; });");
    freeze(MINUTES(190));
    pass(MINUTES(1));
    assert_trace(MISSED, NULL, "%n:%c", "skip:3 once:2");
    assert_trace(STARTED, "skip", "%w", "");
    assert_trace(STARTED, "once", "%w+%l", "03:10:00+600");
    assert_trace(STARTED, "all", "%w+%l", "03:10:00+7800 03:10:01+4201 03:10:02+602");
}

START_TEST(run_all_takes_the_latest_thousand)
{
    begin_task("fixed_rate = '1s'; initial_delay = '1s'; missed = 'run_all'; command = '0';");
    freeze(SEC(5000));
    assert_trace(MISSED, "a", "%c", "4000");
    ck_assert_uint_eq(count_of(EVENT_STARTED, "a"), 1000);
}

START_TEST(under_a_minute_old_is_late_and_runs)
{
    begin_task("cron = '0 * * * *'; timezone = 'UTC'; command = '0';");
    stop_daemon();
    start_daemon(HOURS(1) + SEC(59));
    assert_trace(STARTED, "a", "%w", "01:00:59");
}

START_TEST(run_once_after_eight_hours_down_is_once)
{
    begin_task("cron = '0 * * * *'; timezone = 'UTC'; missed = 'run_once'; command = '1s';");
    stop_daemon();
    start_daemon(HOURS(8) + MINUTES(5));
    stop_daemon();
    start_daemon(MINUTES(5));
    assert_trace(STARTED, "a", "%w", "08:05:00");
    assert_trace(MISSED, "a", "%c", "7");
}

START_TEST(a_run_that_times_out_is_not_missed)
{
    begin_task("cron = '* * * * *'; timeout = '1s'; missed = 'run_once'; command = '300s';");
    pass(SEC(150));
    assert_trace(FINISHED, "a", "%t:%r", "61:timeout 121:timeout");
}

START_TEST(a_time_in_the_spring_gap_runs_at_its_end)
{
    begin_task_at("2026-03-08T00:00:00-05:00",
                  "cron = '30 2 * * *'; timezone = 'America/New_York'; command = '0';");
    pass(HOURS(30));
    assert_trace(STARTED, "a", "%w", "07:00:00 06:30:00");
}

START_TEST(a_restart_in_the_repeated_hour_repeats_nothing)
{
    begin_task_at("2026-10-25T01:00:00+02:00",
                  "cron = '0 2 * * *'; timezone = 'Europe/Berlin'; command = '0';");
    pass(MINUTES(110));
    crash_daemon();
    start_daemon(0);
    pass(HOURS(5));
    assert_trace(STARTED, "a", "%w", "00:00:00");
}

START_TEST(a_wildcard_runs_through_the_repeated_hour)
{
    begin_task_at("2026-10-24T23:59:59+01:00",
                  "cron = '*/15 * * * *'; timezone = 'Europe/London'; command = '0';");
    pass(HOURS(25));
    ck_assert_uint_eq(count_of(EVENT_STARTED, "a"), 100);
}

START_TEST(a_step_back_disturbs_no_interval_and_repeats_no_fixed_time)
{
    begin_at("2026-06-01T01:59:58Z",
             "tasks = ({ name = 'rate'; fixed_rate = '1s'; command = '0'; },"
             " { name = 'nightly'; cron = '0 2 * * *'; timezone = 'UTC'; command = '0'; });");
    pass(SEC(3));
    step_clock(-HOURS(1));
    pass(SEC(2));
    assert_starts("rate", "0 1 2 3 4 5");
    stop_daemon();
    start_daemon(0);
    pass(HOURS(2));
    assert_starts("nightly", "2");
    ck_assert_uint_eq(count_of(EVENT_STARTED, "rate"), 7206);
}

START_TEST(a_step_of_ten_years_gives_one_run)
{
    begin_task("cron = '* * * * * *'; timezone = 'UTC'; command = '0';");
    step_clock(3650 * USEC_DAY);
    ck_assert_uint_eq(count_of(EVENT_STARTED, "a"), 1);
    ck_assert_uint_eq(count_of(EVENT_MISSED, "a") + count_of(EVENT_SKIPPED, "a"), 3650 * 86400 - 1);
}

START_TEST(a_wildcard_goes_on_after_a_wrong_time_is_mended)
{
    begin_task("cron = '* * * * *'; timezone = 'UTC'; command = '0';");
    step_clock(HOURS(2));
    step_clock(-HOURS(2));
    pass(MINUTES(1));
    assert_trace(STARTED, "a", "%w", "02:00:00 00:01:00");
}

START_TEST(a_fixed_time_is_not_silenced_by_a_clock_that_was_years_ahead)
{
    begin_task("cron = '0 2 * * *'; timezone = 'UTC'; missed = 'run_once'; command = '0';");
    step_clock(3650 * USEC_DAY);
    step_clock(-3650 * USEC_DAY);
    pass(HOURS(3));
    step_clock(-HOURS(2));
    pass(HOURS(3));
    assert_trace(STARTED, "a", "%w", "00:00:00 02:00:00");
}

START_TEST(a_clock_that_is_wrong_one_way_and_then_the_other_repeats_nothing)
{
    begin_task("cron = '0 2 * * *'; timezone = 'UTC'; missed = 'run_once'; command = '0';");
    pass(HOURS(3));
    step_clock(3650 * USEC_DAY);
    pass(HOURS(48));
    step_clock(-7300 * USEC_DAY);
    pass(HOURS(24));
    stop_daemon();
    start_daemon(0);
    ck_assert_uint_eq(count_of(EVENT_STARTED, "a"), 5);

    /* Back to the first day, after its run or before it. */
    step_clock(3647 * USEC_DAY - HOURS(2) * _i);
    pass(HOURS(4));
    ck_assert_uint_eq(count_of(EVENT_STARTED, "a"), 5);
    pass(HOURS(24));
    ck_assert_uint_eq(count_of(EVENT_STARTED, "a"), 6);
}

START_TEST(a_clock_that_returns_to_just_before_the_last_run_makes_up_for_nothing)
{
    begin_task("cron = '* * * * *'; timezone = 'UTC'; missed = 'run_once'; command = '0';");
    pass(SEC(130));
    step_clock(-10 * USEC_DAY);
    uint64_t started = count_of(EVENT_STARTED, "a");
    step_clock(10 * USEC_DAY - SEC(25));
    ck_assert_uint_eq(count_of(EVENT_STARTED, "a"), started);
    pass(SEC(20));
    ck_assert_uint_eq(count_of(EVENT_STARTED, "a"), started + 1);
}

START_TEST(a_boot_with_the_clock_at_zero_repeats_nothing)
{
    begin_task("cron = '0 2 * * *'; timezone = 'UTC'; missed = 'run_once'; command = '0';");
    pass(HOURS(3));
    stop_daemon();
    usec_t right_time = world.wall;
    start_daemon(HOURS(5) - right_time);
    step_clock(right_time - HOURS(5));
    ck_assert_uint_eq(count_of(EVENT_STARTED, "a"), 1);
    ck_assert_uint_eq(count_of(EVENT_MISSED, "a"), 0);
}

START_TEST(a_slow_clock_never_makes_a_run_early)
{
    begin_task_at("2026-06-01T01:59:50Z", "cron = '0 2 * * *'; timezone = 'UTC'; command = '0';");
    step_clock(-SEC(2));
    pass(MINUTES(1));
    assert_trace(STARTED, "a", "%t=%w", "12=02:00:00");
}

START_TEST(intervals_keep_their_phase_across_a_restart)
{
    begin("tasks = ({ name = 'rate'; fixed_rate = '10s'; command = '1s'; },"
          " { name = 'delay'; fixed_delay = '10s'; command = '1s'; },"
          " { name = 'first'; fixed_rate = '1h'; initial_delay = '20s'; command = '1s'; },"
          " { name = 'once'; delay = '1s'; command = '0'; });");
    pass(SEC(3));
    stop_daemon();
    start_daemon(SEC(4));
    pass(SEC(15));
    assert_starts("rate", "0 10 20");
    assert_starts("delay", "0 11 22");
    assert_starts("first", "20");
    assert_starts("once", "1 8");
}

START_TEST(at_runs_once_ever)
{
    begin_task("at = '2026-06-01T00:10:00Z'; command = '0';");
    stop_daemon();
    start_daemon(HOURS(1));
    step_clock(-30 * USEC_DAY);
    crash_daemon();
    start_daemon(0);
    pass(60 * USEC_DAY);
    assert_trace(STARTED, "a", "%w", "01:00:00");
}

START_TEST(reboot_runs_once_a_boot)
{
    begin_task("cron = '@reboot'; command = '0';");
    crash_daemon();
    start_daemon(SEC(1));
    crash_daemon();
    world.boot++;
    start_daemon(SEC(1));
    assert_starts("a", "0 2");
}

START_TEST(a_pause_outlives_a_restart_and_counts_what_it_skips)
{
    begin_task("fixed_rate = '2s'; command = '0';");
    ck_assert(set_task_paused("a", true));
    crash_daemon();
    start_daemon(0);
    pass(SEC(3));
    ck_assert_int_eq(run_by_hand("a")->status, REQUEST_OK);
    ck_assert(set_task_paused("a", false));
    pass(SEC(1));
    assert_starts("a", "0 3 4");
    assert_trace(SKIPPED, "a", "%t:%r", "2:paused");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine: schedule");
    TCase *tests = world_case(suite);
    tcase_add_test(tests, the_three_schedules_keep_javas_times);
    tcase_add_test(tests, each_overlap_policy);
    tcase_add_test(tests, replace_never_has_two_at_once);
    tcase_add_test(tests, a_stall_gives_one_run_and_counts_the_rest);
    tcase_add_test(tests, each_missed_policy_after_sleep);
    tcase_add_test(tests, run_all_takes_the_latest_thousand);
    tcase_add_test(tests, under_a_minute_old_is_late_and_runs);
    tcase_add_test(tests, run_once_after_eight_hours_down_is_once);
    tcase_add_test(tests, a_run_that_times_out_is_not_missed);
    tcase_add_test(tests, a_time_in_the_spring_gap_runs_at_its_end);
    tcase_add_test(tests, a_restart_in_the_repeated_hour_repeats_nothing);
    tcase_add_test(tests, a_wildcard_runs_through_the_repeated_hour);
    tcase_add_test(tests, a_step_back_disturbs_no_interval_and_repeats_no_fixed_time);
    tcase_add_test(tests, a_step_of_ten_years_gives_one_run);
    tcase_add_test(tests, a_wildcard_goes_on_after_a_wrong_time_is_mended);
    tcase_add_test(tests, a_fixed_time_is_not_silenced_by_a_clock_that_was_years_ahead);
    tcase_add_loop_test(tests, a_clock_that_is_wrong_one_way_and_then_the_other_repeats_nothing, 0,
                        2);
    tcase_add_test(tests, a_clock_that_returns_to_just_before_the_last_run_makes_up_for_nothing);
    tcase_add_test(tests, a_boot_with_the_clock_at_zero_repeats_nothing);
    tcase_add_test(tests, a_slow_clock_never_makes_a_run_early);
    tcase_add_test(tests, intervals_keep_their_phase_across_a_restart);
    tcase_add_test(tests, at_runs_once_ever);
    tcase_add_test(tests, reboot_runs_once_a_boot);
    tcase_add_test(tests, a_pause_outlives_a_restart_and_counts_what_it_skips);
    return suite;
}
