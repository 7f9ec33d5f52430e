#include "engine/world.h"
#include "report/metrics.h"

/* Tasks t<first> to t<last>, all due at 1 s, in a pool with these keys. */
static void begin_burst(const char *pool, int first, int last, const char *script)
{
    g_autoptr(GString) config = g_string_new(NULL);
    g_string_printf(config, "pools = ({ name = 'p'; %s }); tasks = (", pool);
    for (int i = first; i <= last; i++)
        g_string_append_printf(
            config, "{ name = 't%d'; pool = 'p'; delay = '1s'; command = '%s'; },", i, script);
    begin(g_string_append(config, ");")->str);
    pass(SEC(30));
}

#define ONE_AND_ONE "core = 1; max = 1; queue_size = 1; "

START_TEST(abort_refuses_all_but_two)
{
    begin_burst(ONE_AND_ONE "on_reject = 'abort';", 0, 9, "1s");
    assert_trace(STARTED, NULL, "%n@%t", "t0@1 t1@2");
    assert_trace(REJECTED, NULL, "%n:%d", "t2:1 t3:1 t4:1 t5:1 t6:1 t7:1 t8:1 t9:1");
}

START_TEST(discard_oldest_keeps_the_first_and_the_last)
{
    begin_burst(ONE_AND_ONE "on_reject = 'discard_oldest';", 0, 9, "1s");
    assert_trace(STARTED, NULL, "%n", "t0 t9");
    assert_trace(REJECTED, NULL, "%n", "t1 t2 t3 t4 t5 t6 t7 t8");
}

START_TEST(caller_runs_runs_the_rest_outside_the_pool)
{
    begin_burst(ONE_AND_ONE "on_reject = 'caller_runs';", 0, 3, "1s");
    assert_trace(STARTED, NULL, "%n@%t:%h", "t0@1:p-1 t2@1:overflow-1 t3@1:overflow-2 t1@2:p-1");
    assert_trace(REJECTED, NULL, "%n:%p:%d", "t2:caller_runs:0 t3:caller_runs:0");
}

START_TEST(caller_runs_aborts_past_the_overflow_pool)
{
    begin_burst(ONE_AND_ONE "on_reject = 'caller_runs';", 1, 259, "1s");
    ck_assert_uint_eq(count_of(EVENT_STARTED, NULL), 258);
    assert_trace(REJECTED, "t259", "%p:%d", "abort:1");
}

START_TEST(block_waits_in_order)
{
    begin_burst(ONE_AND_ONE "on_reject = 'block';", 0, 4, "1s");
    assert_trace(STARTED, NULL, "%n@%t", "t0@1 t1@2 t2@3 t3@4 t4@5");
    assert_trace(REJECTED, NULL, "%n:%d", "t2:0 t3:0 t4:0");
}

START_TEST(admission_is_core_then_queue_then_max)
{
    begin_burst("core = 2; max = 5; queue_size = 3;", 1, 9, "1s");
    assert_trace(STARTED, NULL, "%n@%t", "t1@1 t2@1 t6@1 t7@1 t8@1 t3@2 t4@2 t5@2");
    assert_trace(REJECTED, NULL, "%n:%s", "t9:5/5/3/0");
}

START_TEST(grow_raises_max_up_to_its_limit)
{
    begin_burst("core = 2; max = 10; queue_size = 10; on_reject = 'grow'; grow_limit = 20;", 1, 31,
                "1s");
    ck_assert_uint_eq(count_of(EVENT_STARTED, NULL), 30);
    ck_assert_uint_eq(pool_named("p").max, 20);
    assert_trace(REJECTED, "t30", "%p:%d", "grow:0");
    assert_trace(REJECTED, "t31", "%p:%d", "abort:1");
}

START_TEST(a_priority_queue_drops_the_least_urgent_even_if_it_is_new)
{
    begin("pools = ({ name = 'p'; max = 1; queue = 'priority'; queue_size = 2;"
          "           on_reject = 'discard_oldest'; });"
          "defaults = { pool = 'p'; };"
          "tasks = ({ name = 'busy'; delay = '1s'; command = '1s'; },"
          "         { name = 'low'; priority = 1; delay = '1s'; command = '1s'; },"
          "         { name = 'middle'; priority = 5; delay = '1s'; command = '1s'; },"
          "         { name = 'lowest'; priority = 0; delay = '1s'; command = '1s'; },"
          "         { name = 'high'; priority = 9; delay = '1s'; command = '1s'; });");
    pass(SEC(9));
    assert_trace(STARTED, NULL, "%n", "busy high middle");
    assert_trace(REJECTED, NULL, "%n", "lowest low");
}

START_TEST(a_successor_gets_the_worker_that_its_predecessor_frees)
{
    begin("pools = ({ name = 'p'; max = 1; queue = 'direct'; });"
          "tasks = ({ name = 'a'; pool = 'p'; fixed_rate = '1s'; command = '2s'; });");
    pass(SEC(6));
    assert_starts("a", "0 2 4 6");
    assert_trace(REJECTED, NULL, "%n", "");
}

START_TEST(a_blocked_run_holds_back_its_own_schedule_alone)
{
    begin("pools = ({ name = 'p'; max = 1; queue = 'direct'; on_reject = 'block'; });"
          "tasks = ({ name = 'a'; pool = 'p'; fixed_rate = '1s'; overlap = 'allow';"
          "           command = 'hang'; },"
          "         { name = 'b'; fixed_rate = '1s'; command = '0'; });");
    pass(SEC(3));
    assert_trace(REJECTED, "a", "%t", "1");
    assert_trace(SKIPPED, "a", "%t:%r", "2:held_back 3:held_back");
    assert_starts("b", "0 1 2 3");
}

START_TEST(a_fixed_delay_goes_on_after_a_rejection)
{
    begin("pools = ({ name = 'p'; max = 1; queue = 'direct'; on_reject = 'discard'; });"
          "defaults = { pool = 'p'; };"
          "tasks = ({ name = 'busy'; delay = '0'; command = '3s'; },"
          "         { name = 'a'; fixed_delay = '2s'; command = '1s'; });");
    pass(SEC(7));
    assert_trace(REJECTED, "a", "%t", "0 2");
    assert_starts("a", "4 7");
}

START_TEST(runs_due_together_go_in_config_order)
{
    begin("pools = ({ name = 'p'; type = 'single'; }); defaults = { pool = 'p'; };"
          "tasks = ({ name = 'a'; fixed_rate = '1s'; command = '0'; },"
          "         { name = 'b'; fixed_rate = '2s'; command = '0'; });");
    pass(SEC(2));
    assert_trace(STARTED, NULL, "%n", "a b a a b");
}

START_TEST(lateness_is_logged)
{
    begin("pools = ({ name = 'p'; type = 'single'; }); defaults = { pool = 'p'; };"
          "tasks = ({ name = 'busy'; delay = '0'; command = '6s'; },"
          "         { name = 'a'; delay = '1s'; command = '0'; });");
    pass(SEC(9));
    assert_trace(STARTED, "a", "%t+%l", "6+5");

    struct status_view status;
    engine_status(world.engine, &status);
    g_autoptr(GArray) none = g_array_new(FALSE, FALSE, 1);
    g_autofree char *metrics = metrics_text(&status, none, none, NULL);
    ck_assert_ptr_nonnull(strstr(metrics, "tpoold_lateness_seconds_bucket{le=\"1\"} 1\n"
                                          "tpoold_lateness_seconds_bucket{le=\"10\"} 2\n"));
}

START_TEST(a_paused_pool_runs_nothing_even_under_caller_runs)
{
    begin("pools = ({ name = 'p'; " ONE_AND_ONE "on_reject = 'caller_runs'; });"
          "defaults = { pool = 'p'; };"
          "tasks = ({ name = 'a'; delay = '1s'; command = '1s'; },"
          "         { name = 'b'; delay = '1s'; command = '1s'; });");
    ck_assert(set_pool_paused("p", true));
    pass(SEC(5));
    ck_assert(set_pool_paused("p", false));
    pass(SEC(5));
    assert_trace(STARTED, NULL, "%n@%t", "a@5 b@6");
}

START_TEST(resizing_starts_queued_runs)
{
    begin_burst("max = 1;", 1, 3, "hang");
    ck_assert(engine_resize_pool(world.engine, "p", 3, -1, "tester", NULL));
    pass(0);
    assert_starts(NULL, "1 30 30");

    g_autofree char *error = NULL;
    ck_assert(!engine_resize_pool(world.engine, "p", 3, 2, "tester", &error));
    ck_assert_uint_eq(pool_named("p").max, 3);
}

START_TEST(a_resize_holds_until_a_stop_or_a_change_of_the_pool)
{
    begin("pools = ({ name = 'p'; threads = 1; });");
    ck_assert(engine_resize_pool(world.engine, "p", 3, -1, "tester", NULL));
    kill_daemon();
    start_daemon(0);
    restart_daemon();
    start_daemon(0);
    ck_assert_uint_eq(pool_named("p").max, 3);

    if (_i == 2)
        reload("pools = ({ name = 'p'; threads = 1; queue_size = 7; });");
    (_i == 0 ? stop_daemon : restart_daemon)();
    if (_i == 1)
        world.config = "pools = ({ name = 'p'; threads = 2; });";
    start_daemon(0);
    ck_assert_uint_eq(pool_named("p").max, _i == 1 ? 2 : 1);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine: admission");
    TCase *tests = world_case(suite);
    tcase_add_test(tests, abort_refuses_all_but_two);
    tcase_add_test(tests, discard_oldest_keeps_the_first_and_the_last);
    tcase_add_test(tests, caller_runs_runs_the_rest_outside_the_pool);
    tcase_add_test(tests, caller_runs_aborts_past_the_overflow_pool);
    tcase_add_test(tests, block_waits_in_order);
    tcase_add_test(tests, admission_is_core_then_queue_then_max);
    tcase_add_test(tests, grow_raises_max_up_to_its_limit);
    tcase_add_test(tests, a_priority_queue_drops_the_least_urgent_even_if_it_is_new);
    tcase_add_test(tests, a_successor_gets_the_worker_that_its_predecessor_frees);
    tcase_add_test(tests, a_blocked_run_holds_back_its_own_schedule_alone);
    tcase_add_test(tests, a_fixed_delay_goes_on_after_a_rejection);
    tcase_add_test(tests, runs_due_together_go_in_config_order);
    tcase_add_test(tests, lateness_is_logged);
    tcase_add_test(tests, a_paused_pool_runs_nothing_even_under_caller_runs);
    tcase_add_test(tests, resizing_starts_queued_runs);
    tcase_add_loop_test(tests, a_resize_holds_until_a_stop_or_a_change_of_the_pool, 0, 3);
    return suite;
}
