/* What is told of things that go wrong, to whom and when. */
#include "engine/world.h"

#include <jansson.h>
#include <string.h>

#define HOOK "alerts = { webhook = 'https://example.org/hook'; };"
#define TASK(keys) "tasks = ({ name = 'a'; " keys " });"

static GString *heard;

/* Notes "SECOND:STATE:TASK:REASON", with "*COUNT" for a burst, or "SECOND:TO:SUBJECT" of a mail. */
static void overhear(const char *task, const char *message)
{
    g_string_append_printf(heard, "%s%" G_GINT64_FORMAT ":", heard->len ? " " : "",
                           (rehearsal_wall(world.rehearsal) - world.origin) / USEC_SEC);
    if (g_str_equal(task, "@mail")) {
        const char *to = message + strlen("To: ");
        const char *subject = strstr(strstr(message, "tpoold on "), ": ") + 2;
        g_string_append_printf(heard, "%.*s:%.*s", (int)strcspn(to, "\n"), to,
                               (int)strcspn(subject, "\n"), subject);
        return;
    }
    json_auto_t *json = json_loads(message, 0, NULL);
    const char *state, *name, *reason;
    int count;
    ck_assert_int_eq(json_unpack(json, "{ss ss ss si}", "state", &state, "task", &name, "reason",
                                 &reason, "count", &count),
                     0);
    g_string_append_printf(heard, "%s:%s:%s", state, name, reason);
    if (count > 1)
        g_string_append_printf(heard, "*%d", count);
}

static void listen_in(void)
{
    heard = g_string_new(NULL);
    world.overhear = overhear;
}

static void stop_listening(void)
{
    g_string_free(heard, TRUE);
}

#define assert_heard(expected) ck_assert_str_eq(heard->str, expected)

static void assert_listed(unsigned count)
{
    g_autoptr(GArray) alerts = engine_alerts(world.engine, SIZE_MAX);
    ck_assert_uint_eq(alerts->len, count);
}

static const struct {
    const char *config, *heard;
} kinds[] = {
    { HOOK TASK("fixed_rate = '100s'; retries = 1; command = 'fail-on-1 fail-on-2 fail-on-3 "
                "fail-on-4';"),
      "11:failing:a:failed 201:recovered:a:failed" },
    { HOOK TASK("fixed_rate = '100s'; retries = 1; command = 'fail-on-1';"), "" },
    { HOOK TASK("fixed_rate = '100s'; initial_delay = '100s'; expect_success = '50s'; "
                "command = '0';"),
      "51:failing:a:overdue 101:recovered:a:overdue 151:failing:a:overdue" },
    { HOOK "pools = ({ name = 'p'; threads = 1; queue = 'direct'; on_reject = 'discard'; });"
           "tasks = ({ name = 'hog'; pool = 'p'; delay = '0'; command = '50s'; },"
           "         { name = 'a'; pool = 'p'; fixed_rate = '20s'; command = '0'; });",
      "1:failing:a:dropped 61:recovered:a:dropped" },
    { HOOK TASK("fixed_delay = '10s'; command = '100s';"),
      "51:failing:a:stuck 101:recovered:a:stuck" },
    { HOOK TASK("fixed_rate = '10s'; alerts = false; command = 'fail';"), "" },
    { "alerts = { mail_to = 'root'; };" TASK("fixed_rate = '100s'; command = 'fail-on-1';"),
      "1:root:a: failed 101:root:a: recovered" },
    { HOOK TASK("delay = '0'; alerts = { mail_to = 'team'; }; command = 'fail';"),
      "1:team:a: failed" },
    { "alerts = { task = 'page'; }; tasks = ({ name = 'page'; command = 'fail-on-1'; },"
      " { name = 'a'; delay = '0'; command = 'fail'; });",
      "1:failing:a:failed 11:failing:a:failed" },
};

START_TEST(each_kind_is_told_once_and_so_is_its_end)
{
    begin(kinds[_i].config);
    pass(SEC(300));
    assert_heard(kinds[_i].heard);
}

START_TEST(a_timeout_is_told_and_a_cancel_is_not)
{
    begin(HOOK TASK("timeout = '5s'; command = 'hang';"));
    engine_cancel(world.engine, run_by_hand("a")->id, "tester");
    pass(SEC(10));
    run_by_hand("a");
    pass(SEC(10));
    reload(HOOK TASK("command = '0';"));
    run_by_hand("a");
    pass(SEC(10));
    assert_heard("16:failing:a:timeout 21:recovered:a:timeout");
}

START_TEST(a_missed_time_is_told_unless_it_is_made_up)
{
    begin(HOOK "tasks = ({ name = 'a'; cron = '0 1 * * *'; timezone = 'UTC'; mail_to = 'me'; "
               "command = '0'; },"
               " { name = 'b'; cron = '0 1 * * *'; timezone = 'UTC'; missed = 'run_once'; "
               "command = '0'; });");
    stop_daemon();
    start_daemon(HOURS(2));
    pass(HOURS(24));
    assert_heard("7201:failing:a:missed 7201:me:a: missed "
                 "90001:recovered:a:missed 90001:me:a: recovered");
}

START_TEST(a_run_is_stuck_at_five_times_its_usual)
{
    begin(TASK("fixed_rate = '60s'; mail_to = 'me'; command = '50s';"));
    pass(SEC(55));
    restart_daemon();
    start_daemon(0);
    reload(TASK("fixed_rate = '60s'; mail_to = 'me'; command = '400s';"));
    pass(SEC(100));
    reload(TASK("fixed_rate = '60s'; mail_to = 'me'; command = '0';"));
    pass(HOURS(1));
    assert_heard("361:me:a: stuck 461:me:a: recovered");
}

START_TEST(a_first_run_that_hangs_is_stuck_and_so_is_what_waits_behind_it)
{
    begin(HOOK "pools = ({ name = 'p'; type = 'single'; });"
               "tasks = ({ name = 'a'; pool = 'p'; fixed_rate = '1d'; command = 'hang'; },"
               "         { name = 'b'; pool = 'p'; fixed_rate = '1d'; command = '0'; });");
    pass(HOURS(30));
    assert_heard("86401:failing:a:stuck*2");
}

START_TEST(a_step_that_hangs_holds_up_its_flow_and_is_stuck)
{
    begin(HOOK "tasks = ({ name = 'nightly'; fixed_rate = '1d'; },"
               "         { name = 'dump'; after = 'nightly'; command = '30h'; });");
    pass(HOURS(40));
    assert_heard("86401:failing:dump:stuck 108001:recovered:dump:stuck");
}

START_TEST(a_task_that_always_overruns_is_not_stuck)
{
    begin(HOOK TASK("fixed_rate = '60s'; command = '200s';"));
    pass(HOURS(2));
    assert_heard("");
}

START_TEST(a_submission_recovers_by_a_retry_or_else_lapses)
{
    begin(HOOK);
    submit("fail-on-1,0", (struct order){ .pool = "submitted", .batch = true });
    pass(SEC(10));
    assert_listed(1);
    retry_failed();
    pass(SEC(10));
    submit("fail", (struct order){ .pool = "submitted" });
    pass(HOURS(50));
    assert_listed(0);
    assert_heard("1:failing:@submitted:1:submitted 11:recovered:@submitted:1:submitted "
                 "21:failing:@submitted:6:submitted");
}

static unsigned stored_alerts(void)
{
    memory_store_flush(world.store);
    struct saved saved = memory_store_load(world.store);
    unsigned count = saved.alerts->len;
    saved_clear(&saved);
    return count;
}

START_TEST(nothing_is_kept_of_a_submission_whose_recovery_is_told)
{
    begin(HOOK);
    submit("fail-on-1", (struct order){ .pool = "submitted" });
    pass(SEC(10));
    ck_assert_uint_eq(stored_alerts(), 1);
    retry_failed();
    pass(SEC(10));
    ck_assert_uint_eq(stored_alerts(), 0);
}

START_TEST(every_failed_submission_is_told_and_only_the_latest_are_kept)
{
    begin(_i ? HOOK : "");
    for (int i = 0; i < 250; i++) {
        submit("fail", (struct order){ .pool = "submitted" });
        pass(0);
    }
    pass(SEC(10));
    assert_heard(_i ? "1:failing:@submitted:1:submitted*250" : "");
    ck_assert_uint_eq(stored_alerts(), 100);
    g_autoptr(GArray) alerts = engine_alerts(world.engine, 1);
    ck_assert_str_eq(g_array_index(alerts, struct alert_record, 0).name, "@submitted:151");

    crash_daemon();
    start_daemon(SEC(1));
    submit("fail", (struct order){ .pool = "submitted" });
    pass(SEC(10));
    assert_listed(100);
}

START_TEST(reminders_keep_their_time_across_a_crash)
{
    begin("alerts = { webhook = 'https://example.org'; remind = '1h'; };" TASK(
        "fixed_rate = '10min'; command = 'fail';"));
    pass(MINUTES(45));
    memory_store_flush(world.store);
    crash_daemon();
    start_daemon(SEC(1));
    assert_listed(1);
    pass(MINUTES(90));
    assert_heard("1:failing:a:failed 3602:failing:a:failed 7203:failing:a:failed");
}

START_TEST(reminders_go_on_after_a_clock_that_was_years_ahead)
{
    begin(
        "alerts = { webhook = 'https://example.org'; remind = '1h'; };" TASK("command = 'fail';"));
    step_clock(HOURS(100000));
    run_by_hand("a");
    pass(SEC(10));
    step_clock(-HOURS(100000));
    pass(MINUTES(150));
    assert_heard("1:failing:a:failed 7202:failing:a:failed");
}

START_TEST(a_due_time_that_a_stop_drops_from_a_queue_is_made_up_or_told)
{
    begin(HOOK "pools = ({ name = 'p'; type = 'single'; });"
               "defaults = { pool = 'p'; timezone = 'UTC'; };"
               "tasks = ({ name = 'hog'; cron = '0 1 * * *'; command = 'hang'; },"
               " { name = 'a'; cron = '0 1 * * *'; command = '0'; },"
               " { name = 'b'; cron = '0 1 * * *'; missed = 'run_once'; command = '0'; });");
    pass(HOURS(2));
    stop_daemon();
    start_daemon(MINUTES(1));
    pass(MINUTES(1));
    assert_trace(STARTED, NULL, "%n", "hog b @webhook");
    assert_trace(MISSED, NULL, "%n", "a");
    assert_listed(2);
}

START_TEST(a_task_that_flaps_is_told_of_three_times_and_once_when_it_settles)
{
    begin(HOOK TASK("command = '0';"));
    for (int i = 0; i < 100; i++) {
        reload(i % 2 ? HOOK TASK("command = '0';") : HOOK TASK("command = 'fail';"));
        run_by_hand("a");
        pass(SEC(10));
    }
    pass(HOURS(1));
    assert_heard("1:failing:a:failed 11:recovered:a:failed 21:failing:a:failed "
                 "1891:recovered:a:failed");
}

START_TEST(a_failure_that_is_over_at_once_is_still_told)
{
    begin(HOOK TASK("fixed_rate = '100ms'; command = 'fail-on-1';"));
    pass(SEC(5));
    assert_heard("1:failing:a:failed 2:recovered:a:failed");
}

static char *many_failing(int spacing_ms)
{
    GString *config = g_string_new(HOOK "tasks = (");
    for (int i = 0; i < 1000; i++)
        g_string_append_printf(config, "{ name = 't%d'; delay = '%dms'; command = 'fail'; },", i,
                               i * spacing_ms);
    return g_string_free(g_string_append(config, ");"), FALSE);
}

START_TEST(a_burst_is_one_message)
{
    g_autofree char *config = many_failing(5);
    begin(config);
    pass(HOURS(1));
    assert_heard("5:failing:t0:failed*1000");
    assert_listed(1000);
}

START_TEST(a_storm_slows_to_a_message_a_minute)
{
    g_autofree char *config = many_failing(1200);
    begin(config);
    pass(HOURS(1));
    ck_assert_uint_le(count_of(EVENT_STARTED, "@webhook"), 10 + 20);
    g_autoptr(GArray) alerts = engine_alerts(world.engine, SIZE_MAX);
    for (unsigned i = 0; i < 1000; i++)
        ck_assert(g_array_index(alerts, struct alert_record, i).told_at);
}

START_TEST(news_that_a_stop_cuts_off_goes_out_at_the_next_start)
{
    begin(HOOK TASK("command = 'fail';"));
    run_by_hand("a");
    stop_daemon();
    start_daemon(SEC(100));
    pass(SEC(10));
    assert_heard("101:failing:a:failed");
}

START_TEST(a_message_that_a_power_cut_interrupts_goes_again)
{
    begin(HOOK TASK("command = 'fail';"));
    run_by_hand("a");
    pass(SEC(1.5));
    crash_daemon();
    start_daemon(SEC(100));
    pass(SEC(10));
    assert_heard("1:failing:a:failed 102:failing:a:failed");
}

START_TEST(a_failing_route_is_told_of_by_the_others_and_given_up_after_three_days)
{
    world.mail_script = "fail";
    begin("alerts = { mail_to = 'root'; task = 'page'; remind = 0; };"
          "tasks = ({ name = 'page'; command = '0'; },"
          "         { name = 'a'; delay = '0'; command = 'fail'; });");
    pass(HOURS(71));
    assert_trace(STARTED, "page", "%t=%o", "1=a: failed 17=@mail: failed");
    g_autoptr(GArray) before = engine_runs(world.engine, 0);
    ck_assert_uint_eq(before->len, 1);
    pass(HOURS(2));
    g_autoptr(GArray) after = engine_runs(world.engine, 0);
    ck_assert_uint_eq(after->len, 0);
}

START_TEST(routes_that_a_reload_adds_hear_of_what_is_still_wrong)
{
    begin(TASK("delay = '0'; command = 'fail';"));
    pass(SEC(10));
    reload(HOOK TASK("delay = '0'; command = 'fail';"));
    pass(SEC(10));
    reload(HOOK);
    pass(SEC(10));
    assert_heard("11:failing:a:failed 21:recovered:a:failed");
    assert_listed(0);
}

START_TEST(trouble_that_a_new_daemon_does_not_find_has_recovered)
{
    begin(HOOK);
    engine_alert(world.engine, "@disk", ALERT_TROUBLE, "it is full");
    engine_alert(world.engine, "@fleet", ALERT_TROUBLE, "it is away");
    pass(SEC(10));
    restart_daemon();
    start_daemon(0);
    engine_alert(world.engine, "@fleet", ALERT_TROUBLE, "it is away");
    pass(HOURS(1));
    assert_heard("1:failing:@disk:trouble*2 71:recovered:@disk:trouble");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine: alerts");
    TCase *tests = world_case(suite);
    tcase_add_checked_fixture(tests, listen_in, stop_listening);
    tcase_add_loop_test(tests, each_kind_is_told_once_and_so_is_its_end, 0, G_N_ELEMENTS(kinds));
    tcase_add_test(tests, a_timeout_is_told_and_a_cancel_is_not);
    tcase_add_test(tests, a_missed_time_is_told_unless_it_is_made_up);
    tcase_add_test(tests, a_run_is_stuck_at_five_times_its_usual);
    tcase_add_test(tests, a_first_run_that_hangs_is_stuck_and_so_is_what_waits_behind_it);
    tcase_add_test(tests, a_step_that_hangs_holds_up_its_flow_and_is_stuck);
    tcase_add_test(tests, a_task_that_always_overruns_is_not_stuck);
    tcase_add_test(tests, a_submission_recovers_by_a_retry_or_else_lapses);
    tcase_add_test(tests, nothing_is_kept_of_a_submission_whose_recovery_is_told);
    tcase_add_loop_test(tests, every_failed_submission_is_told_and_only_the_latest_are_kept, 0, 2);
    tcase_add_test(tests, reminders_keep_their_time_across_a_crash);
    tcase_add_test(tests, reminders_go_on_after_a_clock_that_was_years_ahead);
    tcase_add_test(tests, a_due_time_that_a_stop_drops_from_a_queue_is_made_up_or_told);
    tcase_add_test(tests, a_task_that_flaps_is_told_of_three_times_and_once_when_it_settles);
    tcase_add_test(tests, a_failure_that_is_over_at_once_is_still_told);
    tcase_add_test(tests, a_burst_is_one_message);
    tcase_add_test(tests, a_storm_slows_to_a_message_a_minute);
    tcase_add_test(tests, news_that_a_stop_cuts_off_goes_out_at_the_next_start);
    tcase_add_test(tests, a_message_that_a_power_cut_interrupts_goes_again);
    tcase_add_test(tests, a_failing_route_is_told_of_by_the_others_and_given_up_after_three_days);
    tcase_add_test(tests, routes_that_a_reload_adds_hear_of_what_is_still_wrong);
    tcase_add_test(tests, trouble_that_a_new_daemon_does_not_find_has_recovered);
    return suite;
}
