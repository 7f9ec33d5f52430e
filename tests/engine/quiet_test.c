/* Quiet times, lists of cron expressions, pauses that end, and late starts. */
#include "engine/world.h"

#define MONDAY "2027-03-01T00:00:30Z"

static void begin_task(const char *keys)
{
    g_autofree char *config =
        g_strdup_printf("tasks = ({ name = 't'; command = '0'; timezone = 'UTC'; %s });", keys);
    begin_at(MONDAY, config);
}

static const struct {
    const char *keys, *starts;
} days[] = {
    { "cron = '0 */6 * * *'; not_during = '05:00..13:00';", "18:00:00 00:00:00" },
    { "cron = '0 */6 * * *'; not_during = '05:00..13:00'; when_quiet = 'postpone';",
      "13:00:00 18:00:00 00:00:00" },
    { "cron = '0 */6 * * *'; not_during = '05:00..18:00'; when_quiet = 'postpone';",
      "18:00:00 00:00:00" },
    { "fixed_delay = '10h'; not_during = '09:00..12:00'; when_quiet = 'postpone';",
      "00:00:30 12:00:00 22:00:00" },
    { "fixed_rate = '10h'; not_during = 'mon 09:00..12:00';", "00:00:30 20:00:30" },
    { "cron = ['30 9 * * *', '0 12,18 * * *', '0 18 * * mon'];", "09:30:00 12:00:00 18:00:00" },
};

START_TEST(a_day_goes_as_the_keys_say)
{
    begin_task(days[_i].keys);
    pass(HOURS(12.5));
    stop_daemon();
    start_daemon(0);
    pass(HOURS(11.5));
    assert_trace(STARTED, "t", "%w", days[_i].starts);
}

START_TEST(a_quiet_due_time_is_not_missed)
{
    begin_task(
        "cron = '@hourly'; missed = 'run_all'; not_during = ['02:00..04:00', '05:00..06:10'];");
    stop_daemon();
    start_daemon(HOURS(6.5));
    pass(SEC(1));
    assert_trace(SKIPPED, "t", "%r:%c", "quiet:4");
    assert_trace(MISSED, "t", "%c", "");
    ck_assert_uint_eq(count_of(EVENT_STARTED, "t"), 2);
}

START_TEST(a_missed_time_is_not_made_up_for_in_a_quiet_one)
{
    begin_task("cron = '0 2 * * *'; missed = 'run_once'; not_during = '09:00..17:00';");
    stop_daemon();
    start_daemon(HOURS(10));
    pass(HOURS(10));
    assert_trace(STARTED, "t", "%w", "17:00:00");
}

START_TEST(a_missed_time_keeps_its_jitter)
{
    begin_task("cron = '0 2 * * *'; missed = 'run_once'; jitter = '1h';");
    g_autoptr(GArray) tasks = engine_tasks(world.engine, "t");
    usec_t jitter = g_array_index(tasks, struct task_view, 0).conf->schedule.jitter;
    stop_daemon();
    start_daemon(HOURS(10));
    pass(jitter - 1);
    ck_assert_uint_eq(count_of(EVENT_STARTED, "t"), 0);
    pass(1);
    ck_assert_uint_eq(count_of(EVENT_STARTED, "t"), 1);
}

#define WATCHER(keys)                                                                    \
    "pools = ({ name = 'p'; type = 'single'; });"                                        \
    "tasks = ({ name = 't'; pool = 'p'; watch = '/in/*'; command = '40min'; timezone = " \
    "'UTC';" keys "});"

static void drop_four_files(void)
{
    const struct seen_file files[] = {
        { "/in/a", 1 }, { "/in/b", 1 }, { "/in/c", 1 }, { "/in/d", 1 }
    };
    g_autoptr(GArray) tasks = engine_tasks(world.engine, "t");
    ck_assert(engine_take_files(world.engine, g_array_index(tasks, struct task_view, 0).conf, files,
                                G_N_ELEMENTS(files)));
}

START_TEST(files_wait_out_a_quiet_time_in_order)
{
    begin_at(MONDAY, _i ? WATCHER("not_during = '01:00..05:00'; overlap = 'wait';")
                        : WATCHER("not_during = '01:00..05:00';"));
    drop_four_files();
    pass(HOURS(2));
    restart_daemon();
    start_daemon(0);
    pass(HOURS(10));
    assert_trace(STARTED, "t", "%i@%w", "1@00:00:30 2@00:40:30 3@05:00:00 4@05:40:00");
}

START_TEST(files_go_when_a_reload_ends_their_quiet_time)
{
    begin_at(MONDAY, WATCHER("not_during = 'mon..sun';"));
    drop_four_files();
    pass(HOURS(50));
    reload(WATCHER(""));
    pass(HOURS(1));
    assert_trace(STARTED, "t", "%i@%w", "1@02:00:30 2@02:40:30");
}

START_TEST(a_pause_ends_at_its_time_through_a_restart)
{
    begin("tasks = ({ name = 't'; fixed_rate = '10s'; initial_delay = '1s'; command = '0'; });");
    order_pause((struct pause_order){ _i ? "t" : NULL, _i ? NULL : "default", true,
                                      .until = world.origin + SEC(35) });
    pass(SEC(5));
    restart_daemon();
    start_daemon(0);
    pass(SEC(40));
    assert_starts("t", _i ? "41" : "35 41");
}

START_TEST(resuming_all_leaves_a_task_that_was_paused_by_name)
{
    begin("tasks = ({ name = 'broken'; delay = '5s'; command = '0'; },"
          "{ name = 'fine'; fixed_rate = '4s'; initial_delay = '1s'; command = '0'; });");
    set_task_paused("broken", true);
    ck_assert_uint_eq(order_pause((struct pause_order){ .paused = true }), 1);
    pass(SEC(2));
    ck_assert_uint_eq(order_pause((struct pause_order){ .paused = false }), 1);
    pass(SEC(4));
    assert_trace(STARTED, NULL, "%n@%t", "fine@5");
}

START_TEST(a_paused_pool_gathers_no_pile)
{
    begin_task("fixed_rate = '1s'; initial_delay = '1s'; overlap = 'allow';");
    set_pool_paused("default", true);
    pass(SEC(100.5));
    set_pool_paused("default", false);
    pass(0);
    assert_starts("t", "100.5");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine: quiet times");
    TCase *tests = world_case(suite);
    tcase_add_loop_test(tests, a_day_goes_as_the_keys_say, 0, G_N_ELEMENTS(days));
    tcase_add_test(tests, a_quiet_due_time_is_not_missed);
    tcase_add_test(tests, a_missed_time_is_not_made_up_for_in_a_quiet_one);
    tcase_add_test(tests, a_missed_time_keeps_its_jitter);
    tcase_add_loop_test(tests, files_wait_out_a_quiet_time_in_order, 0, 2);
    tcase_add_test(tests, files_go_when_a_reload_ends_their_quiet_time);
    tcase_add_loop_test(tests, a_pause_ends_at_its_time_through_a_restart, 0, 2);
    tcase_add_test(tests, resuming_all_leaves_a_task_that_was_paused_by_name);
    tcase_add_test(tests, a_paused_pool_gathers_no_pile);
    return suite;
}
