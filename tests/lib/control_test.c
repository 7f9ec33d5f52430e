/* Settings, live changes, pausing, waiting for room, and driving a stepped pool by hand. */
#include "fixture.h"

#include <pthread.h>
#include <sched.h>

static const struct tpool_config bad_configs[] = {
    { .settings = { .max = 0, .queue_size = 1 } },
    { .settings = { .core = 2, .max = 1, .queue_size = 1 } },
    { .settings = { .max = TPOOL_MAX_THREADS + 1, .queue_size = 1 } },
    { .settings = { .max = 1, .queue_size = 0 } },
    { .settings = { .max = 1, .queue_size = 1, .keep_alive = -1 } },
    { .settings = { .max = 1, .queue_size = 1, .core_timeout = true } },
    { .settings = { .max = 1, .queue_size = 1, .queue = TPOOL_QUEUE_PRIORITY + 1 } },
    { .settings = { .max = 1, .queue_size = 1, .policy = TPOOL_RETRY } },
    { .settings = { .max = 1, .queue_size = 1 }, .threads = { .stack_size = 1 } },
    { .settings = { .max = 1, .queue_size = 1 }, .threads = { .set_nice = true, .nice = 20 } },
    { .settings = { .max = 1, .queue_size = 1 },
      .threads = { .cpus = (const unsigned[]){ 1024 }, .cpu_count = 1 } },
};

static int64_t stopped_clock(void *context)
{
    (void)context;
    return 0;
}

START_TEST(a_bad_configuration_is_refused)
{
    for (size_t i = 0; i < COUNT(bad_configs); i++)
        ck_assert_msg(tpool_create(&bad_configs[i], &pool) == -EINVAL && !pool, "number %zu", i);

    struct tpool_config config = { .settings = { .max = 1, .queue_size = 1 },
                                   .clock = stopped_clock };
    ck_assert_int_eq(tpool_create(&config, &pool), -EINVAL);
    open_pool(config, THREADED);
}
END_TEST

START_TEST(zero_threads_is_one_for_each_cpu)
{
    cpu_set_t cpus;
    assert_ok(sched_getaffinity(0, sizeof cpus, &cpus));
    ck_assert_uint_eq(tpool_fixed(0).settings.core, CPU_COUNT(&cpus));
    ck_assert_uint_eq(tpool_scheduled(0).settings.max, CPU_COUNT(&cpus));
    ck_assert_uint_eq(tpool_work_stealing(0).settings.max, CPU_COUNT(&cpus));
}
END_TEST

START_TEST(a_huge_queue_costs_nothing_until_it_fills)
{
    open_pool(sized(1, 1, SIZE_MAX), _i);
    submit_held(1, 3);
    assert_ok(tpool_set_queue(pool, TPOOL_QUEUE_PRIORITY, SIZE_MAX));
    submit_held(4, 5);
    expect_stats(1, 1, 4, 0);
}
END_TEST

static const size_t capacities[] = { 1, 2, 3, 63, 64, 65, 1000, 1024, 1025, 5000 };

START_TEST(capacity_is_exact)
{
    size_t capacity = capacities[_i / 2], accepted = 0;
    struct tpool_config config = sized(1, 1, capacity);
    config.settings.queue = _i % 2 ? TPOOL_QUEUE_PRIORITY : TPOOL_QUEUE_BOUNDED;
    open_pool(config, THREADED);
    submit_held(0, 0);
    while (accepted <= capacity && tpool_execute(pool, do_nothing, NULL) == 0)
        accepted++;
    ck_assert_uint_eq(accepted, capacity);
    complete(0);
    expect_stats(1, 0, 0, capacity + 1);
}
END_TEST

START_TEST(idle_workers_add_to_the_capacity)
{
    open_pool(sized(3, 3, 2), _i);
    tpool_prestart(pool);
    submit_held(1, 5);
    ck_assert_int_eq(submit(held(6)), -EAGAIN);
    expect_running("1 2 3");
}
END_TEST

START_TEST(grow_first_starts_threads_before_it_queues)
{
    struct tpool_config config = sized(0, 3, 1);
    config.settings.grow_first = true;
    open_pool(config, _i);
    assert_ok(submit(quick(0)));
    expect_stats(1, 0, 0, 1);
    submit_held(1, 1);
    expect_stats(1, 1, 0, 1);
    submit_held(2, 4);
    ck_assert_int_eq(submit(held(5)), -EAGAIN);
    expect_running("1 2 3");
}
END_TEST

START_TEST(a_smaller_queue_drops_nothing)
{
    open_pool(sized(1, 1, 4), _i);
    submit_held(1, 5);
    assert_ok(tpool_set_queue(pool, TPOOL_QUEUE_BOUNDED, 2));
    for (int id = 1; id <= 3; id++) {
        ck_assert_int_eq(submit(held(6)), -EAGAIN);
        complete(id);
        expect_stats(1, 1, 4 - id, id);
    }
    submit_held(6, 6);
    drain();
    ck_assert_str_eq(start_order(), "1 2 3 4 5 6");
}
END_TEST

START_TEST(a_new_kind_of_queue_applies_to_new_tasks)
{
    open_pool(sized(1, 1, 2), _i);
    submit_held(1, 2);
    assert_ok(tpool_set_queue(pool, TPOOL_QUEUE_PRIORITY, 3));
    assert_ok(submit(ranked(quick(3), -2)));
    assert_ok(submit(ranked(quick(4), -1)));
    ck_assert_int_eq(submit(quick(5)), -EAGAIN);
    drain();
    ck_assert_str_eq(start_order(), "1 2 4 3");
}
END_TEST

START_TEST(a_paused_pool_only_queues)
{
    open_pool(sized(2, 4, 2), _i);
    submit_held(1, 1);
    expect_running("1");
    tpool_pause(pool);
    tpool_pause(pool);
    submit_held(2, 3);
    ck_assert_int_eq(submit(held(4)), -EAGAIN);
    assert_ok(schedule(quick(5), after(0)));
    complete(1);
    ck_assert_int_eq(tpool_future_wait(probes[5].future, 5 * MS, NULL), -ETIMEDOUT);
    ck_assert_str_eq(start_order(), "1");
    ck_assert(tpool_get_stats(pool).paused);
    ck_assert_uint_eq(tpool_get_stats(pool).queued, 2);

    tpool_resume(pool);
    ck_assert(!tpool_get_stats(pool).paused);
    complete(2);
    expect_end(5, TPOOL_SUCCEEDED);
    expect_running("3");
}
END_TEST

START_TEST(resuming_starts_the_threads_that_the_queue_needs)
{
    open_pool(sized(3, 3, 5), _i);
    tpool_pause(pool);
    submit_held(1, 4);
    tpool_resume(pool);
    expect_running("1 2 3");
}
END_TEST

START_TEST(a_pause_does_nothing_after_shutdown)
{
    open_pool(sized(1, 1, 1), _i);
    submit_held(1, 2);
    tpool_shutdown(pool);
    tpool_pause(pool);
    complete(1);
    expect_running("2");
}
END_TEST

static void open_full_blocking_pool(int64_t timeout)
{
    struct tpool_config config = sized(1, 1, 1);
    config.settings.policy = TPOOL_BLOCK;
    config.settings.block_timeout = timeout;
    open_pool(config, THREADED);
    submit_held(1, 2);
    expect_running("1");
}

START_TEST(blocking_gives_up_after_its_timeout)
{
    open_full_blocking_pool(5 * MS);
    int64_t start = tpool_now();
    ck_assert_int_eq(submit(quick(3)), -ETIMEDOUT);
    ck_assert_int_ge(tpool_now() - start, 5 * MS);
}
END_TEST

struct submitter {
    pthread_t thread;
    int id, status;
};

static void *submit_own_probe(void *arg)
{
    struct submitter *submitter = arg;
    submitter->status = submit(quick(submitter->id));
    return NULL;
}

/* Returns once they have been refused, and have had time to fall asleep. */
static void block(struct submitter *submitters, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        submitters[i].id = 3 + (int)i;
        assert_ok(pthread_create(&submitters[i].thread, NULL, submit_own_probe, &submitters[i]));
    }
    WAIT_UNTIL(tpool_get_stats(pool).rejected == count);
    tpool_sleep(3 * MS);
}

static int status_of(struct submitter *submitter)
{
    assert_ok(pthread_join(submitter->thread, NULL));
    return submitter->status;
}

enum { BY_FINISHING, BY_CANCELLING, BY_EVICTING, BY_QUEUE, BY_MAX, BY_SHUTDOWN, BY_STOP, WAYS };

static void end_the_wait(int way)
{
    if (way == BY_FINISHING)
        complete(1);
    else if (way == BY_CANCELLING)
        ck_assert(tpool_future_cancel(probes[2].future, false));
    else if (way == BY_EVICTING)
        ck_assert_int_eq(evict(), 2);
    else if (way == BY_QUEUE)
        assert_ok(tpool_set_queue(pool, TPOOL_QUEUE_BOUNDED, 2));
    else if (way == BY_MAX)
        assert_ok(tpool_set_max(pool, 2));
    else if (way == BY_SHUTDOWN)
        tpool_shutdown(pool);
    else
        tpool_shutdown_now(pool, NULL, NULL);
}

START_TEST(a_blocked_submitter_wakes_however_room_comes)
{
    struct submitter submitter;
    open_full_blocking_pool(0);
    block(&submitter, 1);
    end_the_wait(_i);
    ck_assert_int_eq(status_of(&submitter), _i >= BY_SHUTDOWN ? -ESHUTDOWN : 0);
}
END_TEST

START_TEST(a_larger_queue_wakes_every_submitter_that_fits)
{
    struct submitter submitters[4];
    open_full_blocking_pool(0);
    block(submitters, COUNT(submitters));
    assert_ok(tpool_set_queue(pool, TPOOL_QUEUE_BOUNDED, 1 + COUNT(submitters)));
    for (size_t i = 0; i < COUNT(submitters); i++)
        assert_ok(status_of(&submitters[i]));
}
END_TEST

static int wait_for_own_pool(void *unused)
{
    (void)unused;
    ck_assert_int_eq(tpool_await(pool, TPOOL_FOREVER), -EDEADLK);
    return tpool_destroy(pool);
}

START_TEST(a_worker_cannot_wait_for_its_own_pool)
{
    struct tpool_future *future;
    open_pool(tpool_single(), THREADED);
    assert_ok(tpool_submit(pool, wait_for_own_pool, NULL, &future));
    ck_assert_int_eq(tpool_future_get(future, NULL), -EDEADLK);
    ck_assert(!tpool_is_shutdown(pool));
    tpool_future_release(future);
}
END_TEST

START_TEST(a_stepped_pool_moves_only_when_told)
{
    struct tpool_step first, second, none;
    open_pool(sized(0, 2, 0), STEPPED);
    ck_assert_int_eq(tpool_step_expire(pool), TPOOL_FOREVER);
    assert_ok(submit(quick(1)));
    assert_ok(submit(quick(2)));
    ck_assert(tpool_step_take(pool, &first) && tpool_step_take(pool, &second));
    ck_assert(!tpool_step_take(pool, &none));
    ck_assert(id_of(&second.task) == 2 && second.number == 2);
    ck_assert_str_eq(second.name, "p-2");

    /* The caller may stand in for the task, and only say how it ended. */
    fake_now = SEC;
    tpool_step_finish(&second, -EIO);
    fake_now = 2 * SEC;
    tpool_step_finish(&first, 0);
    ck_assert_int_eq(outcome_of(2).code, -EIO);
    ck_assert_str_eq(start_order(), "");

    for (unsigned size = 2; size > 0; size--) {
        fake_now = tpool_step_expire(pool);
        ck_assert_int_eq(fake_now, HOUR + (3 - size) * SEC);
        ck_assert_uint_eq(tpool_get_stats(pool).pool_size, size);
    }
    ck_assert_int_eq(tpool_step_expire(pool), TPOOL_FOREVER);
    ck_assert_uint_eq(tpool_get_stats(pool).pool_size, 0);
}
END_TEST

START_TEST(step_all_runs_what_is_due)
{
    open_pool(sized(1, 1, 5), STEPPED);
    assert_ok(schedule(quick(1), after(SEC)));
    assert_ok(submit(quick(2)));
    assert_ok(submit(quick(3)));
    ck_assert_uint_eq(tpool_step_all(pool), 2);
    ck_assert_int_eq(tpool_step_expire(pool), SEC);
    fake_now = SEC;
    ck_assert_uint_eq(tpool_step_all(pool), 1);
    ck_assert_str_eq(start_order(), "2 3 1");
}
END_TEST

START_TEST(destroying_a_stepped_pool_ends_every_task)
{
    struct tpool_step step;
    open_pool(sized(3, 3, 1), STEPPED);
    assert_ok(schedule(quick(0), at_rate(0, SEC)));
    ck_assert(tpool_step_take(pool, &step));
    submit_held(1, 3);
    assert_ok(schedule(quick(4), after(SEC)));
    ck_assert(tpool_step_take(pool, &step));
    assert_ok(tpool_destroy(pool));
    pool = NULL;
    for (int id = 0; id <= 4; id++)
        ck_assert_int_eq(outcome_of(id).code, -ECANCELED);
}
END_TEST

START_TEST(steps_come_in_the_order_in_which_tasks_were_handed_out)
{
    open_pool(sized(1, 3, 0), STEPPED);
    tpool_prestart(pool);
    submit_held(1, 3);
    ck_assert(tpool_future_cancel(probes[2].future, false));
    expect_end(2, TPOOL_CANCELLED);
    ck_assert_str_eq(start_order(), "1 3");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/control");
    TCase *tcase = fixture_case(suite, "control");
    tcase_add_test(tcase, a_bad_configuration_is_refused);
    tcase_add_test(tcase, zero_threads_is_one_for_each_cpu);
    add_in_both_modes(tcase, a_huge_queue_costs_nothing_until_it_fills);
    tcase_add_loop_test(tcase, capacity_is_exact, 0, 2 * COUNT(capacities));
    add_in_both_modes(tcase, idle_workers_add_to_the_capacity);
    add_in_both_modes(tcase, grow_first_starts_threads_before_it_queues);
    add_in_both_modes(tcase, a_smaller_queue_drops_nothing);
    add_in_both_modes(tcase, a_new_kind_of_queue_applies_to_new_tasks);
    add_in_both_modes(tcase, a_paused_pool_only_queues);
    add_in_both_modes(tcase, resuming_starts_the_threads_that_the_queue_needs);
    add_in_both_modes(tcase, a_pause_does_nothing_after_shutdown);
    tcase_add_test(tcase, blocking_gives_up_after_its_timeout);
    tcase_add_loop_test(tcase, a_blocked_submitter_wakes_however_room_comes, 0, WAYS);
    tcase_add_test(tcase, a_larger_queue_wakes_every_submitter_that_fits);
    tcase_add_test(tcase, a_worker_cannot_wait_for_its_own_pool);
    tcase_add_test(tcase, a_stepped_pool_moves_only_when_told);
    tcase_add_test(tcase, step_all_runs_what_is_due);
    tcase_add_test(tcase, destroying_a_stepped_pool_ends_every_task);
    tcase_add_test(tcase, steps_come_in_the_order_in_which_tasks_were_handed_out);
    return suite;
}
