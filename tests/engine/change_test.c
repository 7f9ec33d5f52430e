/* A task's config, or the clock, changes while its runs are under way. */
#include "engine/world.h"

#define TASK(keys) "tasks = ({ name = 'a'; " keys " });"

START_TEST(a_new_fixed_delay_counts_from_the_end_of_the_run_under_way)
{
    begin(_i ? TASK("fixed_rate = '1h'; command = '10s';")
             : TASK("fixed_delay = '1h'; command = '10s';"));
    pass(SEC(1));
    reload(TASK("fixed_delay = '3s'; command = '10s';"));
    pass(SEC(40));
    assert_starts("a", "0 13 26 39");
}

START_TEST(a_fixed_delay_counts_from_the_last_of_the_runs_that_it_inherits)
{
    begin(TASK("fixed_rate = '1s'; command = '10s';"));
    pass(SEC(1));
    reload(TASK("fixed_delay = '3s'; command = '10s';"));
    pass(SEC(40));
    assert_starts("a", "0 10 23 36");
}

START_TEST(a_fixed_delay_counts_from_a_retry_that_outlived_the_daemon)
{
    begin(TASK("fixed_delay = '3s'; retries = 1; retry_delay = '10s'; command = '1s fail-on-1';"));
    pass(SEC(2));
    stop_daemon();
    start_daemon(0);
    pass(SEC(14));
    assert_starts("a", "0 11 15");
}

START_TEST(a_run_in_line_goes_when_overlap_becomes_allowed)
{
    begin(TASK("fixed_rate = '2s'; command = '5s';"));
    pass(SEC(3));
    reload(TASK("fixed_rate = '2s'; overlap = 'allow'; command = '5s';"));
    pass(SEC(3));
    assert_starts("a", "0 3 4 6");
}

START_TEST(overlapping_runs_do_not_starve_those_that_catch_up)
{
    begin(TASK("fixed_rate = '1min'; overlap = 'allow'; missed = 'run_all'; command = '90s';"));
    pass(SEC(90));
    stop_daemon();
    start_daemon(MINUTES(3));
    pass(SEC(200));
    assert_starts("a", "0 60 330 360 420 420 480 510");
}

START_TEST(overlapping_runs_do_not_starve_those_that_a_pause_held)
{
    begin("tasks = ({ name = 'parent'; delay = '1s'; command = '0'; on_success = ['a']; },"
          " { name = 'a'; fixed_rate = '2s'; overlap = 'allow'; command = '5s'; });");
    ck_assert(set_task_paused("a", true));
    pass(SEC(1.5));
    ck_assert(set_task_paused("a", false));
    pass(SEC(3));
    assert_starts("a", "0 1.5 2 4");
}

START_TEST(disabling_a_task_drops_the_due_times_that_wait)
{
    begin(TASK("fixed_rate = '2s'; command = '5s';"));
    pass(SEC(3));
    reload(TASK("fixed_rate = '2s'; command = '5s'; enabled = false;"));
    pass(SEC(20));
    assert_starts("a", "0");
    assert_trace(SKIPPED, "a", "%t:%r", "3:disabled");
}

START_TEST(a_time_that_a_wrong_clock_jumped_over_runs_when_it_really_comes)
{
    begin(TASK("cron = '0 1 * * *'; timezone = 'UTC'; command = '1s';"));
    step_clock(HOURS(2));
    step_clock(-HOURS(2));
    pass(HOURS(3));
    assert_trace(STARTED, "a", "%w", "01:00:00");
}

START_TEST(a_crash_just_after_its_start_does_not_repeat_a_long_interval)
{
    begin(_i ? TASK("fixed_rate = '1 day'; command = '1s';")
             : TASK("fixed_delay = '1 day'; command = '1s';"));
    crash_daemon();
    start_daemon(SEC(2));
    pass(HOURS(1));
    assert_starts("a", "0");
    assert_trace(FINISHED, "a", "%r", "lost");
}

START_TEST(a_fleets_lost_run_found_during_a_stop_alerts_at_the_next_start)
{
    begin("fleet = { name = 'f'; postgres = ''; };"
          "tasks = ({ name = 'a'; scope = 'fleet'; at = '2999-01-01 00:00'; command = '5s';"
          "           on_failure = ['alert']; },"
          " { name = 'alert'; command = '0'; });");
    run_by_hand("a");
    engine_stop(world.engine);
    engine_fleet_lost(world.engine,
                      &(struct fleet_loss){ "a", "other-host", world.origin, .failures = 1 });
    pass(SEC(5));
    stop_daemon();
    start_daemon(SEC(1));
    assert_starts("alert", "6");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine: change");
    TCase *tests = world_case(suite);
    tcase_add_loop_test(tests, a_new_fixed_delay_counts_from_the_end_of_the_run_under_way, 0, 2);
    tcase_add_test(tests, a_fixed_delay_counts_from_the_last_of_the_runs_that_it_inherits);
    tcase_add_test(tests, a_fixed_delay_counts_from_a_retry_that_outlived_the_daemon);
    tcase_add_test(tests, a_run_in_line_goes_when_overlap_becomes_allowed);
    tcase_add_test(tests, overlapping_runs_do_not_starve_those_that_catch_up);
    tcase_add_test(tests, overlapping_runs_do_not_starve_those_that_a_pause_held);
    tcase_add_test(tests, disabling_a_task_drops_the_due_times_that_wait);
    tcase_add_test(tests, a_time_that_a_wrong_clock_jumped_over_runs_when_it_really_comes);
    tcase_add_loop_test(tests, a_crash_just_after_its_start_does_not_repeat_a_long_interval, 0, 2);
    tcase_add_test(tests, a_fleets_lost_run_found_during_a_stop_alerts_at_the_next_start);
    return suite;
}
