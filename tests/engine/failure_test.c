#include "engine/world.h"

#define ALERT "{ name = 'alert'; command = '1s'; }"

START_TEST(a_schedule_goes_on_after_a_failure_unless_told)
{
    begin(
        "tasks = ({ name = 'on'; fixed_rate = '1s'; command = 'fail-on-3'; },"
        " { name = 'off'; fixed_rate = '1s'; stop_after_failures = 1; command = 'fail-on-3'; });");
    pass(SEC(4));
    assert_starts("on", "0 1 2 3 4");
    assert_trace(PAUSED, NULL, "%n@%t:%r", "off@2:failures");
    ck_assert(set_task_paused("off", false));
    pass(SEC(1));
    assert_starts("off", "0 1 2 5");
}

START_TEST(a_timeout_leaves_out_time_queued_and_ends_in_kill)
{
    begin("pools = ({ name = 'p'; type = 'single'; }); defaults = { pool = 'p'; };"
          "tasks = ({ name = 'busy'; delay = '0'; command = '5s'; },"
          " { name = 'a'; delay = '0'; timeout = '2s'; kill_after = '3s'; command = 'hang deaf'; "
          "});");
    pass(SEC(20));
    assert_trace(FINISHED, "a", "%t:%r", "10:timeout");
}

START_TEST(retries_back_off_hold_no_thread_and_alert_once)
{
    begin("pools = ({ name = 'p'; type = 'single'; });"
          "tasks = ({ name = 'a'; pool = 'p'; delay = '0'; retries = 4; retry_max_delay = '30s';"
          "           on_failure = ['alert']; command = 'fail'; },"
          "         { name = 'b'; pool = 'p'; delay = '5s'; command = '0'; }," ALERT ");");
    pass(MINUTES(5));
    assert_trace(STARTED, "a", "%i.%a@%t", "1.1@0 1.2@10 1.3@30 1.4@60 1.5@90");
    assert_starts("b", "5");
    assert_starts("alert", "90");
}

START_TEST(a_cancelled_run_is_not_retried_and_alerts_nobody)
{
    begin(
        "tasks = ({ name = 'a'; retries = 2; on_failure = ['alert']; command = '1s fail'; }," ALERT
        ");");
    engine_cancel(world.engine, run_by_hand("a")->id, "tester");
    pass(0);
    uint64_t second = run_by_hand("a")->id;
    pass(SEC(5));
    ck_assert_uint_eq(engine_cancel(world.engine, second, "tester"), 1);
    pass(MINUTES(5));
    assert_trace(FINISHED, NULL, "%t:%r", "0:cancelled 1:failed 5:cancelled");
}

START_TEST(failures_at_once_each_get_their_alert)
{
    begin("defaults = { on_failure = ['alert']; };"
          "tasks = ({ name = 'a'; delay = '0'; command = 'fail'; },"
          " { name = 'b'; delay = '0'; command = 'fail'; },"
          " { name = 'c'; delay = '0'; command = 'say-why fail'; }," ALERT ");");
    pass(SEC(9));
    assert_trace(STARTED, "alert", "%t:%o", "0:a (run 1) 1:b (run 2) 2:c (run 3)");
    ck_assert_str_eq(g_hash_table_lookup(world.inputs, "alert"), "why\n");
}

START_TEST(a_hung_alert_times_out_and_its_backlog_is_bounded)
{
    begin("tasks = ({ name = 'a'; fixed_rate = '1s'; on_failure = ['alert']; command = 'fail'; },"
          "         { name = 'alert'; command = 'hang'; });");
    pass(HOURS(1));
    assert_trace(FINISHED, "alert", "%t:%r", "3600:timeout");
    g_autoptr(GArray) views = engine_tasks(world.engine, "alert");
    ck_assert_uint_eq(g_array_index(views, struct task_view, 0).waiting, 1000);
    ck_assert_uint_eq(count_of(EVENT_SKIPPED, "alert"), 3601 - 1002);
}

START_TEST(only_rejection_by_abort_is_a_failure)
{
    begin("pools = ({ name = 'abort'; max = 1; queue = 'direct'; },"
          "         { name = 'discard'; max = 1; queue = 'direct'; on_reject = 'discard'; });"
          "defaults = { on_failure = ['alert']; };"
          "tasks = ({ name = 'a'; pool = 'abort'; delay = '0'; command = '1s'; },"
          " { name = 'b'; pool = 'abort'; delay = '0'; command = '1s'; },"
          " { name = 'c'; pool = 'discard'; delay = '0'; command = '1s'; },"
          " { name = 'd'; pool = 'discard'; delay = '0'; command = '1s'; }," ALERT ");");
    pass(SEC(9));
    assert_trace(STARTED, "alert", "%o", "b (run 2)");
}

START_TEST(overdue_fires_once_until_the_next_success)
{
    begin("tasks = ({ name = 'a'; expect_success = '1h'; on_failure = ['alert']; command = '0'; "
          "}," ALERT ");");
    pass(MINUTES(30));
    run_by_hand("a");
    stop_daemon();
    start_daemon(MINUTES(10));
    pass(HOURS(3));
    crash_daemon();
    start_daemon(MINUTES(20));
    run_by_hand("a");
    pass(HOURS(3));
    assert_trace(OVERDUE, "a", "%w", "01:30:00 05:00:00");
    assert_trace(STARTED, "alert", "%w", "01:30:00 05:00:00");
}

START_TEST(mail_follows_mail_on)
{
    begin("defaults = { mail_to = 'root'; };"
          "tasks = ({ name = 'fine'; delay = '0'; command = 'say-hello'; },"
          " { name = 'fails'; delay = '2s'; command = 'fail'; },"
          " { name = 'quiet'; delay = '4s'; mail_on = 'output'; command = '0'; },"
          " { name = 'always'; delay = '6s'; mail_on = 'always'; command = '0'; },"
          " { name = 'talks'; delay = '8s'; mail_on = 'output'; command = 'say-news'; });");
    pass(SEC(20));
    assert_starts("@mail", "2 6 8");
    ck_assert_ptr_nonnull(strstr(g_hash_table_lookup(world.inputs, "@mail"), "news"));
}

START_TEST(a_hung_sendmail_times_out_and_holds_up_no_task)
{
    world.mail_script = "hang";
    begin("tasks = ({ name = 'a'; fixed_rate = '50s'; mail_to = 'root'; command = 'fail'; });");
    pass(SEC(120));
    assert_starts("a", "0 50 100");
    assert_starts("@mail", "0 61");
    assert_trace(FINISHED, "@mail", "%r", "timeout");
}

START_TEST(a_chained_run_waits_while_its_task_is_paused)
{
    begin("tasks = ({ name = 'a'; delay = '1s'; on_success = ['b']; command = '0'; },"
          "         { name = 'b'; command = '0'; });");
    ck_assert(set_task_paused("b", true));
    pass(SEC(5));
    ck_assert(set_task_paused("b", false));
    pass(0);
    assert_starts("b", "5");
}

START_TEST(one_user_cannot_fill_the_mail_backlog)
{
    world.mail_script = "fail";
    begin("tasks = ({ name = 'flood'; fixed_rate = '10ms'; command = 'fail'; mail_to = 'user'; },"
          "{ name = 'backup'; delay = '20s'; command = 'fail'; mail_to = 'root'; });");
    struct config *config = engine_config(world.engine);
    config->tasks[0]->owner = 1000;
    config_unref(config);
    pass(SEC(21));
    ck_assert(strstr(trace(EVENT_SKIPPED, "@mail", "%o"), "flood"));
    ck_assert(!strstr(trace(EVENT_SKIPPED, "@mail", "%o"), "backup"));
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine: failure");
    TCase *tests = world_case(suite);
    tcase_add_test(tests, a_schedule_goes_on_after_a_failure_unless_told);
    tcase_add_test(tests, a_timeout_leaves_out_time_queued_and_ends_in_kill);
    tcase_add_test(tests, retries_back_off_hold_no_thread_and_alert_once);
    tcase_add_test(tests, a_cancelled_run_is_not_retried_and_alerts_nobody);
    tcase_add_test(tests, failures_at_once_each_get_their_alert);
    tcase_add_test(tests, a_hung_alert_times_out_and_its_backlog_is_bounded);
    tcase_add_test(tests, only_rejection_by_abort_is_a_failure);
    tcase_add_test(tests, overdue_fires_once_until_the_next_success);
    tcase_add_test(tests, mail_follows_mail_on);
    tcase_add_test(tests, a_hung_sendmail_times_out_and_holds_up_no_task);
    tcase_add_test(tests, a_chained_run_waits_while_its_task_is_paused);
    tcase_add_test(tests, one_user_cannot_fill_the_mail_backlog);
    return suite;
}
