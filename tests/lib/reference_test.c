/* The well-known demonstrations of Java's executors, R1 to R10. */
#include "fixture.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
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

static void note_failure(const struct tpool_task *task, const struct tpool_outcome *outcome,
                         void *context)
{
    (void)context;
    note("%d: %s", id_of(task), outcome->message);
}

START_TEST(r6_a_failure_ends_a_periodic_task)
{
    struct tpool_config config = tpool_scheduled(2);
    config.hooks.failed = note_failure;
    open_pool(config, _i);
    probes[0].failing_run = 3;
    assert_ok(schedule(failing(0, -EIO), at_rate(0, MS)));
    if (_i == STEPPED)
        run_until(SEC);

    struct tpool_outcome outcome = outcome_of(0);
    ck_assert_int_eq(outcome.state, TPOOL_FAILED);
    ck_assert_int_eq(outcome.code, -EIO);
    ck_assert_str_eq(outcome.message, "probe 0 failed");
    drain();
    ck_assert_int_eq(probes[0].runs, 3);
    ck_assert_str_eq(notes(), "0: probe 0 failed");
}
END_TEST

static void note_before(const struct tpool_task *task, void *context)
{
    (void)context;
    ck_assert_str_eq(tpool_worker_name(), "p-1");
    note("before%d:%d", id_of(task), probes[id_of(task)].runs);
}

static void note_after(const struct tpool_task *task, const struct tpool_outcome *outcome,
                       void *context)
{
    (void)context;
    ck_assert_str_eq(tpool_worker_name(), "p-1");
    ck_assert_int_eq(outcome->state, TPOOL_SUCCEEDED);
    note("after%d:%d", id_of(task), probes[id_of(task)].runs);
}

static void note_terminated(struct tpool *ended, void *context)
{
    (void)ended;
    note("%s", (const char *)context);
}

START_TEST(r7_hooks_surround_each_task)
{
    char last_word[] = "terminated";
    struct tpool_config config = sized(1, 1, 4);
    config.hooks = (struct tpool_hooks){ .before = note_before,
                                         .after = note_after,
                                         .terminated = note_terminated };
    config.context = last_word;
    open_pool(config, _i);
    submit_held(1, 5);
    drain();
    ck_assert_str_eq(notes(), "before1:0 after1:1 before2:0 after2:1 before3:0 after3:1 "
                              "before4:0 after4:1 before5:0 after5:1 terminated");
}
END_TEST

static int fail_on_two(void *arg)
{
    note("ran");
    return *(const int *)arg == 2 ? tpool_fail(-EDOM, "cannot do %d", 2) : 0;
}

static void check_failure(const struct tpool_outcome *outcome, const char *origin)
{
    ck_assert_int_eq(outcome->state, TPOOL_FAILED);
    ck_assert_int_eq(outcome->code, -EDOM);
    ck_assert_str_eq(outcome->message, "cannot do 2");
    ck_assert_str_eq(outcome->origin, origin);
    ck_assert_int_eq(outcome->thread, getpid());
}

static int numbers[] = { 0, 1, 2, 3, 4 };
static const char *submitted_at;

static void check_handled(const struct tpool_task *task, const struct tpool_outcome *outcome,
                          void *handled)
{
    ck_assert_ptr_eq(task->arg, &numbers[2]);
    check_failure(outcome, submitted_at);
    ++*(int *)handled;
}

static int handled_failures;

static void open_with_failure_handler(void)
{
    struct tpool_config config = sized(2, 2, 5);
    config.hooks.failed = check_handled;
    config.context = &handled_failures;
    open_pool(config, THREADED);
    tpool_pause(pool);
}

START_TEST(r8_execute_tells_the_handler_who_submitted)
{
    open_with_failure_handler();
    for (int i = 0; i < 5; i++)
        assert_ok((submitted_at = TPOOL_HERE, tpool_execute(pool, fail_on_two, &numbers[i])));
    drain();
    ck_assert_ptr_nonnull(strstr(submitted_at, "reference_test.c:"));
    ck_assert_int_eq(handled_failures, 1);
    ck_assert_str_eq(notes(), "ran ran ran ran ran");
}
END_TEST

START_TEST(r8_submit_keeps_the_failure_in_the_future)
{
    struct tpool_future *future;
    struct tpool_outcome outcome;
    open_with_failure_handler();
    assert_ok((submitted_at = TPOOL_HERE, tpool_submit(pool, fail_on_two, numbers + 2, &future)));
    drain();
    assert_ok(tpool_future_wait(future, 0, &outcome));
    check_failure(&outcome, submitted_at);
    ck_assert_int_eq(handled_failures, 0);
    tpool_future_release(future);
}
END_TEST

static void stop_everything(const struct tpool_task *task, const struct tpool_outcome *outcome,
                            void *context)
{
    (void)task, (void)outcome, (void)context;
    note("%zu", tpool_shutdown_now(pool, NULL, NULL));
}

START_TEST(r8_the_first_failure_stops_the_rest)
{
    struct tpool_config config = sized(2, 2, 5);
    config.hooks.failed = stop_everything;
    open_pool(config, THREADED);
    probes[2].code = -EIO;
    assert_ok(execute(stoppable(1)));
    for (int id = 2; id <= 5; id++)
        assert_ok(execute(held(id)));
    expect_running("1 2");

    complete(2);
    assert_ok(tpool_await(pool, TPOOL_FOREVER));
    ck_assert(probes[1].saw_stop);
    ck_assert_str_eq(ended_as(TPOOL_HANDED_BACK), "3 4 5");
    ck_assert_str_eq(notes(), "3");
}
END_TEST

START_TEST(r9_shutdown_finishes_the_queue)
{
    open_pool(sized(1, 1, 5), _i);
    submit_held(1, 3);
    tpool_shutdown(pool);
    ck_assert_int_eq(submit(quick(4)), -ESHUTDOWN);
    for (int id = 1; id <= 3; id++) {
        ck_assert(tpool_is_shutdown(pool) && !tpool_is_terminated(pool));
        ck_assert_int_eq(tpool_await(pool, MS), -ETIMEDOUT);
        complete(id);
    }
    assert_ok(tpool_await(pool, HOUR));
    ck_assert(tpool_is_terminated(pool));
    ck_assert_str_eq(ended_as(TPOOL_SUCCEEDED), "1 2 3");
}
END_TEST

static void check_thread_name(const char *name, void *started)
{
    char kernel_name[16];
    assert_ok(prctl(PR_GET_NAME, kernel_name));
    ck_assert_str_eq(kernel_name, name);
    ++*(atomic_int *)started;
}

static void start_five_named_threads(void)
{
    static atomic_int started;
    struct tpool_config config = sized(5, 5, 0);
    config.threads.name = "made";
    config.threads.start = check_thread_name;
    config.context = &started;
    open_pool(config, THREADED);
    submit_held(1, 5);
    expect_running("1 2 3 4 5");
    ck_assert_int_eq(started, 5);
}

START_TEST(r10_the_factory_names_each_thread)
{
    start_five_named_threads();
    for (int id = 1; id <= 5; id++)
        note("%s", probes[id].worker);
    ck_assert_str_eq(notes(), "made-1 made-2 made-3 made-4 made-5");
}
END_TEST

START_TEST(r10_the_process_may_exit_with_threads_running)
{
    enum { STATUS = 42 };
    pid_t child = check_fork();
    if (child == 0) {
        start_five_named_threads();
        exit(STATUS);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFEXITED(status) && WEXITSTATUS(status) == STATUS);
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
    add_in_both_modes(tcase, r6_a_failure_ends_a_periodic_task);
    add_in_both_modes(tcase, r7_hooks_surround_each_task);
    tcase_add_test(tcase, r8_execute_tells_the_handler_who_submitted);
    tcase_add_test(tcase, r8_submit_keeps_the_failure_in_the_future);
    tcase_add_test(tcase, r8_the_first_failure_stops_the_rest);
    add_in_both_modes(tcase, r9_shutdown_finishes_the_queue);
    tcase_add_test(tcase, r10_the_factory_names_each_thread);
    tcase_add_test(tcase, r10_the_process_may_exit_with_threads_running);
    return suite;
}
