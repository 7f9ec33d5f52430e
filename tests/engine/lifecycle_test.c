/* Reloading, stopping, and starting again. */
#include "engine/world.h"

#define SINGLE "pools = ({ name = 'p'; type = 'single'; });"

START_TEST(a_reload_disturbs_nothing_that_is_unchanged)
{
#define TASKS                                                  \
    "{ name = 'long'; fixed_rate = '10s'; command = '60s'; }," \
    "{ name = 'tick'; fixed_rate = '1s'; command = '0'; },"    \
    "{ name = 'once'; delay = '0'; command = '0'; }"
    begin("tasks = (" TASKS ");");
    pass(SEC(1.5));
    ck_assert_str_eq(
        reload("tasks = ({ name = 'new'; delay = '1s'; command = '0'; },\n" TASKS ");"),
        "added task new");
    pass(SEC(2));
    assert_starts("tick", "0 1 2 3");
    assert_starts("new", "2.5");
    assert_starts("once", "0");
    stop_daemon();
    assert_trace(FINISHED, "long", "%t:%r", "60:ok");
}

START_TEST(a_changed_time_that_has_passed_waits_for_tomorrow)
{
    begin_at("2026-06-01T05:00:00Z", "tasks = ({ name = 'a'; cron = '35 5 * * *'; timezone = 'UTC';"
                                     " missed = 'run_once'; command = '0'; });");
    pass(MINUTES(337));
    ck_assert_str_eq(reload("tasks = ({ name = 'a'; cron = '35 6 * * *'; timezone = 'UTC';"
                            " missed = 'run_once'; command = '0'; });"),
                     "changed task a: cron");
    pass(HOURS(24));
    assert_trace(STARTED, "a", "%w", "05:35:00 06:35:00");
}

START_TEST(a_removed_pool_drains)
{
    begin(SINGLE "defaults = { pool = 'p'; };"
                 "tasks = ({ name = 'a'; delay = '0'; command = '2s'; },"
                 "         { name = 'b'; delay = '0'; command = '2s'; });");
    ck_assert_str_eq(reload(""), "removed pool p; removed task a; removed task b");
    ck_assert(pool_named("p").draining);
    pass(SEC(9));
    assert_trace(FINISHED, NULL, "%n@%t:%r", "a@2:ok b@4:ok");
    assert_trace(POOL_TERMINATED, NULL, "%P@%t", "p@4");
    ck_assert_ptr_null(pool_named("p").name);
}

START_TEST(removing_and_adding_a_running_task_doubles_nothing)
{
    const char *config = "tasks = ({ name = 'a'; fixed_rate = '1h'; command = '5s'; });";
    begin(config);
    reload("");
    reload(config);
    pass(SEC(9));
    assert_starts("a", "0 5");
}

START_TEST(a_shrunken_queue_drops_nothing)
{
#define BURST                                                \
    "defaults = { pool = 'p'; };"                            \
    "tasks = ({ name = 'a'; delay = '0'; command = '1s'; }," \
    "         { name = 'b'; delay = '0'; command = '1s'; }," \
    "         { name = 'c'; delay = '0'; command = '1s'; });"
    begin(SINGLE BURST);
    reload("pools = ({ name = 'p'; max = 1; queue = 'direct'; thread_name = 'new'; });" BURST);
    pass(SEC(9));
    assert_trace(STARTED, NULL, "%n@%t", "a@0 b@1 c@2");
    ck_assert(g_str_has_prefix(trace(EVENT_STARTED, "c", "%h"), "new-"));
}

START_TEST(a_disabled_task_misses_nothing)
{
#define HOURLY(enabled)                                                                 \
    "tasks = ({ name = 'a'; cron = '0 * * * *'; timezone = 'UTC'; missed = 'run_once';" \
    " enabled = " #enabled "; command = '0'; });"
    begin(HOURLY(true));
    reload(HOURLY(false));
    pass(MINUTES(150));
    reload(HOURLY(true));
    pass(HOURS(1));
    assert_trace(STARTED, "a", "%w", "03:00:00");
    assert_trace(MISSED, "a", "%c", "");
}

START_TEST(a_stop_waits_then_terms_then_kills_and_alerts_at_the_next_start)
{
    begin(SINGLE "stop_timeout = '5s';"
                 "tasks = ({ name = 'a'; pool = 'p'; at = '2026-06-01T00:00:01Z'; retries = 1;"
                 "           on_failure = ['alert']; command = 'hang deaf'; },"
                 " { name = 'queued'; pool = 'p'; at = '2026-06-01T00:00:01Z'; command = '0'; },"
                 " { name = 'alert'; command = '0'; });");
    pass(SEC(1));
    stop_daemon();
    assert_trace(FINISHED, NULL, "%n@%t:%r", "a@16:interrupted");
    assert_trace(REJECTED, NULL, "%n:%r:%d", "queued:shutdown:1 alert:shutdown:0");
    start_daemon(SEC(4));
    pass(HOURS(1));
    assert_starts("a", "1");
    assert_starts("alert", "20");
    assert_starts("queued", "20");
}

START_TEST(a_second_stop_skips_the_wait)
{
    begin("tasks = ({ name = 'a'; delay = '0'; command = 'hang'; });");
    engine_stop(world.engine);
    pass(SEC(1));
    stop_daemon();
    assert_trace(FINISHED, "a", "%t:%r", "1:interrupted");
}

#define MINUTELY                                                                             \
    "tasks = ({ name = 'a'; cron = '* * * * *'; on_failure = ['alert']; command = '50s'; }," \
    "         { name = 'alert'; command = '0'; });"

START_TEST(a_crash_loses_the_run_and_does_not_repeat_it)
{
    begin(MINUTELY);
    pass(SEC(70));
    memory_store_flush(world.store);
    crash_daemon();
    start_daemon(SEC(1));
    pass(SEC(50));
    assert_trace(FINISHED, "a", "%t:%r", "71:lost");
    assert_starts("a", "60 120");
    assert_starts("alert", "71");
}

START_TEST(a_chained_run_and_a_retry_outlive_a_crash)
{
    begin(SINGLE "tasks = ("
                 " { name = 'busy'; pool = 'p'; command = 'hang'; },"
                 " { name = 'dump'; on_failure = ['upload']; command = 'say-file fail'; },"
                 " { name = 'upload'; pool = 'p'; command = '0'; },"
                 " { name = 'flaky'; retries = 1; command = 'fail-on-1'; });");
    run_by_hand("busy");
    run_by_hand("dump");
    run_by_hand("flaky");
    crash_daemon();
    start_daemon(SEC(3));
    pass(MINUTES(1));
    stop_daemon();
    start_daemon(0);
    assert_starts("upload", "3");
    ck_assert_str_eq(g_hash_table_lookup(world.inputs, "upload"), "file\n");
    assert_trace(STARTED, "flaky", "%a@%t", "1@0 2@10");
}

START_TEST(what_is_owed_to_a_task_that_is_gone_is_logged)
{
    begin("tasks = ({ name = 'a'; delay = '0'; retries = 1; command = 'fail'; });");
    stop_daemon();
    world.config = "";
    start_daemon(0);
    assert_trace(SKIPPED, "a", "%r", "removed");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine: lifecycle");
    TCase *tests = world_case(suite);
    tcase_add_test(tests, a_reload_disturbs_nothing_that_is_unchanged);
    tcase_add_test(tests, a_changed_time_that_has_passed_waits_for_tomorrow);
    tcase_add_test(tests, a_removed_pool_drains);
    tcase_add_test(tests, removing_and_adding_a_running_task_doubles_nothing);
    tcase_add_test(tests, a_shrunken_queue_drops_nothing);
    tcase_add_test(tests, a_disabled_task_misses_nothing);
    tcase_add_test(tests, a_stop_waits_then_terms_then_kills_and_alerts_at_the_next_start);
    tcase_add_test(tests, a_second_stop_skips_the_wait);
    tcase_add_test(tests, a_crash_loses_the_run_and_does_not_repeat_it);
    tcase_add_test(tests, a_chained_run_and_a_retry_outlive_a_crash);
    tcase_add_test(tests, what_is_owed_to_a_task_that_is_gone_is_logged);
    return suite;
}
