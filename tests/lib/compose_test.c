/* Futures that follow futures, promises, completions and serial queues. */
#include "fixture.h"

#include <poll.h>
#include <pthread.h>

static void open_noting_failures(struct tpool_config config, enum mode mode)
{
    config.hooks.failed = note_message;
    open_pool(config, mode);
}

static void follow(int previous, struct tpool_task task, bool always)
{
    struct probe *probe = task.arg;
    struct tpool_future *future = probes[previous].future;
    assert_ok(record_admission(probe, always ? tpool_after(pool, future, &task, &probe->future)
                                             : tpool_then(pool, future, &task, &probe->future)));
}

START_TEST(followers_run_in_order_and_past_the_bound)
{
    open_pool(sized(1, 1, 1), _i);
    submit_held(0, 1);
    for (int id = 2; id <= 4; id++)
        follow(0, quick(id), false);
    follow(2, quick(5), false);
    expect_stats(1, 1, 1, 0);
    complete(0);
    expect_stats(1, 1, 3, 1);
    complete(1);
    expect_end(5, TPOOL_SUCCEEDED);
    follow(0, quick(6), false);
    expect_end(6, TPOOL_SUCCEEDED);
    ck_assert_str_eq(start_order(), "0 1 2 3 4 5 6");
}
END_TEST

START_TEST(a_failure_skips_to_the_task_that_runs_anyway)
{
    open_noting_failures(sized(1, 1, 1), _i);
    assert_ok(submit(failing(0, -EIO)));
    follow(0, quick(1), false);
    follow(1, quick(2), false);
    follow(2, quick(3), true);
    follow(3, quick(4), false);
    expect_end(4, TPOOL_SUCCEEDED);
    ck_assert_str_eq(start_order(), "0 3 4");
    ck_assert_int_eq(outcome_of(2).code, -EIO);
    ck_assert_str_eq(outcome_of(2).message, "probe 0 failed");
    ck_assert_str_eq(notes(), "");
}
END_TEST

START_TEST(a_skipped_task_that_leaves_the_queue_still_passes_on_the_failure)
{
    struct tpool_config config = sized(1, 1, 1);
    config.settings.policy = TPOOL_DISCARD_OLDEST;
    open_pool(config, _i % MODES);
    assert_ok(submit(failing(0, -EIO)));
    expect_end(0, TPOOL_FAILED);
    assert_ok(tpool_future_settle(probes[0].future, TPOOL_FOREVER));
    tpool_pause(pool);
    follow(0, quick(1), false);
    if (_i < MODES)
        ck_assert_uint_eq(tpool_shutdown_now(pool, NULL, NULL), 0);
    else if (_i < 2 * MODES)
        assert_ok(submit(quick(2)));
    else
        ck_assert_int_eq(tpool_evict(pool, &(struct tpool_task){ 0 }), -ENOENT);
    ck_assert_str_eq(ended_as(TPOOL_FAILED), "0 1");
    ck_assert_str_eq(outcome_of(1).message, "probe 0 failed");
}
END_TEST

START_TEST(cancelling_goes_down_a_chain_and_not_up)
{
    open_pool(sized(1, 1, 1), _i);
    submit_held(0, 0);
    for (int id = 1; id <= 3; id++)
        follow(id - 1, quick(id), id == 3);
    ck_assert(tpool_future_cancel(probes[1].future, true));
    ck_assert_int_eq(probes[1].ends, 1);
    complete(0);
    expect_end(3, TPOOL_SUCCEEDED);
    ck_assert_str_eq(ended_as(TPOOL_CANCELLED), "1 2");
    ck_assert_str_eq(start_order(), "0 3");
}
END_TEST

static int add_one(void *unused)
{
    (void)unused;
    return echo((char *)tpool_previous()->result + 1);
}

enum { CHAIN = 50000 };
static char counts[CHAIN + 1];

START_TEST(a_long_chain_passes_on_its_result_or_failure)
{
    struct tpool_promise *promise;
    struct tpool_future *future, *next;
    struct tpool_task task = { .fn = add_one };
    struct tpool_outcome outcome;
    bool fails = _i % 2, has_tasks = _i / 2;
    open_noting_failures(tpool_fixed(2), THREADED);
    assert_ok(tpool_promise_create(pool, &promise, &future));
    for (int i = 0; i < CHAIN; i++, future = next) {
        REQUIRE((has_tasks ? tpool_then(pool, future, &task, &next)
                           : tpool_any_of(pool, &future, 1, &next)) == 0);
        tpool_future_release(future);
    }
    ck_assert(tpool_promise_complete(promise, fails ? -EIO : 0, counts, "by hand"));
    tpool_shutdown(pool);
    assert_ok(tpool_future_wait(future, TPOOL_FOREVER, &outcome));
    ck_assert_str_eq(outcome.message, fails ? "by hand" : "");
    ck_assert(fails || outcome.result == &counts[has_tasks ? CHAIN : 0]);
    ck_assert_ptr_null(tpool_previous());
    tpool_future_release(future);
    drain();
    ck_assert_str_eq(notes(), "");
}
END_TEST

START_TEST(the_end_of_a_chain_reports_a_failure_once)
{
    char text[] = "deep";
    struct tpool_future *first, *all;
    struct tpool_task task = { .fn = do_nothing };
    open_noting_failures(tpool_single(), THREADED);
    tpool_pause(pool);
    assert_ok(tpool_submit(pool, fail_with_text, text, &first));
    assert_ok(tpool_all_of(pool, &first, 1, &all));
    if (_i)
        assert_ok(tpool_then(pool, all, &task, NULL));
    tpool_future_release(first);
    tpool_future_release(all);
    drain();
    ck_assert_str_eq(notes(), _i ? "deep" : "late:deep");
}
END_TEST

START_TEST(all_of_waits_for_all_and_any_of_for_one)
{
    struct tpool_future *all, *any, *none;
    struct tpool_outcome outcome;
    open_pool(sized(3, 3, 1), _i);
    probes[0].code = -EIO;
    submit_held(0, 2);
    struct tpool_future *futures[] = { probes[0].future, probes[1].future, probes[2].future };
    assert_ok(tpool_all_of(pool, futures, 3, &all));
    assert_ok(tpool_any_of(pool, futures, 3, &any));
    ck_assert_int_eq(tpool_future_state(any), TPOOL_WAITING);

    complete(1);
    assert_ok(tpool_future_wait(any, TPOOL_FOREVER, &outcome));
    ck_assert(outcome.state == TPOOL_SUCCEEDED && outcome.result == &probes[1]);
    complete(0);
    ck_assert_int_eq(tpool_future_wait(all, MS, NULL), -ETIMEDOUT);
    complete(2);
    assert_ok(tpool_future_wait(all, TPOOL_FOREVER, &outcome));
    ck_assert_str_eq(outcome.message, "probe 0 failed");
    tpool_future_release(all);
    tpool_future_release(any);

    ck_assert_int_eq(tpool_any_of(pool, futures, 0, &none), -EINVAL);
    assert_ok(tpool_all_of(pool, futures, 0, &none));
    assert_ok(finish(none));
}
END_TEST

START_TEST(a_timer_puts_a_time_limit_on_a_promise)
{
    struct tpool_promise *promise;
    struct tpool_future *futures[2], *either;
    open_pool(sized(1, 1, 1), _i);
    assert_ok(tpool_promise_create(pool, &promise, &futures[0]));
    assert_ok(schedule(failing(0, -ETIMEDOUT), after(MS)));
    futures[1] = probes[0].future;
    assert_ok(tpool_any_of(pool, futures, 2, &either));
    if (_i == STEPPED)
        run_until(MS);
    ck_assert_int_eq(finish(either), -ETIMEDOUT);
    ck_assert(tpool_future_cancel(futures[0], true));
    tpool_future_release(futures[0]);
    ck_assert(!tpool_promise_complete(promise, 0, NULL, NULL));
}
END_TEST

START_TEST(shutdown_cancels_only_what_can_no_longer_come)
{
    struct tpool_promise *promise;
    struct tpool_task late = quick(4);
    open_pool(sized(1, 1, 1), _i % MODES);
    assert_ok(tpool_promise_create(pool, &promise, &probes[9].future));
    assert_ok(submit(stoppable(0)));
    expect_running("0");
    follow(0, quick(1), false);
    follow(9, quick(2), false);
    follow(2, quick(3), true);
    if (_i >= MODES)
        tpool_shutdown_now(pool, NULL, NULL);
    drain();
    ck_assert_str_eq(ended_as(TPOOL_CANCELLED), _i >= MODES ? "1 2 3" : "2");
    ck_assert_int_eq(tpool_then(pool, probes[0].future, &late, NULL), -ESHUTDOWN);
    assert_ok(tpool_destroy(pool));
    pool = NULL;
    ck_assert(tpool_promise_complete(promise, 0, &late, NULL));
    ck_assert_ptr_eq(outcome_of(9).result, &late);
}
END_TEST

static bool is_readable(struct tpool_completions *completions, int64_t timeout)
{
    return tpool_wait_fd(tpool_completions_fd(completions), POLLIN, timeout) == POLLIN;
}

static void expect_completion(struct tpool_completions *completions, int id)
{
    void *tag;
    ck_assert(is_readable(completions, TPOOL_FOREVER));
    ck_assert_ptr_eq(tpool_completions_take(completions, &tag), probes[id].future);
    ck_assert_ptr_eq(tag, &probes[id]);
}

START_TEST(completions_come_once_their_arguments_are_free)
{
    struct tpool_completions *completions;
    open_pool(sized(3, 3, 2), _i);
    assert_ok(tpool_completions_create(&completions));
    submit_held(0, 4);
    expect_running("0 1 2");
    for (int id = 0; id <= 4; id++)
        assert_ok(tpool_completions_add(completions, probes[id].future, &probes[id]));
    ck_assert(tpool_future_cancel(probes[0].future, false));
    ck_assert(!is_readable(completions, 0) && !tpool_completions_take(completions, NULL));

    ck_assert(tpool_future_cancel(probes[4].future, false));
    complete(2);
    expect_completion(completions, 4);
    expect_completion(completions, 2);
    ck_assert(!is_readable(completions, 0));
    complete(0);
    expect_completion(completions, 0);

    complete(1);
    ck_assert(is_readable(completions, TPOOL_FOREVER));
    probes[1].future = probes[3].future = NULL;
    tpool_completions_destroy(completions);
}
END_TEST

static int submit_in_turn(struct tpool_serial *serial, struct tpool_task task)
{
    struct probe *probe = task.arg;
    return record_admission(probe, tpool_serial_submit(serial, &task, &probe->future));
}

START_TEST(a_serial_queue_runs_one_task_at_a_time)
{
    struct tpool_serial *serial, *other;
    open_pool(sized(3, 3, 1), _i);
    assert_ok(tpool_serial_create(pool, 4, &serial));
    assert_ok(tpool_serial_create(pool, 0, &other));
    probes[1].code = -EIO;
    for (int id = 1; id <= 4; id++)
        assert_ok(submit_in_turn(serial, held(id)));
    ck_assert_int_eq(submit_in_turn(serial, quick(5)), -EAGAIN);
    assert_ok(submit_in_turn(other, held(6)));
    tpool_serial_destroy(serial);

    ck_assert(tpool_future_cancel(probes[2].future, true));
    expect_running("1 6");
    complete(1);
    expect_running("3 6");
    ck_assert(tpool_future_cancel(probes[3].future, false));
    expect_running("3 6");
    drain();
    ck_assert_str_eq(ended_as(TPOOL_SUCCEEDED), "4 6");
    ck_assert_int_eq(submit_in_turn(other, quick(7)), -ESHUTDOWN);
    tpool_serial_destroy(other);
}
END_TEST

START_TEST(shutdown_now_ends_a_serial_queue)
{
    struct tpool_serial *serial;
    open_pool(sized(1, 1, 1), _i);
    assert_ok(tpool_serial_create(pool, 0, &serial));
    assert_ok(submit(stoppable(0)));
    expect_running("0");
    for (int id = 1; id <= 3; id++)
        assert_ok(submit_in_turn(serial, quick(id)));
    ck_assert_uint_eq(tpool_shutdown_now(pool, NULL, NULL), 1);
    ck_assert_str_eq(ended_as(TPOOL_CANCELLED), "2 3");
    tpool_serial_destroy(serial);
}
END_TEST

static int wait_for_next_in_turn(void *serial)
{
    assert_ok(submit_in_turn(serial, quick(1)));
    return tpool_future_get(probes[1].future, NULL);
}

START_TEST(a_task_cannot_wait_for_a_later_one_of_its_serial_queue)
{
    struct tpool_serial *serial;
    struct tpool_future *future;
    open_pool(tpool_fixed(2), THREADED);
    assert_ok(tpool_serial_create(pool, 0, &serial));
    struct tpool_task task = { .fn = wait_for_next_in_turn, .arg = serial };
    assert_ok(tpool_serial_submit(serial, &task, &future));
    ck_assert_int_eq(finish(future), -EDEADLK);
    expect_end(1, TPOOL_SUCCEEDED);
    tpool_serial_destroy(serial);
}
END_TEST

enum { CONNECTIONS = 8, SENDERS = 2, MESSAGES = 1500 };

static struct connection {
    struct tpool_serial *serial;
    int next[SENDERS]; /* plain, so that ThreadSanitizer checks the order too */
} connections[CONNECTIONS];

static struct message {
    struct connection *connection;
    int sender, number;
} messages[SENDERS][MESSAGES * CONNECTIONS];

static int receive(void *arg)
{
    const struct message *message = arg;
    REQUIRE(message->connection->next[message->sender]++ == message->number);
    return 0;
}

static void *send_all(void *arg)
{
    struct message *own = arg;
    for (int i = 0; i < MESSAGES * CONNECTIONS; i++) {
        own[i] =
            (struct message){ &connections[i % CONNECTIONS], own != messages[0], i / CONNECTIONS };
        struct tpool_task task = { .fn = receive, .arg = &own[i] };
        REQUIRE(tpool_serial_submit(own[i].connection->serial, &task, NULL) == 0);
    }
    return NULL;
}

START_TEST(serial_queues_keep_each_senders_order)
{
    pthread_t second;
    open_pool(sized(3, 3, _i ? 1024 : 1), THREADED);
    for (int i = 0; i < CONNECTIONS; i++)
        assert_ok(tpool_serial_create(pool, SIZE_MAX, &connections[i].serial));
    assert_ok(pthread_create(&second, NULL, send_all, messages[1]));
    send_all(messages[0]);
    assert_ok(pthread_join(second, NULL));
    drain();
    for (int i = 0; i < CONNECTIONS; i++) {
        ck_assert(connections[i].next[0] == MESSAGES && connections[i].next[1] == MESSAGES);
        tpool_serial_destroy(connections[i].serial);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/compose");
    TCase *tcase = fixture_case(suite, "compose");
    add_in_both_modes(tcase, followers_run_in_order_and_past_the_bound);
    add_in_both_modes(tcase, a_failure_skips_to_the_task_that_runs_anyway);
    tcase_add_loop_test(tcase, a_skipped_task_that_leaves_the_queue_still_passes_on_the_failure, 0,
                        3 * MODES);
    add_in_both_modes(tcase, cancelling_goes_down_a_chain_and_not_up);
    tcase_add_loop_test(tcase, a_long_chain_passes_on_its_result_or_failure, 0, 4);
    tcase_add_loop_test(tcase, the_end_of_a_chain_reports_a_failure_once, 0, 2);
    add_in_both_modes(tcase, all_of_waits_for_all_and_any_of_for_one);
    add_in_both_modes(tcase, a_timer_puts_a_time_limit_on_a_promise);
    tcase_add_loop_test(tcase, shutdown_cancels_only_what_can_no_longer_come, 0, 2 * MODES);
    add_in_both_modes(tcase, completions_come_once_their_arguments_are_free);
    add_in_both_modes(tcase, a_serial_queue_runs_one_task_at_a_time);
    add_in_both_modes(tcase, shutdown_now_ends_a_serial_queue);
    tcase_add_test(tcase, a_task_cannot_wait_for_a_later_one_of_its_serial_queue);
    tcase_add_loop_test(tcase, serial_queues_keep_each_senders_order, 0, 2);
    return suite;
}
