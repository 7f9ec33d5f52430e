/* Joins, locks, conditions and re-runs. */
#include "engine/world.h"

#define WIDE "pools = ({ name = 'default'; threads = 8; });"

static void begin_nightly(const char *dump_b)
{
    g_autofree char *config = g_strdup_printf(
        WIDE "tasks = ({ name = 'nightly'; params = { to = 's3'; }; },"
             "{ name = 'a'; after = 'nightly'; shared_locks = 'db'; command = '2s'; },"
             "{ name = 'b'; after = 'nightly'; shared_locks = 'db'; command = '%s'; },"
             "{ name = 'upload'; after = ['a', 'b']; command = '1s'; },"
             "{ name = 'prune'; after = 'upload'; command = '1s'; },"
             "{ name = 'vacuum'; locks = 'db'; command = '1s'; });",
        dump_b);
    begin(config);
}

static void (*const interruptions[])(void) = { kill_daemon, restart_daemon };

START_TEST(a_join_runs_once_when_all_have_succeeded)
{
    begin_nightly("5s");
    uint64_t flow = run_by_hand("nightly")->id;
    ck_assert_uint_eq(engine_unfinished(world.engine, flow), 4);
    pass(SEC(20));
    assert_trace(STARTED, NULL, "%n@%t", "nightly@0 a@0 b@0 upload@5 prune@6");
    ck_assert_uint_eq(engine_unfinished(world.engine, flow), 0);
}

START_TEST(a_flow_and_its_locks_outlive_the_daemon)
{
    begin_nightly("5s");
    run_by_hand("nightly");
    run_by_hand("vacuum");
    for (int second = 0; second < 8; second++) {
        pass(SEC(1));
        interruptions[_i]();
        start_daemon(0);
    }
    assert_trace(STARTED, NULL, "%n@%t", "nightly@0 a@0 b@0 vacuum@5 upload@5 prune@6");
}

START_TEST(a_failure_skips_the_rest_and_a_retry_resumes_there)
{
    begin_nightly("5s fail-on-1");
    uint64_t flow = run_by_hand("nightly")->id;
    pass(SEC(10));
    assert_trace(SKIPPED, NULL, "%n:%r:%b", "upload:dependency:3 prune:dependency:4");

    ck_assert_int_eq(retry_run(flow)->status, REQUEST_OK);
    ck_assert_int_eq(retry_run(flow)->status, REQUEST_REFUSED);
    pass(SEC(10));
    assert_trace(STARTED, NULL, "%n=%i.%a", "nightly=1.1 a=2.1 b=3.1 b=3.2 upload=4.1 prune=5.1");
    const struct event *last = &g_array_index(world.seen, struct seen, world.seen->len - 1).event;
    ck_assert_int_eq(last->scheduled, world.origin);
    ck_assert_str_eq(last->params[0], "to=s3");
    ck_assert_ptr_null(retry_run(flow));
}

START_TEST(a_first_run_that_is_retried_does_not_wait_for_its_own_flow)
{
    begin("tasks = ({ name = 'first'; command = '1s fail-on-1'; },"
          "{ name = 'step'; after = 'first'; command = '0'; });");
    run_by_hand("first");
    pass(SEC(5));
    retry_run(1);
    pass(SEC(5));
    assert_starts("step", "6");
}

START_TEST(a_retry_has_its_own_retries)
{
    begin("tasks = ({ name = 't'; command = 'fail'; retries = 1; retry_delay = '1s'; });");
    run_by_hand("t");
    pass(SEC(10));
    retry_run(1);
    pass(SEC(10));
    assert_trace(STARTED, "t", "%a@%t", "1@0 2@1 3@10 4@11");
}

START_TEST(a_step_run_by_hand_does_not_wait_for_ever)
{
    begin_nightly("5s");
    run_by_hand("a");
    pass(SEC(10));
    assert_trace(SKIPPED, NULL, "%n@%t", "upload@2 prune@2");
}

static const struct {
    const char *keys, *starts;
} overlaps[] = {
    { "fixed_rate = '2s'; overlap = 'skip';", "0 6" },
    { "fixed_rate = '2s'; overlap = 'wait';", "0 5 10" },
    { "fixed_rate = '4s'; overlap = 'replace';", "0 4 8" },
    { "fixed_delay = '2s';", "0 7" },
};

START_TEST(overlap_covers_the_whole_flow)
{
    g_autofree char *config = g_strdup_printf(
        "tasks = ({ name = 'first'; %s }, { name = 'step'; after = 'first'; command = '5s'; });",
        overlaps[_i].keys);
    begin(config);
    pass(SEC(3));
    restart_daemon();
    start_daemon(0);
    pass(SEC(8));
    assert_starts("step", overlaps[_i].starts);
}

START_TEST(a_cancel_ends_the_whole_flow)
{
    begin_nightly("5s");
    uint64_t flow = run_by_hand("nightly")->id;
    pass(SEC(3));
    ck_assert_uint_eq(engine_cancel(world.engine, flow, "tester"), 3);
    pass(SEC(10));
    assert_trace(FINISHED, NULL, "%n:%r",
                 "nightly:ok a:ok prune:cancelled upload:cancelled b:cancelled");
}

START_TEST(a_flow_keeps_its_shape_through_a_reload)
{
    begin_nightly("5s");
    run_by_hand("nightly");
    pass(SEC(1));
    reload(WIDE "tasks = ({ name = 'a'; command = '1s'; }, { name = 'b'; command = '1s'; },"
                "{ name = 'upload'; after = 'a'; command = '1s'; });");
    pass(SEC(10));
    assert_starts("upload", "5");
    assert_trace(SKIPPED, NULL, "%n:%r", "prune:removed");
}

START_TEST(a_submission_waits_for_a_whole_flow)
{
    begin_nightly("5s");
    submit("0", (struct order){ .after = run_by_hand("nightly")->id });
    pass(SEC(10));
    assert_starts("@submitted", "7");
}

START_TEST(shared_locks_do_not_starve_an_exclusive_one)
{
    begin(WIDE "tasks = ({ name = 'read'; fixed_rate = '2s'; overlap = 'allow';"
               "           shared_locks = 'db'; command = '3s'; },"
               "{ name = 'write'; delay = '3s'; locks = ['db', 'db']; command = '4s'; });");
    pass(SEC(4.5));
    g_autoptr(GArray) runs = engine_runs(world.engine, 0);
    const struct run_view *writer = &g_array_index(runs, struct run_view, 1), *reader = writer + 1;
    ck_assert_str_eq(writer->lock, "db");
    ck_assert(writer->blocked_by == 2 && reader->blocked_by == writer->id);
    pass(SEC(5));
    assert_trace(STARTED, NULL, "%n@%t", "read@0 read@2 write@5 read@9 read@9 read@9");
}

START_TEST(a_waiting_run_takes_the_locks_that_a_reload_gives_it)
{
    begin("pools = ({ name = 'one'; threads = 1; }); tasks = ({ name = 'holder'; locks = 'db';"
          "command = '9s'; }, { name = 't'; pool = 'one'; overlap = 'allow'; command = '2s'; });");
    run_by_hand("holder");
    run_by_hand("t");
    run_by_hand("t");
    reload("pools = ({ name = 'one'; threads = 1; }); tasks = ({ name = 'holder'; command = '0'; },"
           "{ name = 't'; pool = 'one'; locks = 'db'; overlap = 'allow'; command = '2s'; });");
    kill_daemon();
    start_daemon(0);
    pass(SEC(20));
    assert_starts("t", "0 9");
}

START_TEST(only_if_decides_once_and_outlives_the_daemon)
{
    begin("tasks = ({ name = 'yes'; only_if = '2s'; command = '1s fail'; retries = 1;"
          "           retry_delay = '1s'; },"
          "{ name = 'no'; only_if = '2s fail'; command = '0'; on_failure = 'yes'; });");
    run_by_hand("yes");
    run_by_hand("no");
    pass(SEC(1));
    interruptions[_i]();
    start_daemon(SEC(2));
    pass(SEC(10));
    assert_trace(STARTED, NULL, "%n@%t", "yes@3 yes@5");
    assert_trace(SKIPPED, NULL, "%n:%r", "no:condition");
}

START_TEST(a_frequent_run_with_a_condition_is_reported_after_a_kill_and_a_power_cut)
{
    begin("tasks = ({ name = 't'; fixed_rate = '30s'; only_if = '1s'; command = 'hang'; });");
    world.disk_is_slow = true;
    pass(SEC(2));
    kill_daemon();
    start_daemon(0);
    memory_store_flush(world.store);
    crash_daemon();
    start_daemon(0);
    assert_trace(FINISHED, "t", "%r", "lost");
}

START_TEST(a_listed_status_is_a_success)
{
    begin("tasks = ({ name = 'one'; command = 'fail'; success_status = [1, 24]; },"
          "{ name = 'two'; command = 'fail'; success_status = 2; });");
    run_by_hand("one");
    run_by_hand("two");
    assert_trace(FINISHED, NULL, "%n:%r", "one:ok two:failed");
}

START_TEST(a_backfill_goes_one_flow_at_a_time)
{
    begin(WIDE "tasks = ({ name = 'first'; overlap = 'allow'; command = '1s'; },"
               "{ name = 'step'; after = 'first'; overlap = 'allow'; command = '2s'; });");
    backfill("first", 3);
    for (int i = 0; i < 5; i++) {
        pass(SEC(1.25));
        kill_daemon();
        start_daemon(0);
    }
    pass(SEC(10));
    assert_trace(STARTED, "first", "%i@%t", "1@0 2@3 3@6");
}

START_TEST(steps_that_wait_for_room_keep_their_priority)
{
    begin("pools = ({ name = 'default'; threads = 1; queue = 'priority'; queue_size = 1; });"
          "tasks = ({ name = 'first'; }, { name = 'a'; after = 'first'; command = '1s'; },"
          "{ name = 'b'; after = 'first'; command = '1s'; },"
          "{ name = 'low'; after = 'first'; command = '1s'; },"
          "{ name = 'high'; after = 'first'; priority = 5; command = '1s'; });");
    run_by_hand("first");
    pass(SEC(10));
    ck_assert_uint_eq(count_of(EVENT_REJECTED, NULL), 0);
    ck_assert(g_str_has_suffix(trace(EVENT_STARTED, NULL, "%n"), " low"));
}

START_TEST(a_submission_has_its_retries)
{
    begin("");
    submit("fail,0", (struct order){ .batch = true, .retries = 2 });
    pass(MINUTES(5));
    assert_trace(STARTED, NULL, "%i.%a@%t", "2.1@0 3.1@0 2.2@10 2.3@30");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine: flows");
    TCase *tests = world_case(suite);
    tcase_add_test(tests, a_join_runs_once_when_all_have_succeeded);
    tcase_add_loop_test(tests, a_flow_and_its_locks_outlive_the_daemon, 0, 2);
    tcase_add_test(tests, a_failure_skips_the_rest_and_a_retry_resumes_there);
    tcase_add_test(tests, a_first_run_that_is_retried_does_not_wait_for_its_own_flow);
    tcase_add_test(tests, a_retry_has_its_own_retries);
    tcase_add_test(tests, a_step_run_by_hand_does_not_wait_for_ever);
    tcase_add_loop_test(tests, overlap_covers_the_whole_flow, 0, G_N_ELEMENTS(overlaps));
    tcase_add_test(tests, a_cancel_ends_the_whole_flow);
    tcase_add_test(tests, a_flow_keeps_its_shape_through_a_reload);
    tcase_add_test(tests, a_submission_waits_for_a_whole_flow);
    tcase_add_test(tests, shared_locks_do_not_starve_an_exclusive_one);
    tcase_add_test(tests, a_waiting_run_takes_the_locks_that_a_reload_gives_it);
    tcase_add_loop_test(tests, only_if_decides_once_and_outlives_the_daemon, 0, 2);
    tcase_add_test(tests, a_frequent_run_with_a_condition_is_reported_after_a_kill_and_a_power_cut);
    tcase_add_test(tests, a_listed_status_is_a_success);
    tcase_add_test(tests, a_backfill_goes_one_flow_at_a_time);
    tcase_add_test(tests, steps_that_wait_for_room_keep_their_priority);
    tcase_add_test(tests, a_submission_has_its_retries);
    return suite;
}
