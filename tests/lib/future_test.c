/* Results, failures, callbacks, stop requests, batches and the invoke calls. */
#include "fixture.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

START_TEST(a_future_holds_the_result_and_outlives_its_pool)
{
    open_pool(sized(1, 1, 1), _i);
    submit_held(1, 2);
    ck_assert_int_eq(tpool_future_state(probes[2].future), TPOOL_WAITING);
    drain();
    assert_ok(tpool_destroy(pool));
    pool = NULL;

    void *result;
    assert_ok(tpool_future_get(probes[2].future, &result));
    ck_assert_ptr_eq(result, &probes[2]);
    ck_assert_str_eq(outcome_of(2).message, "");
    ck_assert(!tpool_future_cancel(probes[2].future, true));
}
END_TEST

START_TEST(a_released_future_leaves_its_task_running)
{
    open_pool(sized(1, 1, 1), _i);
    submit_held(1, 2);
    for (int id = 1; id <= 2; id++) {
        tpool_future_release(probes[id].future);
        probes[id].future = NULL;
    }
    drain();
    ck_assert_str_eq(ended_as(TPOOL_SUCCEEDED), "1 2");
}
END_TEST

START_TEST(a_task_needs_a_function)
{
    struct tpool_future *future = NULL;
    struct tpool_timing timing = after(0);
    open_pool(sized(1, 1, 1), _i);
    ck_assert_int_eq(tpool_execute(pool, NULL, NULL), -EINVAL);
    ck_assert_int_eq(tpool_submit(pool, NULL, NULL, &future), -EINVAL);
    ck_assert_int_eq(tpool_schedule(pool, &(struct tpool_task){ 0 }, &timing, NULL, &future),
                     -EINVAL);
    ck_assert_ptr_null(future);
    expect_stats(0, 0, 0, 0);
}
END_TEST

static int change_mind(void *unused)
{
    (void)unused;
    tpool_fail(-EIO, "forget this");
    return 0;
}

static void expect_message(tpool_fn *fn, void *arg, const char *message)
{
    struct tpool_future *future;
    struct tpool_outcome outcome;
    assert_ok(tpool_submit(pool, fn, arg, &future));
    assert_ok(tpool_future_wait(future, TPOOL_FOREVER, &outcome));
    ck_assert_str_eq(outcome.message, message);
    tpool_future_release(future);
}

START_TEST(a_message_is_cut_to_fit_and_belongs_to_one_run)
{
    char text[2 * TPOOL_MESSAGE_SIZE] = "";
    memset(text, 'x', sizeof text - 1);
    open_pool(tpool_single(), THREADED);
    expect_message(fail_with_text, text, text + TPOOL_MESSAGE_SIZE);
    expect_message(change_mind, NULL, "");
    expect_message(fail_with_text, NULL, strerror(ENOENT));
    ck_assert_int_eq(tpool_fail(-EIO, "outside a task"), -EIO);
}
END_TEST

START_TEST(an_unhandled_failure_is_one_line_on_standard_error)
{
    int saved = dup(STDERR_FILENO);
    FILE *captured = tmpfile();
    ck_assert(captured && dup2(fileno(captured), STDERR_FILENO) >= 0);
    char message[] = "disk %s\nforged line";
    struct tpool_task task = { .fn = fail_with_text, .arg = message, .origin = "jobs.conf:7" };
    open_pool(tpool_single(), THREADED);
    assert_ok(tpool_submit_task(pool, &task, NULL));
    drain();
    dup2(saved, STDERR_FILENO);
    close(saved);

    char text[1024] = "", thread[32];
    ck_assert_int_gt(pread(fileno(captured), text, sizeof text - 1, 0), 0);
    fclose(captured);
    snprintf(thread, sizeof thread, "%d", gettid());
    ck_assert_msg(strstr(text, "disk %s") && strstr(text, "jobs.conf:7") && strstr(text, thread),
                  "%s", text);
    ck_assert_str_eq(strchr(text, '\n'), "\n");
}
END_TEST

static void note_dropped(const struct tpool_task *task, const struct tpool_outcome *outcome,
                         void *context)
{
    (void)context;
    const char *names[] = { [TPOOL_CANCELLED] = "cancelled",
                            [TPOOL_DISCARDED] = "discarded",
                            [TPOOL_HANDED_BACK] = "handed-back" };
    note("%s:%s", (const char *)task->arg, names[outcome->state]);
}

START_TEST(the_dropped_hook_gets_tasks_without_a_callback)
{
    struct tpool_config config = sized(1, 1, 3);
    config.settings.policy = TPOOL_DISCARD;
    config.hooks.dropped = note_dropped;
    open_pool(config, _i);
    struct tpool_future *future;
    char a[] = "a", b[] = "b", c[] = "c";
    submit_held(1, 2);
    expect_running("1");
    assert_ok(tpool_execute(pool, change_mind, a));
    assert_ok(tpool_submit(pool, change_mind, b, &future));
    assert_ok(tpool_execute(pool, change_mind, c));
    ck_assert(tpool_future_cancel(future, false));
    tpool_future_release(future);
    tpool_shutdown_now(pool, NULL, NULL);
    ck_assert_str_eq(notes(), "c:discarded b:cancelled a:handed-back");
}
END_TEST

static void submit_next(void *arg, const struct tpool_outcome *outcome)
{
    (void)arg, (void)outcome;
    usleep(2000); /* gives a waiter that woke too early time to notice */
    assert_ok(submit(quick(2)));
    note("called");
}

START_TEST(a_callback_may_use_the_pool_and_returns_before_waiters_wake)
{
    struct tpool_future *future;
    struct tpool_task task = { .fn = change_mind, .done = submit_next };
    open_pool(tpool_single(), THREADED);
    assert_ok(tpool_submit_task(pool, &task, &future));
    assert_ok(tpool_future_get(future, NULL));
    ck_assert_str_eq(notes(), "called");
    tpool_future_release(future);
}
END_TEST

static int sleep_for_ever(void *unused)
{
    (void)unused;
    int64_t start = tpool_now();
    assert_ok(tpool_sleep(MS));
    ck_assert_int_ge(tpool_now() - start, MS);
    note("asleep");
    ck_assert_int_eq(tpool_sleep(TPOOL_FOREVER), -ECANCELED);
    ck_assert_int_eq(tpool_sleep(HOUR), -ECANCELED);
    note("woken");
    return 0;
}

START_TEST(a_stop_request_cuts_a_sleep_short)
{
    struct tpool_future *future;
    struct tpool_task task = { .fn = sleep_for_ever };
    struct tpool_timing timing = at_rate(0, SEC);
    open_pool(tpool_single(), THREADED);
    assert_ok(_i & 1 ? tpool_schedule(pool, &task, &timing, NULL, &future)
                     : tpool_submit_task(pool, &task, &future));
    WAIT_UNTIL(*notes());
    if (_i & 2)
        tpool_shutdown_now(pool, NULL, NULL);
    else
        ck_assert(tpool_future_cancel(future, true));
    assert_ok(tpool_future_settle(future, TPOOL_FOREVER));
    ck_assert_str_eq(notes(), "asleep woken");
    tpool_future_release(future);
}
END_TEST

static int submit_to_full_pool(void *unused)
{
    (void)unused;
    int code = tpool_fail(-EPIPE, "outer");
    tpool_set_result(&probes[0]);
    assert_ok(submit(failing(1, -EIO)));
    return code;
}

START_TEST(a_task_run_by_its_caller_leaves_the_outer_task_alone)
{
    struct tpool_config config = sized(1, 1, 0);
    config.settings.policy = TPOOL_CALLER_RUNS;
    open_pool(config, THREADED);
    expect_message(submit_to_full_pool, NULL, "outer");
    ck_assert_str_eq(outcome_of(1).message, "probe 1 failed");
}
END_TEST

static void accept_probes(int count)
{
    for (int id = 0; id < count; id++)
        probes[id].accepted = true;
}

START_TEST(a_batch_stops_at_the_first_failure)
{
    struct tpool_task tasks[] = { held(0), held(1), held(2), held(3), held(4) };
    struct tpool_future *futures[COUNT(tasks)] = { 0 };
    size_t accepted = 99;
    open_pool(sized(1, 1, 2), _i);
    assert_ok(tpool_submit_batch(pool, tasks, 0, NULL, &accepted));
    ck_assert_uint_eq(accepted, 0);
    ck_assert_int_eq(tpool_submit_batch(pool, tasks, COUNT(tasks), futures, &accepted), -EAGAIN);
    ck_assert_uint_eq(accepted, 3);
    ck_assert_ptr_null(futures[3]);
    accept_probes(3);
    for (int id = 0; id < 3; id++)
        probes[id].future = futures[id];
    drain();
    ck_assert_str_eq(start_order(), "0 1 2");
}
END_TEST

static int invoke_all(const struct tpool_task *tasks, int count, int64_t timeout)
{
    struct tpool_future *futures[PROBES] = { 0 };
    int status = tpool_invoke_all(pool, tasks, count, timeout, futures);
    for (int id = 0; id < count; id++) {
        ck_assert(timeout != TPOOL_FOREVER || probes[id].ends == 1);
        probes[id].future = futures[id];
    }
    accept_probes(count);
    return status;
}

START_TEST(invoke_all_waits_for_room_and_for_every_task)
{
    struct tpool_task tasks[40];
    for (int id = 0; id < 40; id++)
        tasks[id] = id % 10 == 3 ? failing(id, -EIO) : quick(id);
    open_pool(sized(2, 2, 1), THREADED);
    assert_ok(invoke_all(tasks, 0, 0));
    assert_ok(invoke_all(tasks, 40, TPOOL_FOREVER));
    ck_assert_str_eq(ended_as(TPOOL_FAILED), "3 13 23 33");
    ck_assert_ptr_eq(outcome_of(39).result, &probes[39]);
}
END_TEST

START_TEST(invoke_all_cancels_what_is_unfinished_at_its_timeout)
{
    struct tpool_task tasks[] = { stoppable(0), stoppable(1), stoppable(2), stoppable(3) };
    open_pool(sized(1, 1, 1), THREADED);
    ck_assert_int_eq(invoke_all(tasks, 4, 5 * MS), -ETIMEDOUT);
    for (int id = 0; id < 4; id++)
        ck_assert_int_eq(outcome_of(id).state, TPOOL_CANCELLED);
}
END_TEST

START_TEST(invoke_all_after_shutdown_still_calls_each_callback)
{
    struct tpool_task tasks[] = { quick(0), quick(1) };
    open_pool(sized(1, 1, 1), THREADED);
    tpool_shutdown(pool);
    ck_assert_int_eq(invoke_all(tasks, 2, TPOOL_FOREVER), -ESHUTDOWN);
    ck_assert(!probes[0].future && !probes[1].future && !*start_order());
}
END_TEST

START_TEST(invoke_any_gives_the_first_success_and_stops_the_rest)
{
    struct tpool_task tasks[] = { stoppable(0), failing(1, -EIO), quick(2),    stoppable(3),
                                  stoppable(4), stoppable(5),     stoppable(6) };
    size_t index;
    void *result;
    open_pool(sized(2, 2, 1), THREADED);
    assert_ok(tpool_invoke_any(pool, tasks, COUNT(tasks), TPOOL_FOREVER, &index, &result));
    accept_probes(COUNT(tasks));
    ck_assert_uint_eq(index, 2);
    ck_assert_ptr_eq(result, &probes[2]);
    ck_assert_str_eq(ended_as(TPOOL_CANCELLED), "0 3 4 5 6");
}
END_TEST

START_TEST(invoke_any_says_why_none_succeeded)
{
    struct tpool_task tasks[] = { failing(0, -EIO), failing(1, -EDOM), stoppable(2) };
    open_pool(tpool_single(), THREADED);
    ck_assert_int_eq(tpool_invoke_any(pool, tasks, 0, TPOOL_FOREVER, NULL, NULL), -EINVAL);
    ck_assert_int_eq(tpool_invoke_any(pool, tasks, 2, TPOOL_FOREVER, NULL, NULL), -EDOM);
    ck_assert_int_eq(tpool_invoke_any(pool, tasks + 2, 1, 2 * MS, NULL, NULL), -ETIMEDOUT);
    accept_probes(3);
    expect_end(2, TPOOL_CANCELLED);
}
END_TEST

static int win_leaving_no_room(void *unused)
{
    (void)unused;
    tpool_sleep(5 * MS); /* long enough for the caller to wait for room */
    tpool_pause(pool);
    return 0;
}

START_TEST(invoke_any_stops_waiting_for_room_once_a_task_has_won)
{
    struct tpool_task tasks[] = { { .fn = win_leaving_no_room }, quick(0), quick(1) };
    open_pool(sized(1, 1, 1), THREADED);
    assert_ok(tpool_invoke_any(pool, tasks, 3, TPOOL_FOREVER, NULL, NULL));
    accept_probes(2);
    ck_assert_str_eq(ended_as(TPOOL_CANCELLED), "0 1");
}
END_TEST

static void count_failure(const struct tpool_task *task, const struct tpool_outcome *outcome,
                          void *failures)
{
    REQUIRE(task->fn == fail_with_text && outcome->code == -ENOENT);
    increment(failures);
}

START_TEST(no_failure_goes_unreported)
{
    static atomic_int failures;
    struct tpool_config config = sized(1, 1, 1000);
    config.hooks.failed = count_failure;
    config.context = &failures;
    open_pool(config, THREADED);
    submit_held(0, 0);
    for (int i = 0; i < 100; i++)
        assert_ok(tpool_execute(pool, i % 2 ? fail_with_text : change_mind, NULL));
    complete(0);
    expect_stats(1, 0, 0, 101);
    ck_assert_int_eq(failures, 50);

    struct tpool_task task = { .fn = fail_with_text };
    ck_assert_int_eq(tpool_invoke_all(pool, &task, 1, TPOOL_FOREVER, NULL), -ENOENT);
    ck_assert_int_eq(failures, 51);
}
END_TEST

START_TEST(invoke_all_without_futures_returns_the_first_failure)
{
    struct tpool_task tasks[] = { quick(0), failing(1, -EIO), failing(2, -EDOM) };
    struct tpool_config config = tpool_fixed(2);
    config.hooks.failed = note_message;
    open_pool(config, THREADED);
    accept_probes(3);
    ck_assert_int_eq(tpool_invoke_all(pool, tasks, 3, TPOOL_FOREVER, NULL), -EIO);
    ck_assert_str_eq(tpool_message(), "probe 1 failed");
    /* The hook gets no task, since the done callbacks may have freed the arguments. */
    ck_assert_str_eq(notes(), "late:probe 1 failed late:probe 2 failed");
}
END_TEST

enum reading { UNREAD, WAITED, GOT, ASKED_STATE, GAVE_OUTCOME, READINGS };

START_TEST(a_failure_is_reported_if_its_future_is_released_unread)
{
    struct tpool_config config = tpool_single();
    struct tpool_future *future;
    struct tpool_outcome outcome;
    struct tpool_task task = { .fn = fail_with_text, .arg = (char[]){ "lost" } };
    struct tpool_timing soon = after(1);
    enum reading reading = _i % READINGS;
    config.hooks.failed = note_message;
    open_pool(config, THREADED);
    assert_ok(_i < READINGS ? tpool_submit_task(pool, &task, &future)
                            : tpool_schedule(pool, &task, &soon, NULL, &future));
    assert_ok(tpool_wait_idle(pool, TPOOL_FOREVER));
    assert_ok(tpool_future_settle(future, TPOOL_FOREVER));
    if (reading == WAITED || reading == GAVE_OUTCOME)
        assert_ok(tpool_future_wait(future, 0, reading == WAITED ? NULL : &outcome));
    if (reading == GOT)
        ck_assert_int_eq(tpool_future_get(future, NULL), -EIO);
    if (reading == ASKED_STATE)
        ck_assert_int_eq(tpool_future_state(future), TPOOL_FAILED);
    ck_assert_str_eq(notes(), "");
    tpool_future_release(future);
    ck_assert_str_eq(notes(), reading <= WAITED ? "late:lost" : "");
}
END_TEST

/* The tasks never look for a request to stop, and return only after the call has. */
START_TEST(a_timeout_bounds_an_invoke_call)
{
    struct tpool_task tasks[] = { held(0), _i == 2 ? quick(1) : held(1) };
    size_t index;
    open_pool(tpool_fixed(2), THREADED);
    accept_probes(2);
    if (_i == 0) {
        ck_assert_int_eq(tpool_invoke_all(pool, tasks, 2, 5 * MS, NULL), -ETIMEDOUT);
    } else if (_i == 1) {
        ck_assert_int_eq(tpool_invoke_any(pool, tasks, 2, 5 * MS, NULL, NULL), -ETIMEDOUT);
    } else {
        int r = tpool_invoke_any(pool, tasks, 2, 200 * MS, &index, NULL);
        ck_assert(r == 0 ? index == 1 : r == -ETIMEDOUT); /* the latter on a stalled machine */
    }
    complete(0);
    ck_assert_int_eq(probes[0].state, TPOOL_CANCELLED);
}
END_TEST

START_TEST(a_reserved_field_must_be_zero)
{
    struct tpool_config configs[] = { tpool_single(), tpool_single(), tpool_single(),
                                      tpool_single() };
    configs[0].reserved[3] = configs[1].settings.reserved[0] = configs[2].threads.reserved[1] =
        configs[3].hooks.reserved[2] = configs;
    for (size_t i = 0; i < COUNT(configs); i++)
        ck_assert_int_eq(tpool_create(&configs[i], &pool), -EINVAL);

    struct tpool_task task = { .fn = do_nothing, .reserved[1] = configs };
    struct tpool_timing timing = { .reserved[0] = configs };
    open_pool(tpool_single(), THREADED);
    ck_assert_int_eq(tpool_submit_task(pool, &task, NULL), -EINVAL);
    ck_assert_int_eq(schedule(quick(0), timing), -EINVAL);
    ck_assert_int_eq(tpool_version(), TPOOL_VERSION);
}
END_TEST

START_TEST(an_invalid_task_keeps_the_others_from_being_invoked)
{
    struct tpool_task tasks[] = { quick(0), { 0 } };
    open_pool(tpool_single(), THREADED);
    ck_assert_int_eq(tpool_invoke_all(pool, tasks, 2, TPOOL_FOREVER, NULL), -EINVAL);
    ck_assert_int_eq(tpool_invoke_any(pool, tasks, 2, TPOOL_FOREVER, NULL, NULL), -EINVAL);
    ck_assert_int_eq(tpool_parallel_for(pool, 0, 1, 1, NULL, NULL), -EINVAL);
}
END_TEST

static void expect_echo(struct tpool_future **future)
{
    void *result = NULL;
    REQUIRE(tpool_future_get(*future, &result) == 0 && result == future);
}

/* Futures share slabs of memory, so one in every few is kept while the rest come and go. */
START_TEST(kept_futures_survive_reuse_trimming_and_their_pool)
{
    enum { ROUNDS = 3, FUTURES = 1000 };
    static const int keep_every[] = { 1, 7, 100, FUTURES };
    static struct tpool_future *futures[ROUNDS][FUTURES];
    struct tpool_config config = sized(0, 2, FUTURES);
    config.settings.keep_alive = MS;
    struct tpool *own;
    assert_ok(tpool_create(&config, &own));
    for (int round = 0; round < ROUNDS; round++) {
        struct tpool_future **row = futures[round];
        for (int i = 0; i < FUTURES; i++)
            REQUIRE(tpool_submit(own, echo, &row[i], &row[i]) == 0);
        for (int i = 0; i < FUTURES; i++) {
            expect_echo(&row[i]);
            if (i % keep_every[_i] != 0)
                tpool_future_release(row[i]);
        }
        if (round == 0)
            WAIT_UNTIL(tpool_get_stats(own).pool_size == 0); /* the last worker to go trims */
    }
    assert_ok(tpool_destroy(own));

    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < FUTURES; i += keep_every[_i]) {
            expect_echo(&futures[round][i]);
            tpool_future_release(futures[round][i]);
        }
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/future");
    TCase *tcase = fixture_case(suite, "future");
    add_in_both_modes(tcase, a_future_holds_the_result_and_outlives_its_pool);
    tcase_add_loop_test(tcase, kept_futures_survive_reuse_trimming_and_their_pool, 0, 4);
    add_in_both_modes(tcase, a_released_future_leaves_its_task_running);
    add_in_both_modes(tcase, a_task_needs_a_function);
    tcase_add_test(tcase, a_message_is_cut_to_fit_and_belongs_to_one_run);
    tcase_add_test(tcase, an_unhandled_failure_is_one_line_on_standard_error);
    add_in_both_modes(tcase, the_dropped_hook_gets_tasks_without_a_callback);
    tcase_add_test(tcase, a_callback_may_use_the_pool_and_returns_before_waiters_wake);
    tcase_add_loop_test(tcase, a_stop_request_cuts_a_sleep_short, 0, 4);
    tcase_add_test(tcase, a_task_run_by_its_caller_leaves_the_outer_task_alone);
    add_in_both_modes(tcase, a_batch_stops_at_the_first_failure);
    tcase_add_test(tcase, invoke_all_waits_for_room_and_for_every_task);
    tcase_add_test(tcase, invoke_all_cancels_what_is_unfinished_at_its_timeout);
    tcase_add_test(tcase, invoke_all_after_shutdown_still_calls_each_callback);
    tcase_add_test(tcase, invoke_any_gives_the_first_success_and_stops_the_rest);
    tcase_add_test(tcase, invoke_any_says_why_none_succeeded);
    tcase_add_test(tcase, invoke_any_stops_waiting_for_room_once_a_task_has_won);
    tcase_add_test(tcase, no_failure_goes_unreported);
    tcase_add_test(tcase, invoke_all_without_futures_returns_the_first_failure);
    tcase_add_loop_test(tcase, a_failure_is_reported_if_its_future_is_released_unread, 0,
                        2 * READINGS);
    tcase_add_loop_test(tcase, a_timeout_bounds_an_invoke_call, 0, 3);
    tcase_add_test(tcase, a_reserved_field_must_be_zero);
    tcase_add_test(tcase, an_invalid_task_keeps_the_others_from_being_invoked);
    return suite;
}
