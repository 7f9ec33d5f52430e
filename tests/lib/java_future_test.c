/* Java's rules for futures and scheduling (29 to 41), or our departures from them. */
#include "fixture.h"

#include <pthread.h>

static void *wait_for_cancellation(void *future)
{
    ck_assert_int_eq(tpool_future_get(future, NULL), -ECANCELED);
    return NULL;
}

START_TEST(java_29_the_first_final_state_wins)
{
    open_pool(sized(1, 1, 3), _i);
    submit_held(1, 3);
    probes[2].code = -EIO;
    ck_assert(tpool_future_cancel(probes[3].future, false));
    drain();

    enum tpool_state states[] = { TPOOL_SUCCEEDED, TPOOL_FAILED, TPOOL_CANCELLED };
    for (int id = 1; id <= 3; id++) {
        ck_assert(!tpool_future_cancel(probes[id].future, true));
        ck_assert_int_eq(outcome_of(id).state, states[id - 1]);
    }
}
END_TEST

START_TEST(java_29_every_waiter_wakes)
{
    pthread_t waiters[4];
    open_pool(sized(1, 1, 1), THREADED);
    submit_held(1, 2);
    for (size_t i = 0; i < COUNT(waiters); i++)
        assert_ok(pthread_create(&waiters[i], NULL, wait_for_cancellation, probes[2].future));
    ck_assert_int_eq(tpool_future_wait(probes[2].future, 5 * MS, NULL), -ETIMEDOUT);
    ck_assert(tpool_future_cancel(probes[2].future, false));
    for (size_t i = 0; i < COUNT(waiters); i++)
        assert_ok(pthread_join(waiters[i], NULL));
}
END_TEST

START_TEST(java_30_a_cancelled_running_task_goes_on_and_loses_its_result)
{
    open_pool(sized(1, 1, 1), _i);
    submit_held(1, 1);
    expect_running("1");
    ck_assert_int_eq(tpool_future_state(probes[1].future), TPOOL_RUNNING);
    ck_assert(tpool_future_cancel(probes[1].future, false));
    ck_assert_int_eq(outcome_of(1).state, TPOOL_CANCELLED);
    ck_assert_int_eq(tpool_future_settle(probes[1].future, MS), -ETIMEDOUT);
    ck_assert_int_eq(probes[1].ends, 0);

    complete(1);
    assert_ok(tpool_future_settle(probes[1].future, TPOOL_FOREVER));
    ck_assert(!probes[1].saw_stop);
    ck_assert_ptr_null(outcome_of(1).result);
    ck_assert_int_eq(outcome_of(1).code, -ECANCELED);
}
END_TEST

START_TEST(java_31_departure_a_cancelled_task_frees_its_place_at_once)
{
    open_pool(sized(1, 1, 2), _i);
    submit_held(0, 2);
    for (int id = 2; id < 40; id++) {
        ck_assert(tpool_future_cancel(probes[id].future, false));
        ck_assert_int_eq(probes[id].ends, 1);
        submit_held(id + 1, id + 1);
        ck_assert_int_eq(submit(quick(50)), -EAGAIN);
    }
    drain();
    ck_assert_str_eq(start_order(), "0 1 40");
}
END_TEST

START_TEST(java_32_a_stop_request_never_reaches_the_next_task)
{
    open_pool(sized(1, 1, 2), THREADED);
    assert_ok(submit(stoppable(1)));
    assert_ok(submit(quick(2)));
    assert_ok(execute(quick(3)));
    expect_running("1");
    ck_assert(tpool_future_cancel(probes[1].future, true));
    expect_end(3, TPOOL_SUCCEEDED);
    ck_assert(probes[1].saw_stop && !probes[2].saw_stop && !probes[3].saw_stop);
    ck_assert(!tpool_stop_requested());
}
END_TEST

START_TEST(java_33_a_timed_out_wait_does_not_cancel)
{
    open_pool(sized(1, 1, 1), _i);
    submit_held(1, 1);
    int64_t timeouts[] = { INT64_MIN, -1, 0, 2 * MS };
    for (size_t i = 0; i < COUNT(timeouts); i++) {
        int64_t start = tpool_now();
        ck_assert_int_eq(tpool_future_wait(probes[1].future, timeouts[i], NULL), -ETIMEDOUT);
        ck_assert_int_ge(tpool_now() - start, timeouts[i]);
    }
    complete(1);
    ck_assert_int_eq(outcome_of(1).state, TPOOL_SUCCEEDED);
    assert_ok(tpool_future_wait(probes[1].future, -1, NULL));
}
END_TEST

START_TEST(java_34_equal_due_times_run_in_submission_order)
{
    open_pool(tpool_single_scheduled(), STEPPED);
    assert_ok(schedule(quick(1), after(3 * SEC)));
    assert_ok(schedule(quick(2), at_rate(SEC, 2 * SEC)));
    assert_ok(schedule(quick(3), after(3 * SEC)));
    assert_ok(schedule(quick(4), after(3 * SEC)));
    run_until(3 * SEC);
    ck_assert_str_eq(start_order(), "2 1 2 3 4");
}
END_TEST

START_TEST(java_35_a_negative_delay_is_now_and_a_period_is_positive)
{
    open_pool(tpool_single_scheduled(), STEPPED);
    run_until(10 * SEC);
    ck_assert_int_eq(schedule(quick(1), at_rate(0, 0)), -EINVAL);
    ck_assert_int_eq(schedule(quick(1), with_delay(0, -1)), -EINVAL);
    assert_ok(schedule(quick(1), after(0)));
    assert_ok(schedule(quick(2), after(INT64_MIN)));
    assert_ok(schedule(quick(3), at_rate(-5 * SEC, SEC)));
    run_until(10 * SEC);
    ck_assert_str_eq(start_order(), "1 2 3");
}
END_TEST

static void overrun_once(struct tpool_timing timing)
{
    open_pool(tpool_scheduled(2), STEPPED);
    assert_ok(schedule(lasting(1, 350 * MS), timing));
    run_until(0);
    probes[1].duration = 0;
    run_until(500 * MS);
}

START_TEST(java_36_missed_runs_at_a_fixed_rate_come_in_a_burst)
{
    overrun_once(at_rate(0, 100 * MS));
    ck_assert_str_eq(start_times_ms(), "0 350 350 350 400 500");
}
END_TEST

START_TEST(java_36_departure_missed_runs_can_merge_and_keep_their_phase)
{
    struct tpool_timing timing = at_rate(0, 100 * MS);
    timing.merge_overdue = true;
    overrun_once(timing);
    ck_assert_str_eq(start_times_ms(), "0 350 400 500");
}
END_TEST

START_TEST(java_37_a_fixed_delay_counts_from_the_end_of_the_run)
{
    overrun_once(with_delay(0, 100 * MS));
    ck_assert_str_eq(start_times_ms(), "0 450");
}
END_TEST

START_TEST(java_37_a_periodic_task_never_overlaps_itself)
{
    open_pool(tpool_scheduled(3), THREADED);
    tpool_prestart(pool);
    assert_ok(schedule(held(1), at_rate(0, 1)));
    expect_running("1");
    assert_ok(schedule(quick(2), after(3 * MS)));
    expect_end(2, TPOOL_SUCCEEDED);
    ck_assert_int_eq(probes[1].runs, 1);
}
END_TEST

static void note_failure(const struct tpool_task *task, const struct tpool_outcome *outcome,
                         void *context)
{
    (void)context;
    note("%d:%d", id_of(task), outcome->code);
}

START_TEST(java_38_departure_a_periodic_failure_is_reported_and_need_not_be_the_end)
{
    struct tpool_config config = tpool_single_scheduled();
    config.hooks.failed = note_failure;
    open_pool(config, STEPPED);
    struct tpool_timing timing = at_rate(0, SEC);
    assert_ok(schedule(failing(1, 7), timing));
    timing.keep_going = true;
    assert_ok(schedule(failing(2, 8), timing));
    run_until(2 * SEC);
    ck_assert_str_eq(notes(), "1:7 2:8 2:8 2:8");
    ck_assert_int_eq(outcome_of(1).state, TPOOL_FAILED);
    ck_assert_int_eq(tpool_future_state(probes[2].future), TPOOL_WAITING);
}
END_TEST

START_TEST(java_39_departure_shutdown_cancels_all_but_one_shots_that_are_due)
{
    open_pool(tpool_single_scheduled(), _i);
    submit_held(0, 0);
    expect_running("0");
    assert_ok(schedule(quick(1), after(0)));
    assert_ok(schedule(quick(2), after(HOUR)));
    assert_ok(schedule(quick(3), at_rate(0, SEC)));
    assert_ok(schedule(quick(4), with_delay(HOUR, SEC)));
    tpool_shutdown(pool);
    ck_assert_int_eq(schedule(quick(5), after(0)), -ESHUTDOWN);
    drain();
    ck_assert_str_eq(start_order(), "0 1");
    ck_assert_str_eq(ended_as(TPOOL_CANCELLED), "2 3 4");
}
END_TEST

START_TEST(java_40_huge_delays_saturate)
{
    fake_now = SEC;
    open_pool(tpool_single_scheduled(), _i);
    assert_ok(schedule(quick(1), after(INT64_MAX)));
    assert_ok(schedule(quick(2), at_rate(0, INT64_MAX)));
    assert_ok(schedule(quick(3), with_delay(0, INT64_MAX)));
    assert_ok(schedule(quick(4), after(0)));
    expect_stats(1, 0, 0, 3);
    ck_assert_str_eq(start_order(), "2 3 4");
    for (int id = 1; id <= 3; id++) {
        int64_t left;
        assert_ok(tpool_timer_left(pool, probes[id].timer, &left));
        ck_assert_int_gt(left, INT64_MAX / 2);
    }
}
END_TEST

START_TEST(java_41_departure_timers_are_bounded_and_cancelling_frees_a_place)
{
    struct tpool_config config = sized(1, 8, 1);
    config.settings.timer_limit = 3;
    open_pool(config, _i);
    for (int id = 1; id <= 4; id++)
        ck_assert_int_eq(schedule(quick(id), after(HOUR)), id <= 3 ? 0 : -EAGAIN);
    ck_assert(tpool_timer_cancel(pool, probes[2].timer));
    ck_assert_uint_eq(tpool_get_stats(pool).scheduled, 2);
    assert_ok(schedule(quick(4), after(HOUR)));
    expect_stats(1, 0, 0, 0);
}
END_TEST

START_TEST(java_41_core_zero_keeps_a_worker_for_its_timers)
{
    struct tpool_config config = sized(0, 1, 1);
    config.settings.keep_alive = 0;
    open_pool(config, _i);
    assert_ok(schedule(quick(1), after(5 * MS)));
    if (_i == STEPPED)
        run_until(5 * MS);
    expect_end(1, TPOOL_SUCCEEDED);
    ck_assert_str_eq(probes[1].worker, "p-1");
    expect_stats(0, 0, 0, 1);
}
END_TEST

static int give_result(void *result)
{
    tpool_set_result(result);
    return 0;
}

/* With no callback or hook, which is the shortest way through the library. */
START_TEST(java_29_a_cancel_that_races_the_task_wins_or_loses_wholly)
{
    open_pool(sized(2, 2, SIZE_MAX), THREADED);
    for (int i = 0; i < 20000; i++) {
        struct tpool_future *future;
        void *result;
        REQUIRE(tpool_submit(pool, give_result, probes, &future) == 0);
        for (int looks = i % 500; looks && tpool_future_state(future) == TPOOL_WAITING;)
            looks--;
        bool cancelled = tpool_future_cancel(future, i % 2);
        REQUIRE(tpool_future_get(future, &result) == (cancelled ? -ECANCELED : 0));
        REQUIRE(result == (cancelled ? NULL : probes));
        if (i % 64 == 0)
            REQUIRE(tpool_future_settle(future, TPOOL_FOREVER) == 0);
        REQUIRE(tpool_future_state(future) == (cancelled ? TPOOL_CANCELLED : TPOOL_SUCCEEDED));
        tpool_future_release(future);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/java_future");
    TCase *tcase = fixture_case(suite, "java_future");
    add_in_both_modes(tcase, java_29_the_first_final_state_wins);
    tcase_add_test(tcase, java_29_every_waiter_wakes);
    add_in_both_modes(tcase, java_30_a_cancelled_running_task_goes_on_and_loses_its_result);
    add_in_both_modes(tcase, java_31_departure_a_cancelled_task_frees_its_place_at_once);
    tcase_add_test(tcase, java_32_a_stop_request_never_reaches_the_next_task);
    add_in_both_modes(tcase, java_33_a_timed_out_wait_does_not_cancel);
    tcase_add_test(tcase, java_34_equal_due_times_run_in_submission_order);
    tcase_add_test(tcase, java_35_a_negative_delay_is_now_and_a_period_is_positive);
    tcase_add_test(tcase, java_36_missed_runs_at_a_fixed_rate_come_in_a_burst);
    tcase_add_test(tcase, java_36_departure_missed_runs_can_merge_and_keep_their_phase);
    tcase_add_test(tcase, java_37_a_fixed_delay_counts_from_the_end_of_the_run);
    tcase_add_test(tcase, java_37_a_periodic_task_never_overlaps_itself);
    tcase_add_test(tcase, java_38_departure_a_periodic_failure_is_reported_and_need_not_be_the_end);
    add_in_both_modes(tcase, java_39_departure_shutdown_cancels_all_but_one_shots_that_are_due);
    add_in_both_modes(tcase, java_40_huge_delays_saturate);
    add_in_both_modes(tcase, java_41_departure_timers_are_bounded_and_cancelling_frees_a_place);
    add_in_both_modes(tcase, java_41_core_zero_keeps_a_worker_for_its_timers);
    tcase_add_test(tcase, java_29_a_cancel_that_races_the_task_wins_or_loses_wholly);
    return suite;
}
