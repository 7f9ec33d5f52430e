#include "engine/world.h"

#define TIGHT(policy) \
    "pools = ({ name = 'p'; max = 1; queue_size = 1; on_reject = '" policy "'; });"

static const struct order in_p = { .pool = "p" };
static const struct order batch_in_p = { .pool = "p", .batch = true };

START_TEST(the_answer_says_when_a_run_is_rejected)
{
    begin(TIGHT("abort"));
    ck_assert_int_eq(submit("1s", in_p)->status, REQUEST_OK);
    ck_assert_int_eq(submit("1s", in_p)->status, REQUEST_OK);
    ck_assert_int_eq(submit("1s", in_p)->status, REQUEST_REJECTED);
    ck_assert_int_eq(submit("1s", (struct order){ .pool = "none" })->status, REQUEST_REFUSED);
}

START_TEST(block_holds_the_answer_until_there_is_room)
{
    begin(TIGHT("block"));
    submit("1s", in_p);
    submit("1s", in_p);
    const struct request_result *answer = submit("1s", in_p);
    ck_assert_int_eq((int)answer->status, -1);
    pass(SEC(1));
    ck_assert_int_eq(answer->status, REQUEST_OK);
}

START_TEST(caller_runs_holds_the_client)
{
    begin(TIGHT("caller_runs"));
    submit("1s", in_p);
    ck_assert(!submit("1s", in_p)->holds_client);
    ck_assert(submit("1s", in_p)->holds_client);
}

START_TEST(a_run_that_cannot_be_stored_is_refused_and_never_runs)
{
    begin("");
    const struct request_result *answer = submit("0", (struct order){ .store_error = "disk full" });
    ck_assert_int_eq(answer->status, REQUEST_REFUSED);
    ck_assert_ptr_nonnull(strstr(answer->error, "disk full"));
    stop_daemon();
    start_daemon(0);
    assert_starts(NULL, "");
}

START_TEST(cancelling_a_queued_run_frees_its_place_at_once)
{
    begin(TIGHT("abort"));
    submit("1s", in_p);
    engine_cancel(world.engine, submit("1s", in_p)->id, "tester");
    ck_assert_int_eq(submit("1s", in_p)->status, REQUEST_OK);
    pass(SEC(5));
    assert_trace(FINISHED, NULL, "%i:%r", "2:cancelled 1:ok 3:ok");
}

START_TEST(a_batch_is_fed_in_order_and_gets_no_other_run_rejected)
{
    begin(TIGHT("abort") "tasks = ({ name = 'a'; pool = 'p'; delay = '500ms'; command = '1s'; });");
    uint64_t batch = submit("1s,1s,1s,1s", batch_in_p)->id;
    ck_assert_uint_eq(engine_unfinished(world.engine, batch), 4);
    pass(SEC(9));
    assert_trace(STARTED, NULL, "%i@%t", "2@0 6@1 3@2 4@3 5@4");
    assert_trace(REJECTED, NULL, "%i", "");
}

START_TEST(fail_fast_cancels_the_rest_and_retry_runs_them_again)
{
    begin("pools = ({ name = 'p'; max = 2; queue_size = 1; });");
    submit("0,1s fail-on-2,5s,5s,5s", (struct order){ "p", .batch = true, .fail_fast = true });
    pass(SEC(1));
    assert_trace(FINISHED, NULL, "%i:%r", "2:ok 3:failed 6:cancelled 5:cancelled 4:cancelled");
    ck_assert_uint_eq(retry_failed()->id, 1);
    pass(SEC(20));
    assert_trace(STARTED, NULL, "%i.%a", "2.1 3.1 4.1 3.2 4.2 5.2 6.2");
    ck_assert_int_eq(retry_failed()->status, REQUEST_REFUSED);
}

START_TEST(a_large_batch_that_fails_fast_starts_nothing_more_even_across_a_stop)
{
    begin(TIGHT("abort"));
    g_autoptr(GString) scripts = g_string_new("1s fail");
    for (int i = 0; i < 3000; i++)
        g_string_append(scripts, ",0");
    submit(scripts->str, (struct order){ "p", .batch = true, .fail_fast = true });
    pass(SEC(1));
    if (_i) {
        stop_daemon();
        start_daemon(0);
    }
    pass(SEC(1));
    assert_starts(NULL, "0");
    ck_assert_uint_eq(count_of(EVENT_FINISHED, NULL), 3001);
}

START_TEST(after_waits_for_success)
{
    begin("");
    uint64_t good = submit("1s", (struct order){ 0 })->id;
    uint64_t bad = submit("2s fail", (struct order){ .after = good })->id;
    uint64_t never = submit("0", (struct order){ .after = bad })->id;
    submit("0", (struct order){ .after = never });
    pass(SEC(9));
    assert_trace(STARTED, NULL, "%i@%t", "1@0 2@1");
    assert_trace(SKIPPED, NULL, "%i:%r:%b", "3:dependency:2 4:dependency:3");
    ck_assert_int_eq(submit("0", (struct order){ .after = good })->status, REQUEST_AFTER_ENDED);
}

START_TEST(after_a_batch_waits_for_all_of_it)
{
    begin(TIGHT("abort"));
    submit("0", (struct order){ .after = submit("1s,1s,1s", batch_in_p)->id });
    pass(SEC(9));
    assert_starts(NULL, "0 1 2 3");
}

START_TEST(a_time_to_start_at_follows_the_wall_clock_across_a_restart)
{
    begin("");
    submit("hang", (struct order){ .at = world.origin + HOURS(2), .timeout = MINUTES(1) });
    crash_daemon();
    start_daemon(MINUTES(10));
    step_clock(HOURS(1));
    pass(HOURS(3));
    assert_trace(FINISHED, NULL, "%w:%r", "02:01:00:timeout");
}

START_TEST(after_a_crash_owed_runs_wait_for_room_and_started_ones_are_lost)
{
    begin("pools = ({ name = 'p'; max = 1; queue_size = 9; });");
    uint64_t started = submit("5s", in_p)->id;
    for (int i = 0; i < 3; i++)
        submit("1s", in_p);
    submit("0", (struct order){ .after = started });
    crash_daemon();
    world.config = TIGHT("abort");
    start_daemon(0);
    pass(SEC(9));
    assert_trace(FINISHED, NULL, "%i:%r", "1:lost 2:ok 3:ok 4:ok");
    assert_trace(SKIPPED, NULL, "%i", "5");
}

START_TEST(a_stop_keeps_a_batch_and_logs_it_once)
{
    begin(TIGHT("abort"));
    submit("1s,1s,1s,1s", batch_in_p);
    stop_daemon();
    assert_trace(REJECTED, NULL, "%r:%c:%d", "shutdown:3:0");
    start_daemon(0);
    pass(SEC(9));
    assert_trace(FINISHED, NULL, "%i:%r", "2:ok 3:ok 4:ok 5:ok");
}

static const char *many(int count, const char *script)
{
    static char scripts[64 << 10];
    char *end = scripts;
    for (int i = 0; i < count; i++)
        end = g_stpcpy(g_stpcpy(end, i ? "," : ""), script);
    return scripts;
}

START_TEST(large_batches_and_a_single_run_keep_their_order)
{
    begin("pools = ({ name = 'p'; max = 1; queue = 'unbounded'; });");
    submit(many(2500, "1s"), batch_in_p);
    submit(many(700, "1s"), batch_in_p);
    const struct request_result *last = submit("1s", in_p);
    pass(HOURS(1));
    ck_assert_uint_eq(last->id, 3203);
    ck_assert_uint_eq(count_of(EVENT_STARTED, NULL), 3201);
    uint64_t latest = 0;
    for (unsigned i = 0; i < world.seen->len; i++) {
        const struct event *event = &g_array_index(world.seen, struct seen, i).event;
        if (event->kind == EVENT_STARTED) {
            ck_assert_uint_gt(event->run, latest);
            latest = event->run;
        }
    }
}

START_TEST(batches_that_wait_for_room_keep_their_order)
{
    begin(TIGHT("abort"));
    submit("1s,1s,1s,1s", batch_in_p);
    submit("1s,1s", batch_in_p);
    pass(SEC(9));
    assert_trace(STARTED, NULL, "%i", "2 3 4 5 7 8");
}

START_TEST(a_command_far_down_a_batch_is_a_run_like_any_other)
{
    begin(TIGHT("abort"));
    submit(many(9, "1s"), batch_in_p);
    ck_assert_uint_eq(pool_named("p").blocked, 7);
    ck_assert_uint_eq(engine_cancel(world.engine, 9, "tester"), 1);
    ck_assert_int_eq(submit("0", (struct order){ .after = 8 })->status, REQUEST_OK);
    pass(SEC(20));
    assert_trace(STARTED, NULL, "%i", "2 3 4 5 6 7 8 10 11");
}

START_TEST(the_rest_of_a_batch_stays_cancelled_or_skipped_through_a_kill)
{
    begin("");
    uint64_t first = submit("1s fail,9s", (struct order){ .batch = true })->id;
    uint64_t batch = submit(many(3000, "0"), (struct order){ .batch = true, .after = first })->id;
    if (_i)
        engine_cancel(world.engine, batch, "tester");
    else
        pass(SEC(1));
    ck_assert_uint_gt(engine_unfinished(world.engine, batch), 2000);
    kill_daemon();
    start_daemon(0);
    pass(SEC(20));
    assert_trace(STARTED, NULL, "%i", "2 3");
    ck_assert_uint_eq(engine_unfinished(world.engine, batch), 0);
}

START_TEST(a_batch_that_was_half_stored_never_runs)
{
    begin("");
    world.disk_is_slow = true;
    ck_assert_int_eq((int)submit(many(5000, "0"), (struct order){ .batch = true })->status, -1);
    kill_daemon();
    world.disk_is_slow = false;
    start_daemon(0);
    pass(SEC(1));
    assert_starts(NULL, "");
}

START_TEST(short_runs_share_their_syncs_and_long_ones_are_not_recorded_ahead)
{
    begin("pools = ({ name = 'p'; max = 2; });");
    submit(many(1000, "2ms"), batch_in_p);
    pass(SEC(5));
    ck_assert_uint_eq(count_of(EVENT_FINISHED, NULL), 1000);
    ck_assert_uint_lt(memory_store_syncs(world.store), 50);

    submit(many(9, "1min"), batch_in_p);
    pass(SEC(60));
    crash_daemon();
    start_daemon(0);
    pass(HOURS(1));
    ck_assert_uint_eq(count_of(EVENT_STARTED, NULL), 1009);
}

START_TEST(runs_recorded_ahead_that_did_not_start_soon_are_not_lost_in_a_crash)
{
    begin("pools = ({ name = 'p'; max = 1; });");
    submit("1ms,1h,0,0", batch_in_p);
    pass(SEC(2));
    crash_daemon();
    start_daemon(0);
    assert_trace(FINISHED, NULL, "%i:%r", "2:ok 3:lost 4:ok 5:ok");
}

START_TEST(a_lost_run_that_was_recorded_ahead_claims_no_start)
{
    begin("pools = ({ name = 'p'; max = 1; });");
    submit("1ms,1h,0", batch_in_p);
    pass(SEC(0.5));
    crash_daemon();
    start_daemon(0);
    assert_trace(FINISHED, NULL, "%i:%r", "2:ok 3:lost 4:lost");
    for (unsigned i = 0; i < world.seen->len; i++) {
        const struct event *event = &g_array_index(world.seen, struct seen, i).event;
        if (event->kind == EVENT_FINISHED)
            ck_assert_int_eq(event->started == 0, event->run == 4);
    }
}

START_TEST(a_delay_keeps_its_length_when_the_clock_is_set)
{
    begin("tasks = ({ name = 'a'; command = 'fail-on-1'; retries = 1; retry_delay = '90s'; });");
    run_by_hand("a");
    submit("0,0", (struct order){ .batch = true, .delay = SEC(100) });
    submit("0", (struct order){ .delay = SEC(110) });
    pass(SEC(10));
    step_clock(_i % 2 ? HOURS(5) : -HOURS(5));
    pass(SEC(10));
    if (_i >= 2) {
        restart_daemon();
        start_daemon(0);
    }
    pass(HOURS(10));
    assert_starts(NULL, "0 90 100 100 110");
}

START_TEST(a_delay_is_no_longer_after_the_clock_was_set_back_while_down)
{
    begin("");
    submit("0", (struct order){ .delay = SEC(100) });
    stop_daemon();
    start_daemon(-HOURS(5));
    pass(SEC(100));
    ck_assert_uint_eq(count_of(EVENT_STARTED, NULL), 1);
}

START_TEST(commands_that_are_slow_to_load_hold_up_no_schedule_and_keep_their_batchs_fate)
{
    begin("pools = ({ name = 'p'; max = 1; });"
          "tasks = ({ name = 'a'; cron = '2 0 * * * *'; command = '0'; });");
    submit(many(5000, _i ? "2s fail" : "2s"), (struct order){ "p", true, .fail_fast = true });
    pass(SEC(1));
    restart_daemon();
    world.commands_take = SEC(5);
    start_daemon(0);
    pass(HOURS(3));
    assert_trace(STARTED, "a", "%t", "2 3602 7202 10802");
    ck_assert_uint_eq(count_of(EVENT_STARTED, TASK_SUBMITTED), _i ? 1 : 5000);
    ck_assert_uint_eq(count_of(EVENT_FINISHED, TASK_SUBMITTED), 5000);
}

START_TEST(a_run_by_hand_follows_overlap)
{
    begin("tasks = ({ name = 'a'; command = '1s'; });");
    ck_assert_int_eq(run_by_hand("a")->status, REQUEST_OK);
    ck_assert_int_eq(run_by_hand("a")->status, REQUEST_OK);
    ck_assert_int_eq(run_by_hand("a")->status, REQUEST_REJECTED);
    ck_assert_int_eq(run_by_hand("@mail")->status, REQUEST_REFUSED);
    pass(SEC(5));
    assert_trace(STARTED, "a", "%t:%o", "0:tester 1:tester");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine: submit");
    TCase *tests = world_case(suite);
    tcase_add_test(tests, the_answer_says_when_a_run_is_rejected);
    tcase_add_test(tests, block_holds_the_answer_until_there_is_room);
    tcase_add_test(tests, caller_runs_holds_the_client);
    tcase_add_test(tests, a_run_that_cannot_be_stored_is_refused_and_never_runs);
    tcase_add_test(tests, cancelling_a_queued_run_frees_its_place_at_once);
    tcase_add_test(tests, a_batch_is_fed_in_order_and_gets_no_other_run_rejected);
    tcase_add_test(tests, fail_fast_cancels_the_rest_and_retry_runs_them_again);
    tcase_add_loop_test(tests, a_large_batch_that_fails_fast_starts_nothing_more_even_across_a_stop,
                        0, 2);
    tcase_add_test(tests, after_waits_for_success);
    tcase_add_test(tests, after_a_batch_waits_for_all_of_it);
    tcase_add_test(tests, a_time_to_start_at_follows_the_wall_clock_across_a_restart);
    tcase_add_test(tests, after_a_crash_owed_runs_wait_for_room_and_started_ones_are_lost);
    tcase_add_test(tests, a_stop_keeps_a_batch_and_logs_it_once);
    tcase_add_test(tests, large_batches_and_a_single_run_keep_their_order);
    tcase_add_test(tests, batches_that_wait_for_room_keep_their_order);
    tcase_add_test(tests, a_command_far_down_a_batch_is_a_run_like_any_other);
    tcase_add_test(tests, a_batch_that_was_half_stored_never_runs);
    tcase_add_test(tests, short_runs_share_their_syncs_and_long_ones_are_not_recorded_ahead);
    tcase_add_test(tests, runs_recorded_ahead_that_did_not_start_soon_are_not_lost_in_a_crash);
    tcase_add_loop_test(tests, the_rest_of_a_batch_stays_cancelled_or_skipped_through_a_kill, 0, 2);
    tcase_add_test(tests, a_lost_run_that_was_recorded_ahead_claims_no_start);
    tcase_add_loop_test(tests, a_delay_keeps_its_length_when_the_clock_is_set, 0, 4);
    tcase_add_test(tests, a_delay_is_no_longer_after_the_clock_was_set_back_while_down);
    tcase_add_loop_test(
        tests, commands_that_are_slow_to_load_hold_up_no_schedule_and_keep_their_batchs_fate, 0, 2);
    tcase_add_test(tests, a_run_by_hand_follows_overlap);
    return suite;
}
