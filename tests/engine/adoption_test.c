/* Runs go on while the daemon is replaced. Most tests run twice: by a kill, and by a restart. */
#include "engine/world.h"

#define TASK(keys) "tasks = ({ name = 'a'; " keys " }, { name = 'alert'; command = '0'; });"
#define SINGLE "pools = ({ name = 'p'; type = 'single'; });"

static void replace_daemon(int is_restart, usec_t down_for)
{
    (is_restart ? restart_daemon : kill_daemon)();
    start_daemon(down_for);
}

START_TEST(a_run_keeps_its_id_and_nothing_starts_beside_it)
{
    begin(TASK("cron = '* * * * *'; on_failure = ['alert']; command = '90s';"));
    pass(SEC(70));
    replace_daemon(_i, SEC(1));
    replace_daemon(_i, 0);
    pass(SEC(85));
    assert_starts("a", "60 150");
    assert_trace(FINISHED, "a", "%i@%t:%r", "1@150:ok");
    assert_starts("alert", "");
}

START_TEST(an_end_with_no_daemon_gets_its_retry_and_its_follow_up_once)
{
    begin(TASK("retries = 1; on_failure = ['alert']; command = '2s fail say-why';"));
    run_by_hand("a");
    replace_daemon(_i, SEC(5));
    replace_daemon(_i, 0);
    pass(SEC(11));
    replace_daemon(_i, SEC(5));
    replace_daemon(_i, 0);
    pass(MINUTES(1));
    assert_trace(STARTED, NULL, "%n.%a@%t", "a.1@0 a.2@15 alert.1@21");
    assert_trace(FINISHED, "a", "%r", "failed failed");
    ck_assert_str_eq(g_hash_table_lookup(world.inputs, "alert"), "why\n");
}

START_TEST(a_timeout_holds_with_no_daemon)
{
    begin(TASK("timeout = '5s'; kill_after = '2s'; command = 'hang deaf';"));
    run_by_hand("a");
    replace_daemon(_i, MINUTES(1));
    assert_trace(FINISHED, "a", "%r", "timeout");
    g_autoptr(GArray) views = engine_tasks(world.engine, "a");
    ck_assert_int_eq(g_array_index(views, struct task_view, 0).health.last_duration, SEC(7));
}

START_TEST(it_holds_its_place_in_a_paused_pool_and_a_cancel_reaches_it)
{
    begin(SINGLE TASK("pool = 'p'; kill_after = '5s'; command = '60s deaf';"));
    run_by_hand("a");
    ck_assert(set_pool_paused("p", true));
    replace_daemon(_i, SEC(1));
    ck_assert_uint_eq(pool_named("p").active, 1);
    ck_assert_uint_eq(engine_cancel(world.engine, 1, "tester"), 1);
    ck_assert(set_pool_paused("p", false));
    submit("0", (struct order){ .pool = "p" });
    pass(SEC(10));
    assert_trace(FINISHED, NULL, "%i@%t:%r", "1@6:cancelled 2@6:ok");
}

START_TEST(a_run_that_timed_out_and_was_cancelled_is_not_retried)
{
    begin(TASK("timeout = '1s'; retries = 3; command = 'hang deaf';"));
    run_by_hand("a");
    pass(SEC(2));
    engine_cancel(world.engine, 1, "tester");
    replace_daemon(_i, 0);
    pass(HOURS(1));
    assert_starts("a", "0");
}

START_TEST(replace_ends_an_adopted_run_before_it_starts_another)
{
    begin(
        TASK("fixed_rate = '10s'; overlap = 'replace'; kill_after = '5s'; command = '60s deaf';"));
    replace_daemon(_i, SEC(1));
    pass(SEC(15));
    assert_starts("a", "0 15");
}

START_TEST(a_run_by_hand_that_waits_its_turn_is_kept)
{
    begin(TASK("command = '5s';"));
    run_by_hand("a");
    ck_assert_int_eq(run_by_hand("a")->status, REQUEST_OK);
    replace_daemon(_i, SEC(1));
    pass(SEC(20));
    assert_trace(STARTED, "a", "%i@%t", "1@0 2@5");
}

START_TEST(a_frequent_schedule_repeats_no_due_time_though_nothing_was_written)
{
    begin(TASK("cron = '* * * * * *'; command = '100ms';"));
    pass(SEC(3.5));
    replace_daemon(_i, SEC(0.1));
    pass(SEC(1));
    assert_starts("a", "1 2 3 4");
    assert_trace(FINISHED, "a", "%r", "ok ok ok ok");
    assert_trace(SKIPPED, "a", "%r", "");
}

START_TEST(a_run_of_a_task_that_has_left_the_config_still_ends)
{
    begin(TASK("delay = '0'; command = '5s';"));
    world.config = "";
    replace_daemon(_i, SEC(1));
    pass(SEC(9));
    assert_trace(FINISHED, "a", "%t:%r", "5:ok");
}

START_TEST(a_start_that_was_recorded_but_never_made_is_made)
{
    begin(TASK("cron = '0 1 * * *'; timezone = 'UTC'; command = '5s';"));
    world.disk_is_slow = true;
    pass(HOURS(1));
    assert_starts("a", "");
    kill_daemon();
    world.disk_is_slow = false;
    start_daemon(SEC(1));
    pass(HOURS(1));
    assert_trace(FINISHED, "a", "%i@%t:%r", "1@3606:ok");
}

START_TEST(a_restart_keeps_a_due_time_that_has_waited_long)
{
    begin(TASK("cron = '1,2 0 * * *'; timezone = 'UTC'; missed = 'skip'; command = '5min';"));
    pass(MINUTES(4));
    replace_daemon(true, SEC(1));
    pass(MINUTES(20));
    assert_trace(STARTED, "a", "%i@%t", "1@60 2@360");
    assert_trace(REJECTED, NULL, "%r", "");
}

START_TEST(a_restart_makes_up_for_the_due_times_in_its_gap)
{
    begin(TASK("fixed_rate = '100ms'; command = '1ms';"));
    pass(SEC(0.05));
    replace_daemon(true, SEC(0.3));
    pass(SEC(0.1));
    assert_starts("a", "0 0.35 0.351 0.352 0.4");
}

#define IN_PROCESS(keys)                                                  \
    "tasks = ({ name = 'a'; plugin = 'p'; in_process = true; " keys " }," \
    "         { name = 'tick'; fixed_rate = '300ms'; command = '0'; });"

START_TEST(a_restart_waits_for_an_in_process_plugin_and_schedules_meanwhile)
{
    begin(IN_PROCESS("fixed_rate = '500ms'; overlap = 'allow';"));
    replace_daemon(true, 0);
    assert_trace(FINISHED, "a", "%t:%r", "1:ok");
    assert_starts("tick", "0 0.3 0.6 0.9");
    assert_starts("a", "0 1 1");
}

START_TEST(a_restart_can_interrupt_an_in_process_plugin_and_a_kill_loses_it)
{
    begin(IN_PROCESS(""));
    run_by_hand("a");
    if (_i)
        engine_restart(world.engine, true);
    replace_daemon(_i, 0);
    assert_trace(FINISHED, "a", "%r", _i ? "interrupted" : "lost");
}

START_TEST(a_restart_that_is_called_off_lets_the_plugin_runs_go_that_it_held)
{
    begin(IN_PROCESS("fixed_rate = '800ms';"));
    ck_assert(!engine_prepare_restart(world.engine));
    pass(SEC(1.5));
    engine_cancel_restart(world.engine);
    pass(SEC(1.5));
    assert_starts("a", "0 1.5 2.5");
}

START_TEST(a_stop_takes_the_place_of_a_restart_that_waits)
{
    begin(IN_PROCESS(""));
    run_by_hand("a");
    submit("5s", (struct order){ 0 });
    engine_restart(world.engine, false);
    stop_daemon();
    assert_trace(FINISHED, "@submitted", "%t:%r", "5:ok");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine: adoption");
    TCase *tests = world_case(suite);
    tcase_add_loop_test(tests, a_run_keeps_its_id_and_nothing_starts_beside_it, 0, 2);
    tcase_add_loop_test(tests, an_end_with_no_daemon_gets_its_retry_and_its_follow_up_once, 0, 2);
    tcase_add_loop_test(tests, a_timeout_holds_with_no_daemon, 0, 2);
    tcase_add_loop_test(tests, it_holds_its_place_in_a_paused_pool_and_a_cancel_reaches_it, 0, 2);
    tcase_add_loop_test(tests, a_run_that_timed_out_and_was_cancelled_is_not_retried, 0, 2);
    tcase_add_loop_test(tests, replace_ends_an_adopted_run_before_it_starts_another, 0, 2);
    tcase_add_loop_test(tests, a_run_by_hand_that_waits_its_turn_is_kept, 0, 2);
    tcase_add_loop_test(tests, a_frequent_schedule_repeats_no_due_time_though_nothing_was_written,
                        0, 2);
    tcase_add_loop_test(tests, a_run_of_a_task_that_has_left_the_config_still_ends, 0, 2);
    tcase_add_test(tests, a_start_that_was_recorded_but_never_made_is_made);
    tcase_add_test(tests, a_restart_keeps_a_due_time_that_has_waited_long);
    tcase_add_test(tests, a_restart_makes_up_for_the_due_times_in_its_gap);
    tcase_add_test(tests, a_restart_waits_for_an_in_process_plugin_and_schedules_meanwhile);
    tcase_add_loop_test(tests, a_restart_can_interrupt_an_in_process_plugin_and_a_kill_loses_it, 0,
                        2);
    tcase_add_test(tests, a_stop_takes_the_place_of_a_restart_that_waits);
    tcase_add_test(tests, a_restart_that_is_called_off_lets_the_plugin_runs_go_that_it_held);
    return suite;
}
