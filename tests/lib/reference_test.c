/* The well-known demonstrations of Java's executors, R1 to R5: admission and timing. */
#include "fixture.h"

#include <string.h>
#include <unistd.h>

static void open_with_policy(struct tpool_config config, enum tpool_policy policy, enum mode mode)
{
    config.settings.policy = policy;
    open_pool(config, mode);
}

START_TEST(r1_abort_refuses_all_but_two)
{
    open_with_policy(sized(1, 1, 1), TPOOL_ABORT, _i);
    for (int id = 0; id < 10; id++)
        ck_assert_int_eq(submit(held(id)), id < 2 ? 0 : -EAGAIN);
    drain();
    ck_assert_str_eq(start_order(), "0 1");
    ck_assert_uint_eq(tpool_get_stats(pool).rejected, 8);
}
END_TEST

START_TEST(r1_discard_keeps_the_first_two)
{
    open_with_policy(sized(1, 1, 1), TPOOL_DISCARD, _i);
    submit_held(0, 9);
    drain();
    ck_assert_str_eq(start_order(), "0 1");
    ck_assert_str_eq(ended_as(TPOOL_DISCARDED), "2 3 4 5 6 7 8 9");
}
END_TEST

START_TEST(r1_discard_oldest_keeps_the_first_and_the_last)
{
    open_with_policy(sized(1, 1, 1), TPOOL_DISCARD_OLDEST, _i);
    submit_held(0, 9);
    drain();
    ck_assert_str_eq(start_order(), "0 9");
    ck_assert_str_eq(ended_as(TPOOL_DISCARDED), "1 2 3 4 5 6 7 8");
}
END_TEST

START_TEST(r1_caller_runs_runs_the_rest_on_the_submitter)
{
    open_with_policy(sized(1, 1, 1), TPOOL_CALLER_RUNS, _i);
    submit_held(0, 1);
    for (int id = 2; id < 10; id++) {
        assert_ok(submit(quick(id)));
        ck_assert_int_eq(probes[id].thread, gettid());
        ck_assert_str_eq(probes[id].worker, "");
    }
    drain();
    ck_assert_str_eq(ended_as(TPOOL_SUCCEEDED), "0 1 2 3 4 5 6 7 8 9");
    ck_assert_str_eq(probes[1].worker, "p-1");
}
END_TEST

START_TEST(r2_the_ninth_task_is_rejected)
{
    open_pool(sized(2, 5, 3), _i);
    submit_held(1, 8);
    ck_assert_int_eq(submit(held(9)), -EAGAIN);

    /* At once, whether or not the new threads have begun. */
    struct tpool_stats stats = tpool_get_stats(pool);
    ck_assert(stats.pool_size == 5 && stats.active == 5 && stats.queued == 3 && !stats.completed);
    expect_running("1 2 6 7 8");
    drain();
    ck_assert_str_eq(ended_as(TPOOL_SUCCEEDED), "1 2 3 4 5 6 7 8");
}
END_TEST

START_TEST(r2_discard_oldest_drops_the_third)
{
    open_with_policy(sized(2, 5, 3), TPOOL_DISCARD_OLDEST, _i);
    submit_held(1, 9);
    drain();
    ck_assert_str_eq(ended_as(TPOOL_DISCARDED), "3");
    ck_assert_str_eq(ended_as(TPOOL_SUCCEEDED), "1 2 4 5 6 7 8 9");
}
END_TEST

static enum tpool_policy raise_max(struct tpool *full, const struct tpool_task *task, int reason,
                                   void *context)
{
    (void)task, (void)context;
    ck_assert_int_eq(reason, -EAGAIN);
    assert_ok(tpool_set_max(full, tpool_get_settings(full).max + 1));
    return TPOOL_RETRY;
}

START_TEST(r3_a_handler_grows_the_pool)
{
    struct tpool_config config = sized(2, 10, 10);
    config.hooks.rejected = raise_max;
    open_pool(config, _i);
    submit_held(1, 30);
    ck_assert_uint_eq(tpool_get_settings(pool).max, 20);
    expect_stats(20, 20, 10, 0);
    drain();
    expect_stats(0, 0, 0, 30);
}
END_TEST

static void run_ten_one_second_tasks(struct tpool_config config)
{
    open_pool(config, STEPPED);
    for (int id = 0; id < 10; id++)
        assert_ok(submit(lasting(id, SEC)));
    run_until(10 * SEC);
}

static int distinct_workers(void)
{
    int distinct = 0;
    for (int id = 0; id < 10; id++) {
        int first = 0;
        while (strcmp(probes[first].worker, probes[id].worker) != 0)
            first++;
        distinct += first == id;
    }
    return distinct;
}

START_TEST(r4_fixed_runs_two_waves_on_five_threads)
{
    run_ten_one_second_tasks(tpool_fixed(5));
    ck_assert_str_eq(start_times_ms(), "0 0 0 0 0 1000 1000 1000 1000 1000");
    ck_assert_int_eq(distinct_workers(), 5);
}
END_TEST

START_TEST(r4_cached_starts_ten_threads_that_expire)
{
    run_ten_one_second_tasks(tpool_cached());
    ck_assert_str_eq(start_times_ms(), "0 0 0 0 0 0 0 0 0 0");
    ck_assert_int_eq(distinct_workers(), 10);
    run_until(61 * SEC - 1);
    expect_stats(10, 0, 0, 10);
    run_until(61 * SEC);
    expect_stats(0, 0, 0, 10);
}
END_TEST

START_TEST(r4_single_runs_in_order)
{
    run_ten_one_second_tasks(tpool_single());
    ck_assert_str_eq(start_order(), "0 1 2 3 4 5 6 7 8 9");
    ck_assert_str_eq(start_times_ms(), "0 1000 2000 3000 4000 5000 6000 7000 8000 9000");
    ck_assert_int_eq(distinct_workers(), 1);
}
END_TEST

START_TEST(r4_the_presets_with_threads)
{
    struct tpool_config presets[] = { tpool_fixed(5), tpool_cached(), tpool_single() };
    const char *first_wave[] = { "0 1 2 3 4", "0 1 2 3 4 5 6 7 8 9", "0" };
    unsigned threads[] = { 5, 10, 1 };
    presets[_i].settings.keep_alive = MS;
    open_pool(presets[_i], THREADED);
    submit_held(0, 9);
    expect_running(first_wave[_i]);
    for (int id = 0; id < 10; id++)
        complete(id);
    expect_stats(presets[_i].settings.core, 0, 0, 10);
    ck_assert_int_eq(distinct_workers(), threads[_i]);
}
END_TEST

static const struct {
    struct tpool_timing timing;
    int64_t duration;
    const char *starts;
} r5_cases[] = {
    { { .delay = SEC }, SEC, "1000" },
    { { .delay = SEC, .repeat = TPOOL_FIXED_RATE, .period = 2 * SEC }, SEC, "1000 3000 5000 7000" },
    { { .delay = SEC, .repeat = TPOOL_FIXED_DELAY, .period = 2 * SEC }, SEC, "1000 4000 7000" },
    { { .delay = SEC, .repeat = TPOOL_FIXED_RATE, .period = SEC }, 2 * SEC, "1000 3000 5000 7000" },
};

START_TEST(r5_the_three_schedules)
{
    open_pool(tpool_scheduled(3), STEPPED);
    assert_ok(schedule(lasting(0, r5_cases[_i].duration), r5_cases[_i].timing));
    run_until(7 * SEC);
    ck_assert_str_eq(start_times_ms(), r5_cases[_i].starts);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/reference");
    TCase *tcase = fixture_case(suite, "reference");
    add_in_both_modes(tcase, r1_abort_refuses_all_but_two);
    add_in_both_modes(tcase, r1_discard_keeps_the_first_two);
    add_in_both_modes(tcase, r1_discard_oldest_keeps_the_first_and_the_last);
    add_in_both_modes(tcase, r1_caller_runs_runs_the_rest_on_the_submitter);
    add_in_both_modes(tcase, r2_the_ninth_task_is_rejected);
    add_in_both_modes(tcase, r2_discard_oldest_drops_the_third);
    add_in_both_modes(tcase, r3_a_handler_grows_the_pool);
    tcase_add_test(tcase, r4_fixed_runs_two_waves_on_five_threads);
    tcase_add_test(tcase, r4_cached_starts_ten_threads_that_expire);
    tcase_add_test(tcase, r4_single_runs_in_order);
    tcase_add_loop_test(tcase, r4_the_presets_with_threads, 0, 3);
    tcase_add_loop_test(tcase, r5_the_three_schedules, 0, COUNT(r5_cases));
    return suite;
}
