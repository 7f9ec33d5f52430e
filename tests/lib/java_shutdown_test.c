/* Java's rules for rejection and shutdown (19 to 28), or our departures from them. */
#include "fixture.h"

#include <unistd.h>

static enum tpool_policy note_reason(struct tpool *full, const struct tpool_task *task, int reason,
                                     void *context)
{
    (void)full, (void)context;
    note("%d:%s", id_of(task), reason == -EAGAIN ? "full" : reason == -ESHUTDOWN ? "shut" : "?");
    return TPOOL_ABORT;
}

START_TEST(java_19_the_default_is_abort)
{
    struct tpool_config presets[] = { tpool_fixed(2),           tpool_single(),
                                      tpool_cached(),           tpool_scheduled(2),
                                      tpool_single_scheduled(), tpool_work_stealing(2) };
    for (size_t i = 0; i < COUNT(presets); i++) {
        ck_assert_int_eq(presets[i].settings.policy, TPOOL_ABORT);
        ck_assert_int_ne(presets[i].settings.queue, TPOOL_QUEUE_UNBOUNDED);
        ck_assert_uint_le(presets[i].settings.max, 256);
    }
}
END_TEST

START_TEST(java_19_one_handler_serves_saturation_and_shutdown)
{
    struct tpool_config config = sized(1, 1, 0);
    config.hooks.rejected = note_reason;
    open_pool(config, _i);
    submit_held(1, 1);
    ck_assert_int_eq(submit(quick(2)), -EAGAIN);
    tpool_shutdown(pool);
    ck_assert_int_eq(submit(quick(3)), -ESHUTDOWN);
    ck_assert_str_eq(notes(), "2:full 3:shut");
}
END_TEST

static void note_before(const struct tpool_task *task, void *context)
{
    (void)context;
    note("before%d", id_of(task));
}

START_TEST(java_20_caller_runs_inside_the_call_without_hooks)
{
    struct tpool_config config = sized(1, 1, 0);
    config.settings.policy = TPOOL_CALLER_RUNS;
    config.hooks.before = note_before;
    open_pool(config, _i);
    submit_held(1, 1);
    expect_running("1");
    assert_ok(submit(quick(2)));
    ck_assert_int_eq(tpool_future_state(probes[2].future), TPOOL_SUCCEEDED);
    ck_assert_int_eq(probes[2].thread, gettid());
    ck_assert_str_eq(notes(), "before1");

    /* Threads that must not run tasks have a way in that ignores the policy. */
    ck_assert_int_eq(offer(quick(3)), -EAGAIN);
}
END_TEST

START_TEST(java_21_departure_every_policy_reports_shutdown)
{
    open_pool(sized(1, 1, 1), _i);
    submit_held(1, 2);
    tpool_shutdown(pool);
    for (enum tpool_policy policy = TPOOL_ABORT; policy <= TPOOL_BLOCK; policy++) {
        assert_ok(tpool_set_policy(pool, policy, 0));
        ck_assert_int_eq(submit(quick(3)), -ESHUTDOWN);
    }
    drain();
    ck_assert_str_eq(start_order(), "1 2");
}
END_TEST

START_TEST(java_22_departure_discard_oldest_refuses_a_direct_queue)
{
    struct tpool_config config = sized(1, 1, 0);
    config.settings.policy = TPOOL_DISCARD_OLDEST;
    ck_assert_int_eq(tpool_create(&config, &pool), -EINVAL);

    open_pool(sized(1, 1, 0), _i);
    ck_assert_int_eq(tpool_set_policy(pool, TPOOL_DISCARD_OLDEST, 0), -EINVAL);
    assert_ok(tpool_set_queue(pool, TPOOL_QUEUE_BOUNDED, 1));
    assert_ok(tpool_set_policy(pool, TPOOL_DISCARD_OLDEST, 0));
    ck_assert_int_eq(tpool_set_queue(pool, TPOOL_QUEUE_DIRECT, 0), -EINVAL);
}
END_TEST

static enum tpool_policy answer_discard_oldest(struct tpool *full, const struct tpool_task *task,
                                               int reason, void *context)
{
    (void)full, (void)task, (void)reason, (void)context;
    return TPOOL_DISCARD_OLDEST;
}

START_TEST(java_22_departure_with_no_oldest_the_new_task_is_discarded)
{
    struct tpool_config config = sized(1, 1, 0);
    config.hooks.rejected = answer_discard_oldest;
    open_pool(config, _i);
    submit_held(1, 2);
    expect_end(2, TPOOL_DISCARDED);
}
END_TEST

START_TEST(java_23_departure_the_least_urgent_is_dropped_and_ties_keep_order)
{
    struct tpool_config config = sized(1, 1, 5);
    config.settings.queue = TPOOL_QUEUE_PRIORITY;
    config.settings.policy = TPOOL_DISCARD_OLDEST;
    open_pool(config, _i);
    submit_held(0, 0);
    int priorities[] = { 9, -1, 5, 5, -1, 5 };
    for (int id = 1; id <= 6; id++)
        assert_ok(submit(ranked(quick(id), priorities[id - 1])));
    drain();
    ck_assert_str_eq(ended_as(TPOOL_DISCARDED), "5");
    ck_assert_str_eq(start_order(), "0 1 3 4 6 2");
}
END_TEST

START_TEST(java_24_departure_a_discarded_future_ends)
{
    struct tpool_config config = sized(1, 1, 1);
    config.settings.policy = TPOOL_DISCARD;
    open_pool(config, _i);
    submit_held(1, 3);
    assert_ok(tpool_set_policy(pool, TPOOL_DISCARD_OLDEST, 0));
    submit_held(4, 4);
    for (int id = 2; id <= 3; id++) {
        ck_assert_int_eq(outcome_of(id).state, TPOOL_DISCARDED);
        ck_assert_int_eq(outcome_of(id).code, -ECANCELED);
    }
}
END_TEST

START_TEST(java_25_states_only_advance_and_no_shutdown_waits)
{
    open_pool(sized(1, 1, 1), _i);
    submit_held(1, 2);
    expect_running("1");
    ck_assert(!tpool_is_shutdown(pool));
    tpool_shutdown(pool);
    tpool_shutdown(pool);
    ck_assert_uint_eq(tpool_shutdown_now(pool, NULL, NULL), 1);
    ck_assert_uint_eq(tpool_shutdown_now(pool, NULL, NULL), 0);
    tpool_shutdown(pool);
    ck_assert(tpool_is_shutdown(pool) && !tpool_is_terminated(pool));

    drain();
    ck_assert_uint_eq(tpool_shutdown_now(pool, NULL, NULL), 0);
    ck_assert_int_le(tpool_prestart(pool), 0);
    ck_assert(tpool_is_shutdown(pool) && tpool_is_terminated(pool));
    expect_stats(0, 0, 0, 1);
}
END_TEST

START_TEST(java_26_shutdown_retires_only_idle_workers)
{
    open_pool(sized(3, 3, 1), _i);
    tpool_prestart(pool);
    assert_ok(submit(stoppable(1)));
    tpool_shutdown(pool);
    expect_stats(1, 1, 0, 0);
    expect_running("1");
    complete(1);
    ck_assert(!probes[1].saw_stop);
}
END_TEST

START_TEST(java_26_a_worker_starts_after_shutdown_if_the_queue_needs_one)
{
    open_pool(sized(0, 1, 2), _i);
    tpool_pause(pool);
    submit_held(1, 2);
    drain();
    ck_assert_str_eq(start_order(), "1 2");
}
END_TEST

static void note_handed_back(const struct tpool_task *task, void *context)
{
    ck_assert_ptr_eq(context, probes);
    ck_assert_int_eq(probes[id_of(task)].ends, 0);
    note("%d", id_of(task));
}

START_TEST(java_27_departure_shutdown_now_marks_what_it_hands_back)
{
    open_pool(sized(2, 2, 3), THREADED);
    assert_ok(submit(stoppable(1)));
    submit_held(2, 5);
    expect_running("1 2");
    ck_assert_uint_eq(tpool_shutdown_now(pool, note_handed_back, probes), 3);
    ck_assert_str_eq(notes(), "3 4 5");
    ck_assert_str_eq(ended_as(TPOOL_HANDED_BACK), "3 4 5");
    ck_assert_int_eq(outcome_of(3).state, TPOOL_HANDED_BACK);

    /* The task that ignores the request holds up termination. */
    expect_running("2");
    WAIT_UNTIL(probes[2].saw_stop);
    ck_assert_int_eq(tpool_await(pool, MS), -ETIMEDOUT);
}
END_TEST

static void note_terminated(struct tpool *ended, void *context)
{
    (void)context;
    struct tpool_stats stats = tpool_get_stats(ended);
    usleep(2000); /* gives a waiter that woke too early time to notice */
    note("terminated:%u:%zu", stats.pool_size, stats.queued);
}

static void open_noting_termination(enum mode mode)
{
    struct tpool_config config = sized(2, 2, 3);
    config.hooks.terminated = note_terminated;
    open_pool(config, mode);
}

START_TEST(java_28_the_terminated_hook_runs_once_before_waiters_wake)
{
    open_noting_termination(_i);
    submit_held(1, 5);
    drain();
    ck_assert_str_eq(notes(), "terminated:0:0");
    tpool_shutdown_now(pool, NULL, NULL);
    ck_assert_str_eq(notes(), "terminated:0:0");
}
END_TEST

START_TEST(java_28_a_pool_without_threads_terminates_at_once)
{
    open_noting_termination(_i);
    tpool_shutdown(pool);
    ck_assert(tpool_is_terminated(pool));
    ck_assert_str_eq(notes(), "terminated:0:0");
}
END_TEST

START_TEST(java_28_removing_the_last_task_lets_the_pool_terminate)
{
    open_noting_termination(STEPPED);
    tpool_prestart(pool);
    assert_ok(submit(quick(1)));
    assert_ok(schedule(quick(2), after(0)));
    tpool_shutdown(pool);
    ck_assert(!tpool_is_terminated(pool));
    ck_assert(tpool_future_cancel(probes[1].future, false));
    ck_assert(tpool_timer_cancel(pool, probes[2].timer));
    ck_assert_uint_eq(tpool_step_all(pool), 0);
    ck_assert(tpool_is_terminated(pool));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/java_shutdown");
    TCase *tcase = fixture_case(suite, "java_shutdown");
    tcase_add_test(tcase, java_19_the_default_is_abort);
    add_in_both_modes(tcase, java_19_one_handler_serves_saturation_and_shutdown);
    add_in_both_modes(tcase, java_20_caller_runs_inside_the_call_without_hooks);
    add_in_both_modes(tcase, java_21_departure_every_policy_reports_shutdown);
    add_in_both_modes(tcase, java_22_departure_discard_oldest_refuses_a_direct_queue);
    add_in_both_modes(tcase, java_22_departure_with_no_oldest_the_new_task_is_discarded);
    add_in_both_modes(tcase, java_23_departure_the_least_urgent_is_dropped_and_ties_keep_order);
    add_in_both_modes(tcase, java_24_departure_a_discarded_future_ends);
    add_in_both_modes(tcase, java_25_states_only_advance_and_no_shutdown_waits);
    add_in_both_modes(tcase, java_26_shutdown_retires_only_idle_workers);
    add_in_both_modes(tcase, java_26_a_worker_starts_after_shutdown_if_the_queue_needs_one);
    tcase_add_test(tcase, java_27_departure_shutdown_now_marks_what_it_hands_back);
    add_in_both_modes(tcase, java_28_the_terminated_hook_runs_once_before_waiters_wake);
    add_in_both_modes(tcase, java_28_a_pool_without_threads_terminates_at_once);
    tcase_add_test(tcase, java_28_removing_the_last_task_lets_the_pool_terminate);
    return suite;
}
