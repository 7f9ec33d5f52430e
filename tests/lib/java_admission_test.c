/* Java's rules for admission, workers and setters (1 to 18), or our departures from them.
 * Number 10 needs thread creation to fail, and is in fault_test.c. */
#include "fixture.h"

#include <pthread.h>

START_TEST(java_01_core_then_queue_then_max_then_rejection)
{
    open_pool(sized(1, 2, 1), _i);
    assert_ok(submit(held(1)));
    expect_stats(1, 1, 0, 0);
    assert_ok(submit(held(2)));
    expect_stats(1, 1, 1, 0);
    assert_ok(submit(held(3)));
    expect_stats(2, 2, 1, 0);
    ck_assert_int_eq(submit(held(4)), -EAGAIN);
    expect_running("1 3");
}
END_TEST

START_TEST(java_02_below_core_a_thread_starts_though_others_idle)
{
    open_pool(sized(3, 3, 5), _i);
    for (unsigned id = 1; id <= 4; id++) {
        assert_ok(submit(quick(id)));
        expect_stats(id < 3 ? id : 3, 0, 0, id);
    }
}
END_TEST

START_TEST(java_03_threads_start_on_demand_or_by_prestart)
{
    open_pool(sized(3, 5, 5), _i);
    expect_stats(0, 0, 0, 0);
    assert_ok(submit(held(1)));
    ck_assert_int_eq(tpool_prestart(pool), 2);
    ck_assert_int_eq(tpool_prestart(pool), 0);
    expect_stats(3, 1, 0, 0);
}
END_TEST

START_TEST(java_04_an_unbounded_queue_ignores_max)
{
    struct tpool_config config = sized(1, 8, 1);
    config.settings.queue = TPOOL_QUEUE_UNBOUNDED;
    open_pool(config, _i);
    submit_held(1, 50);
    expect_stats(1, 1, 49, 0);
}
END_TEST

START_TEST(java_05_a_task_that_starts_a_thread_overtakes_the_queue)
{
    open_pool(sized(1, 2, 2), _i);
    submit_held(1, 1);
    expect_running("1");
    for (int id = 2; id <= 4; id++)
        assert_ok(submit(quick(id)));
    expect_end(3, TPOOL_SUCCEEDED);
    ck_assert_str_eq(start_order(), "1 4 2 3");
}
END_TEST

START_TEST(java_06_a_task_queued_as_the_last_worker_leaves_still_runs)
{
    struct tpool_config config = sized(0, 1, 4);
    config.settings.keep_alive = 0;
    open_pool(config, THREADED);
    atomic_int runs = 0;
    for (int i = 0; i < 300; i++) {
        struct tpool_future *future;
        assert_ok(tpool_submit(pool, increment, &runs, &future));
        assert_ok(tpool_future_get(future, NULL));
        tpool_future_release(future);
    }
    ck_assert_int_eq(runs, 300);
}
END_TEST

static void *shut_down(void *target)
{
    tpool_shutdown(target);
    return NULL;
}

START_TEST(java_06_a_task_that_races_shutdown_runs_or_is_refused)
{
    for (int round = 0; round < 100; round++) {
        struct tpool_config config = sized(round % 2, 2, 1);
        struct tpool *racing;
        pthread_t thread;
        atomic_int runs = 0;
        int accepted = 0;
        config.settings.queue = TPOOL_QUEUE_UNBOUNDED;
        assert_ok(tpool_create(&config, &racing));
        assert_ok(pthread_create(&thread, NULL, shut_down, racing));
        while (accepted < 20000 && tpool_execute(racing, increment, &runs) == 0)
            accepted++;
        pthread_join(thread, NULL);
        ck_assert_int_eq(tpool_execute(racing, increment, &runs), -ESHUTDOWN);
        assert_ok(tpool_destroy(racing));
        ck_assert_int_eq(runs, accepted);
    }
}
END_TEST

START_TEST(java_07_core_zero_runs_one_thread_until_the_queue_fills)
{
    open_pool(sized(0, 3, 2), _i);
    submit_held(1, 3);
    expect_stats(1, 1, 2, 0);
    submit_held(4, 4);
    expect_running("1 4");
}
END_TEST

START_TEST(java_08_direct_hand_off_needs_an_idle_worker)
{
    open_pool(sized(1, 1, 0), _i);
    submit_held(1, 1);
    ck_assert_int_eq(submit(held(2)), -EAGAIN);
    complete(1);
    expect_stats(1, 0, 0, 1);
    submit_held(3, 3);
    ck_assert_int_eq(submit(held(4)), -EAGAIN);
    expect_running("3");
}
END_TEST

START_TEST(java_09_a_refused_setting_changes_nothing)
{
    open_pool(sized(2, 4, 3), _i);
    ck_assert_int_eq(tpool_set_core(pool, 5), -EINVAL);
    ck_assert_int_eq(tpool_set_max(pool, 1), -EINVAL);
    ck_assert_int_eq(tpool_set_max(pool, TPOOL_MAX_THREADS + 1), -EINVAL);
    ck_assert_int_eq(tpool_set_keep_alive(pool, -1, false), -EINVAL);
    ck_assert_int_eq(tpool_set_keep_alive(pool, 0, true), -EINVAL);
    ck_assert_int_eq(tpool_set_queue(pool, TPOOL_QUEUE_PRIORITY, 0), -EINVAL);
    ck_assert_int_eq(tpool_set_policy(pool, TPOOL_RETRY, 0), -EINVAL);

    struct tpool_settings settings = tpool_get_settings(pool);
    ck_assert(settings.core == 2 && settings.max == 4 && settings.keep_alive == HOUR);
    ck_assert(!settings.core_timeout && settings.policy == TPOOL_ABORT);
    ck_assert(settings.queue == TPOOL_QUEUE_BOUNDED && settings.queue_size == 3);
}
END_TEST

START_TEST(java_09_core_and_max_may_change_together)
{
    open_pool(sized(2, 4, 3), _i);
    struct tpool_settings settings = tpool_get_settings(pool);
    settings.core = settings.max = 8;
    assert_ok(tpool_configure(pool, &settings));
    submit_held(1, 8);
    expect_stats(8, 8, 0, 0);
}
END_TEST

START_TEST(java_11_any_idle_worker_may_expire)
{
    open_pool(sized(1, 2, 0), STEPPED);
    submit_held(1, 2);
    complete(1);
    run_until(HOUR);
    expect_stats(1, 1, 0, 1);
    complete(2);
    run_until(10 * HOUR);
    submit_held(3, 3);
    expect_running("3");
    ck_assert_str_eq(probes[3].worker, "p-2");
}
END_TEST

START_TEST(java_11_keep_alive_zero_retires_extras_at_once)
{
    struct tpool_config config = sized(1, 3, 0);
    config.settings.keep_alive = 0;
    open_pool(config, _i);
    submit_held(1, 3);
    for (int id = 1; id <= 3; id++)
        complete(id);
    expect_stats(1, 0, 0, 3);
}
END_TEST

START_TEST(java_11_a_queue_is_never_left_without_a_worker)
{
    struct tpool_config config = sized(1, 1, 2);
    config.settings.core_timeout = true;
    open_pool(config, STEPPED);
    tpool_prestart(pool);
    tpool_pause(pool);
    assert_ok(submit(quick(1)));
    run_until(10 * HOUR);
    tpool_resume(pool);
    expect_end(1, TPOOL_SUCCEEDED);
    run_until(11 * HOUR);
    expect_stats(0, 0, 0, 1);
}
END_TEST

START_TEST(java_12_raising_core_starts_threads_for_queued_tasks)
{
    open_pool(sized(1, 8, 10), _i);
    submit_held(1, 4);
    assert_ok(tpool_set_core(pool, 3));
    expect_running("1 2 3");
    expect_stats(3, 3, 1, 0);
    assert_ok(tpool_set_core(pool, 8));
    expect_stats(4, 4, 0, 0);
}
END_TEST

START_TEST(java_13_raising_max_waits_for_a_submission)
{
    open_pool(sized(1, 1, 1), _i);
    submit_held(1, 2);
    assert_ok(tpool_set_max(pool, 3));
    expect_stats(1, 1, 1, 0);
    submit_held(3, 3);
    expect_running("1 3");
}
END_TEST

START_TEST(java_14_lowering_core_keeps_busy_workers)
{
    open_pool(sized(2, 2, 5), _i);
    submit_held(1, 4);
    assert_ok(tpool_set_core(pool, 1));
    complete(1);
    complete(2);
    expect_running("3 4");
    complete(3);
    complete(4);
    expect_stats(2, 0, 0, 4);
    if (_i == STEPPED) {
        run_until(HOUR - 1);
        expect_stats(2, 0, 0, 4);
        run_until(HOUR);
        expect_stats(1, 0, 0, 4);
    }
}
END_TEST

START_TEST(java_15_lowering_max_retires_workers_as_they_finish)
{
    open_pool(sized(1, 3, 2), _i);
    submit_held(1, 5);
    expect_running("1 4 5");
    assert_ok(tpool_set_max(pool, 1));
    complete(1);
    expect_stats(2, 2, 2, 1);
    complete(4);
    expect_stats(1, 1, 2, 2);
    complete(5);
    expect_running("2");
    ck_assert(!probes[1].saw_stop && !probes[4].saw_stop && !probes[5].saw_stop);
}
END_TEST

START_TEST(java_16_idle_workers_heed_a_new_keep_alive)
{
    open_pool(sized(1, 3, 0), _i);
    submit_held(1, 3);
    for (int id = 1; id <= 3; id++)
        complete(id);
    expect_stats(3, 0, 0, 3);

    for (int core_timeout = 0; core_timeout <= 1; core_timeout++) {
        assert_ok(tpool_set_keep_alive(pool, MS, core_timeout));
        if (_i == STEPPED)
            run_until(fake_now + MS);
        expect_stats(core_timeout ? 0 : 1, 0, 0, 3);
    }
}
END_TEST

static void note_outcome(const struct tpool_task *task, const struct tpool_outcome *outcome,
                         void *context)
{
    (void)context;
    note("%d:%s:%s", id_of(task), tpool_worker_name(), outcome->message);
}

START_TEST(java_17_a_failure_costs_no_worker)
{
    struct tpool_config config = sized(1, 1, 2);
    config.hooks.after = note_outcome;
    open_pool(config, _i);
    assert_ok(submit(failing(1, -EIO)));
    assert_ok(submit(quick(2)));
    expect_stats(1, 0, 0, 2);
    ck_assert_str_eq(notes(), "1:p-1:probe 1 failed 2:p-1:");
}
END_TEST

START_TEST(java_18_completed_counts_what_workers_ran)
{
    struct tpool_config config = sized(1, 2, 2);
    config.settings.policy = TPOOL_CALLER_RUNS;
    config.settings.keep_alive = 0;
    open_pool(config, _i);
    probes[1].code = -EIO;
    submit_held(1, 4);
    assert_ok(submit(quick(5)));
    expect_stats(2, 2, 2, 0);

    /* Java would count this one later, when a worker dequeued it. */
    ck_assert(tpool_future_cancel(probes[2].future, false));
    complete(1);
    complete(3);
    complete(4);
    expect_stats(1, 0, 0, 3);
    ck_assert_uint_eq(tpool_get_stats(pool).largest_pool_size, 2);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/java_admission");
    TCase *tcase = fixture_case(suite, "java_admission");
    add_in_both_modes(tcase, java_01_core_then_queue_then_max_then_rejection);
    add_in_both_modes(tcase, java_02_below_core_a_thread_starts_though_others_idle);
    add_in_both_modes(tcase, java_03_threads_start_on_demand_or_by_prestart);
    add_in_both_modes(tcase, java_04_an_unbounded_queue_ignores_max);
    add_in_both_modes(tcase, java_05_a_task_that_starts_a_thread_overtakes_the_queue);
    tcase_add_test(tcase, java_06_a_task_queued_as_the_last_worker_leaves_still_runs);
    tcase_add_test(tcase, java_06_a_task_that_races_shutdown_runs_or_is_refused);
    add_in_both_modes(tcase, java_07_core_zero_runs_one_thread_until_the_queue_fills);
    add_in_both_modes(tcase, java_08_direct_hand_off_needs_an_idle_worker);
    add_in_both_modes(tcase, java_09_a_refused_setting_changes_nothing);
    add_in_both_modes(tcase, java_09_core_and_max_may_change_together);
    tcase_add_test(tcase, java_11_any_idle_worker_may_expire);
    add_in_both_modes(tcase, java_11_keep_alive_zero_retires_extras_at_once);
    tcase_add_test(tcase, java_11_a_queue_is_never_left_without_a_worker);
    add_in_both_modes(tcase, java_12_raising_core_starts_threads_for_queued_tasks);
    add_in_both_modes(tcase, java_13_raising_max_waits_for_a_submission);
    add_in_both_modes(tcase, java_14_lowering_core_keeps_busy_workers);
    add_in_both_modes(tcase, java_15_lowering_max_retires_workers_as_they_finish);
    add_in_both_modes(tcase, java_16_idle_workers_heed_a_new_keep_alive);
    add_in_both_modes(tcase, java_17_a_failure_costs_no_worker);
    add_in_both_modes(tcase, java_18_completed_counts_what_workers_ran);
    return suite;
}
