/* Scheduled tasks and their handles. */
#include "fixture.h"

#include <sys/prctl.h>

static int64_t time_left(int id)
{
    int64_t left;
    assert_ok(tpool_timer_left(pool, probes[id].timer, &left));
    return left;
}

START_TEST(a_handle_tells_the_time_left)
{
    open_pool(tpool_single_scheduled(), STEPPED);
    assert_ok(schedule(lasting(1, 2 * SEC), at_rate(5 * SEC, 10 * SEC)));
    assert_ok(schedule(quick(2), after(5 * SEC)));
    run_until(SEC);
    ck_assert_int_eq(time_left(1), 4 * SEC);
    run_until(6 * SEC);
    ck_assert_int_eq(time_left(1), -SEC);
    ck_assert_int_eq(time_left(2), -SEC);
    run_until(8 * SEC);
    ck_assert_int_eq(time_left(1), 7 * SEC);
    ck_assert_int_eq(tpool_timer_left(pool, probes[2].timer, &(int64_t){ 0 }), -ENOENT);
}
END_TEST

START_TEST(the_handle_of_an_ended_timer_is_harmless)
{
    open_pool(tpool_single_scheduled(), _i);
    ck_assert(!tpool_timer_cancel(pool, 0) && !tpool_timer_cancel(pool, UINT64_MAX));
    assert_ok(schedule(quick(1), after(0)));
    assert_ok(schedule(quick(2), after(HOUR)));
    expect_stats(1, 0, 0, 1);
    ck_assert(tpool_timer_cancel(pool, probes[2].timer));
    for (int id = 3; id <= 6; id++)
        assert_ok(schedule(quick(id), after(HOUR)));
    for (int id = 1; id <= 2; id++) {
        ck_assert(!tpool_timer_cancel(pool, probes[id].timer));
        assert_ok(tpool_timer_wait(pool, probes[id].timer, 0));
    }
    ck_assert_uint_eq(tpool_get_stats(pool).scheduled, 4);
}
END_TEST

START_TEST(cancelling_a_periodic_task_lets_its_run_finish)
{
    open_pool(tpool_single_scheduled(), _i);
    assert_ok(schedule(held(1), at_rate(0, 1)));
    expect_running("1");
    ck_assert(tpool_timer_cancel(pool, probes[1].timer));
    ck_assert(!tpool_timer_cancel(pool, probes[1].timer));
    ck_assert_int_eq(tpool_timer_wait(pool, probes[1].timer, MS), -ETIMEDOUT);
    complete(1);
    assert_ok(tpool_timer_wait(pool, probes[1].timer, TPOOL_FOREVER));
    expect_end(1, TPOOL_CANCELLED);
    drain();
    ck_assert_int_eq(probes[1].runs, 1);
}
END_TEST

START_TEST(a_one_shot_that_has_begun_cannot_be_cancelled_by_its_handle)
{
    open_pool(tpool_single_scheduled(), _i);
    assert_ok(schedule(held(1), after(0)));
    expect_running("1");
    ck_assert(!tpool_timer_cancel(pool, probes[1].timer));
    complete(1);
    ck_assert_ptr_eq(outcome_of(1).result, &probes[1]);
}
END_TEST

START_TEST(cancelling_the_future_removes_the_timer)
{
    open_pool(tpool_single_scheduled(), _i);
    assert_ok(schedule(quick(1), at_rate(HOUR, SEC)));
    ck_assert(tpool_future_cancel(probes[1].future, false));
    ck_assert_int_eq(probes[1].ends, 1);
    ck_assert_uint_eq(tpool_get_stats(pool).scheduled, 0);
    ck_assert(!tpool_timer_cancel(pool, probes[1].timer));
}
END_TEST

START_TEST(shutdown_ends_a_periodic_task_after_its_run)
{
    open_pool(tpool_single_scheduled(), _i);
    assert_ok(schedule(held(1), with_delay(0, 1)));
    expect_running("1");
    drain();
    expect_end(1, TPOOL_CANCELLED);
    ck_assert_int_eq(probes[1].runs, 1);
}
END_TEST

START_TEST(shutdown_now_hands_timers_back)
{
    open_pool(tpool_single_scheduled(), _i);
    assert_ok(schedule(quick(1), after(HOUR)));
    assert_ok(schedule(quick(2), at_rate(HOUR, SEC)));
    ck_assert_uint_eq(tpool_shutdown_now(pool, NULL, NULL), 2);
    ck_assert_str_eq(ended_as(TPOOL_HANDED_BACK), "1 2");
}
END_TEST

START_TEST(timers_take_no_place_in_the_queue)
{
    open_pool(sized(1, 1, 1), _i);
    submit_held(1, 2);
    assert_ok(schedule(quick(3), after(0)));
    assert_ok(schedule(quick(4), after(0)));
    expect_stats(1, 1, 1, 0);
    drain();
    ck_assert_str_eq(ended_as(TPOOL_SUCCEEDED), "1 2 3 4");
}
END_TEST

START_TEST(a_fixed_rate_does_not_drift_in_a_year)
{
    open_pool(tpool_single_scheduled(), STEPPED);
    assert_ok(schedule(lasting(1, 7 * SEC + 13), at_rate(SEC, 24 * HOUR)));
    run_until(365 * 24 * HOUR);
    ck_assert_int_eq(probes[1].runs, 365);
    ck_assert_int_eq(time_left(1), SEC);
}
END_TEST

static int check_not_early(void *due)
{
    return tpool_now() < *(int64_t *)due;
}

START_TEST(no_timer_fires_early)
{
    enum { TIMERS = 500 };
    int64_t due[TIMERS];
    struct tpool_future *futures[TIMERS];
    open_pool(tpool_scheduled(2), THREADED);
    for (int i = 0; i < TIMERS; i++) {
        struct tpool_task task = { .fn = check_not_early, .arg = &due[i] };
        struct tpool_timing timing = after(i * 7919 % 20000 * TPOOL_USEC);
        due[i] = tpool_now() + timing.delay;
        assert_ok(tpool_schedule(pool, &task, &timing, NULL, &futures[i]));
    }
    for (int i = 0; i < TIMERS; i++) {
        assert_ok(tpool_future_get(futures[i], NULL));
        tpool_future_release(futures[i]);
    }
}
END_TEST

static int cancel_self_on_third_run(void *runs)
{
    if (++*(int *)runs == 3)
        ck_assert(tpool_timer_cancel(pool, probes[0].timer));
    return 0;
}

START_TEST(a_periodic_task_may_cancel_itself)
{
    int runs = 0;
    struct tpool_task task = { .fn = cancel_self_on_third_run, .arg = &runs };
    struct tpool_timing timing = at_rate(0, 100 * TPOOL_USEC);
    open_pool(tpool_scheduled(2), THREADED);
    tpool_pause(pool);
    assert_ok(tpool_schedule(pool, &task, &timing, &probes[0].timer, NULL));
    tpool_resume(pool);
    assert_ok(tpool_timer_wait(pool, probes[0].timer, TPOOL_FOREVER));
    ck_assert_int_eq(runs, 3);
}
END_TEST

START_TEST(a_timer_with_no_delay_keeps_its_order_among_tasks)
{
    open_pool(tpool_single_scheduled(), _i);
    submit_held(0, 0);
    expect_running("0");
    for (int id = 1; id <= 9; id++)
        assert_ok(id % 4 < 2 || id == 9 ? execute(quick(id)) : schedule(quick(id), after(0)));
    complete(0);
    drain();
    ck_assert_str_eq(start_order(), "0 1 2 3 4 5 6 7 8 9");
}
END_TEST

static char turns[20000];

static int expect_turn(void *turn)
{
    static char *next = turns;
    REQUIRE(turn == next++);
    return 0;
}

START_TEST(that_order_holds_while_the_worker_keeps_up)
{
    struct tpool_config config = tpool_single_scheduled();
    struct tpool_timing at_once = after(0);
    config.settings.queue = TPOOL_QUEUE_UNBOUNDED;
    open_pool(config, THREADED);
    assert_ok(schedule(quick(0), after(HOUR)));
    for (size_t i = 0; i < COUNT(turns); i++) {
        struct tpool_task task = { .fn = expect_turn, .arg = &turns[i] };
        REQUIRE((i % 7 == 3 ? tpool_schedule(pool, &task, &at_once, NULL, NULL)
                            : tpool_submit_task(pool, &task, NULL)) == 0);
    }
    assert_ok(tpool_wait_idle(pool, TPOOL_FOREVER));
    ck_assert_uint_eq(tpool_get_stats(pool).completed, COUNT(turns));
}
END_TEST

static int resubmit_until_fired(void *unused)
{
    return probes[1].runs ? 0 : tpool_execute(pool, resubmit_until_fired, unused);
}

START_TEST(a_timer_fires_while_no_worker_is_ever_idle)
{
    open_pool(_i ? tpool_work_stealing(2) : tpool_fixed(2), THREADED);
    assert_ok(schedule(quick(0), after(HOUR)));
    for (int i = 0; i < 8; i++)
        assert_ok(tpool_execute(pool, resubmit_until_fired, NULL));
    assert_ok(schedule(quick(1), after(70 * MS)));
    expect_end(1, TPOOL_SUCCEEDED);
    assert_ok(tpool_wait_idle(pool, TPOOL_FOREVER));
}
END_TEST

START_TEST(a_reset_moves_a_timer_either_way)
{
    open_pool(tpool_single_scheduled(), STEPPED);
    assert_ok(schedule(quick(1), after(10 * MS)));
    assert_ok(schedule(quick(2), after(20 * MS)));
    assert_ok(schedule(quick(3), at_rate(HOUR, 100 * MS)));
    run_until(5 * MS);
    assert_ok(tpool_timer_reset(pool, probes[1].timer, 30 * MS));
    assert_ok(tpool_timer_reset(pool, probes[3].timer, 2 * MS));
    ck_assert_int_eq(time_left(1), 30 * MS);
    run_until(110 * MS);
    ck_assert_str_eq(start_order(), "3 2 1 3");
    ck_assert_str_eq(start_times_ms(), "7 20 35 107");
    ck_assert_int_eq(tpool_timer_reset(pool, probes[1].timer, MS), -ENOENT);
    ck_assert_int_eq(tpool_timer_reset(pool, 0, MS), -ENOENT);
}
END_TEST

START_TEST(a_reset_during_a_run_sets_the_next_one)
{
    open_pool(tpool_scheduled(2), STEPPED);
    assert_ok(schedule(lasting(1, 5 * MS), at_rate(0, 10 * MS)));
    assert_ok(schedule(lasting(2, 5 * MS), after(0)));
    run_until(MS);
    assert_ok(tpool_timer_reset(pool, probes[1].timer, 50 * MS));
    ck_assert_int_eq(tpool_timer_reset(pool, probes[2].timer, 50 * MS), -ENOENT);
    run_until(62 * MS);
    ck_assert_str_eq(start_times_ms(), "0 0 51 61");
}
END_TEST

START_TEST(a_timer_that_is_brought_forward_wakes_its_worker)
{
    open_pool(tpool_scheduled(2), THREADED);
    assert_ok(schedule(quick(1), after(HOUR)));
    assert_ok(tpool_wait_idle(pool, TPOOL_FOREVER));
    assert_ok(tpool_timer_reset(pool, probes[1].timer, _i * MS));
    expect_end(1, TPOOL_SUCCEEDED);
}
END_TEST

static int read_slack(void *slack)
{
    *(int *)slack = prctl(PR_GET_TIMERSLACK);
    return 0;
}

START_TEST(tasks_keep_their_timer_slack)
{
    int in_timer = 0, afterwards = 0;
    struct tpool_future *future;
    struct tpool_timing timing = after(20 * MS);
    assert_ok(prctl(PR_SET_TIMERSLACK, 70000UL));
    open_pool(tpool_single_scheduled(), THREADED);
    assert_ok(schedule(quick(0), after(HOUR)));
    assert_ok(tpool_schedule(pool, &(struct tpool_task){ .fn = read_slack, .arg = &in_timer },
                             &timing, NULL, &future));
    assert_ok(finish(future));
    assert_ok(tpool_wait_idle(pool, TPOOL_FOREVER));
    assert_ok(run_on_pool(read_slack, &afterwards));
    ck_assert_int_eq(in_timer, 70000);
    ck_assert_int_eq(afterwards, 70000);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/schedule");
    TCase *tcase = fixture_case(suite, "schedule");
    tcase_add_test(tcase, a_handle_tells_the_time_left);
    add_in_both_modes(tcase, the_handle_of_an_ended_timer_is_harmless);
    add_in_both_modes(tcase, cancelling_a_periodic_task_lets_its_run_finish);
    add_in_both_modes(tcase, a_one_shot_that_has_begun_cannot_be_cancelled_by_its_handle);
    add_in_both_modes(tcase, cancelling_the_future_removes_the_timer);
    add_in_both_modes(tcase, shutdown_ends_a_periodic_task_after_its_run);
    add_in_both_modes(tcase, shutdown_now_hands_timers_back);
    add_in_both_modes(tcase, timers_take_no_place_in_the_queue);
    tcase_add_test(tcase, a_fixed_rate_does_not_drift_in_a_year);
    tcase_add_test(tcase, no_timer_fires_early);
    tcase_add_test(tcase, a_periodic_task_may_cancel_itself);
    add_in_both_modes(tcase, a_timer_with_no_delay_keeps_its_order_among_tasks);
    tcase_add_test(tcase, that_order_holds_while_the_worker_keeps_up);
    tcase_add_loop_test(tcase, a_timer_fires_while_no_worker_is_ever_idle, 0, 2);
    tcase_add_test(tcase, a_reset_moves_a_timer_either_way);
    tcase_add_test(tcase, a_reset_during_a_run_sets_the_next_one);
    tcase_add_loop_test(tcase, a_timer_that_is_brought_forward_wakes_its_worker, 0, 2);
    tcase_add_test(tcase, tasks_keep_their_timer_slack);
    return suite;
}
