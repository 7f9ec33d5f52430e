/* An idle pool sleeps, and work never waits while a worker could take it.
 * A lost wake-up shows as a test that hangs. */
#include "fixture.h"

#include <glib.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* Both numbers stand still only while the thread neither runs nor wakes. */
static void describe_activity(GString *text, int thread)
{
    g_autofree char *path = g_strdup_printf("/proc/self/task/%d/status", thread);
    g_autofree char *status = NULL;
    ck_assert(g_file_get_contents(path, &status, NULL, NULL));
    bool asleep = strstr(status, "State:\tS");
    const char *switches = strstr(status, "voluntary_ctxt_switches");
    g_string_append_printf(text, "%s %.*s", asleep ? "asleep" : "awake",
                           (int)strcspn(switches, "\n"), switches);
}

static char *activity(int workers)
{
    GString *text = g_string_new(NULL);
    for (int id = 1; id <= workers; id++)
        describe_activity(text, probes[id].thread);
    return g_string_free(text, FALSE);
}

static bool all_sleep_through(int workers, int64_t duration)
{
    g_autofree char *before = activity(workers);
    g_usleep(duration / TPOOL_USEC);
    g_autofree char *later = activity(workers);
    return !strstr(before, "awake") && strcmp(before, later) == 0;
}

enum { PLAIN, DISTANT_TIMER, PAUSED_WITH_WORK, ABOVE_CORE, IDLE_STATES };

/* A worker that polled or spun would never pass. */
START_TEST(an_idle_pool_makes_no_wake_ups)
{
    struct tpool_config config = sized(_i == ABOVE_CORE ? 0 : 3, 3, 4);
    config.settings.grow_first = true;
    open_pool(config, THREADED);
    submit_held(1, 3);
    expect_running("1 2 3");
    for (int id = 1; id <= 3; id++)
        complete(id);
    if (_i == DISTANT_TIMER)
        assert_ok(schedule(quick(4), at_rate(HOUR, HOUR)));
    if (_i == PAUSED_WITH_WORK) {
        tpool_pause(pool);
        assert_ok(submit(quick(4)));
        assert_ok(schedule(quick(5), after(0)));
    }
    WAIT_UNTIL(all_sleep_through(3, 250 * MS));
}
END_TEST

/* Each of a group blocks until all have started, so a worker that kept a second one for itself
 * would hang. The quick tasks around them tempt it to. */
START_TEST(a_blocked_task_strands_no_queued_work)
{
    enum { WORKERS = 4 };
    pthread_barrier_t barrier;
    assert_ok(pthread_barrier_init(&barrier, NULL, WORKERS + 1));
    struct tpool_config config = sized(WORKERS, WORKERS, 1024);
    config.settings.queue = _i;
    config.settings.policy = TPOOL_BLOCK;
    open_pool(config, THREADED);

    int failures = 0;
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < round * 7; i++)
            failures += tpool_execute(pool, do_nothing, NULL) != 0;
        for (int i = 0; i < WORKERS; i++)
            failures += tpool_execute(pool, meet, &barrier) != 0;
        meet(&barrier);
    }
    ck_assert_int_eq(failures, 0);
    drain();
    pthread_barrier_destroy(&barrier);
}
END_TEST

START_TEST(a_blocked_task_strands_no_timer)
{
    open_pool(tpool_scheduled(4), THREADED);
    tpool_prestart(pool);
    assert_ok(schedule(quick(0), after(HOUR)));
    assert_ok(schedule(held(1), after(MS)));
    assert_ok(schedule(held(2), after(MS)));
    assert_ok(schedule(held(3), after(10 * MS)));
    submit_held(4, 4);
    expect_running("1 2 3 4");
}
END_TEST

START_TEST(timers_start_threads_up_to_core)
{
    open_pool(tpool_scheduled(3), _i);
    for (int id = 1; id <= 4; id++)
        assert_ok(schedule(held(id), after(0)));
    expect_running("1 2 3");
}
END_TEST

static int resubmit(void *unused)
{
    tpool_execute(pool, resubmit, unused);
    return 0;
}

START_TEST(a_busy_queue_starves_no_timer)
{
    open_pool(tpool_single(), THREADED);
    for (int i = 0; i < 10; i++)
        assert_ok(tpool_execute(pool, resubmit, NULL));
    assert_ok(schedule(quick(1), after(2 * MS)));
    expect_end(1, TPOOL_SUCCEEDED);
}
END_TEST

START_TEST(an_overdue_timer_starves_no_queued_task)
{
    struct tpool_task tick = { .fn = do_nothing };
    struct tpool_timing always = at_rate(0, 1);
    open_pool(tpool_single(), THREADED);
    assert_ok(tpool_schedule(pool, &tick, &always, NULL, NULL));
    WAIT_UNTIL(tpool_get_stats(pool).completed > 10);
    assert_ok(submit(quick(1)));
    expect_end(1, TPOOL_SUCCEEDED);
}
END_TEST

/* The gaps sweep across the moment at which a worker stops spinning and parks. */
START_TEST(no_wake_up_is_lost_as_a_worker_parks)
{
    struct tpool_task task = { .fn = do_nothing };
    open_pool(sized(_i, _i ? _i : 1, 1), THREADED);
    assert_ok(tpool_set_keep_alive(pool, 20 * TPOOL_USEC, false));
    int failures = 0;
    for (int i = 0; i < 1500; i++) {
        struct tpool_future *future;
        struct tpool_timing soon = after(i % 7 * 5 * TPOOL_USEC);
        if (i % 5 ? tpool_submit_task(pool, &task, &future)
                  : tpool_schedule(pool, &task, &soon, NULL, &future))
            ck_abort_msg("task %d was refused", i);
        failures += tpool_future_get(future, NULL) != 0;
        tpool_future_release(future);
        for (int64_t end = tpool_now() + i * 61 % 80000; tpool_now() < end;)
            continue;
    }
    ck_assert_int_eq(failures, 0);
}
END_TEST

static void block_the_second(const char *name, void *barrier)
{
    if (strcmp(name, "p-2") == 0)
        meet(barrier);
}

START_TEST(a_slow_start_callback_strands_no_work)
{
    pthread_barrier_t barrier;
    assert_ok(pthread_barrier_init(&barrier, NULL, 2));
    struct tpool_config config = sized(2, 2, 4);
    config.threads.start = block_the_second;
    config.context = &barrier;
    open_pool(config, THREADED);
    assert_ok(submit(quick(1)));
    expect_end(1, TPOOL_SUCCEEDED);
    WAIT_UNTIL(all_sleep_through(1, MS));

    ck_assert_int_eq(tpool_prestart(pool), 1);
    assert_ok(submit(quick(2)));
    expect_end(2, TPOOL_SUCCEEDED);
    meet(&barrier);
    drain();
}
END_TEST

static void offer_and_wait(struct tpool *roomy, void *context)
{
    (void)roomy, (void)context;
    assert_ok(offer(quick(3)));
    WAIT_UNTIL(probes[3].ends);
}

START_TEST(a_slow_room_hook_strands_no_work)
{
    struct tpool_config config = sized(2, 2, 4);
    config.hooks.room = offer_and_wait;
    open_pool(config, THREADED);
    submit_held(1, 2);
    expect_running("1 2");
    complete(1);
    WAIT_UNTIL(all_sleep_through(1, MS));

    tpool_arm_room(pool);
    complete(2);
    expect_end(3, TPOOL_SUCCEEDED);
}
END_TEST

START_TEST(a_busy_cached_pool_starts_a_thread_for_a_timer)
{
    open_pool(tpool_cached(), _i);
    submit_held(1, 1);
    assert_ok(schedule(held(2), after(0)));
    assert_ok(schedule(held(3), after(0)));
    expect_running("1 2 3");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/liveness");
    TCase *tcase = fixture_case(suite, "liveness");
    tcase_add_loop_test(tcase, an_idle_pool_makes_no_wake_ups, 0, IDLE_STATES);
    tcase_add_loop_test(tcase, a_blocked_task_strands_no_queued_work, 0, 4);
    tcase_add_test(tcase, a_blocked_task_strands_no_timer);
    add_in_both_modes(tcase, timers_start_threads_up_to_core);
    tcase_add_test(tcase, a_busy_queue_starves_no_timer);
    tcase_add_test(tcase, an_overdue_timer_starves_no_queued_task);
    tcase_add_loop_test(tcase, no_wake_up_is_lost_as_a_worker_parks, 0, 3);
    tcase_add_test(tcase, a_slow_start_callback_strands_no_work);
    tcase_add_test(tcase, a_slow_room_hook_strands_no_work);
    add_in_both_modes(tcase, a_busy_cached_pool_starts_a_thread_for_a_timer);
    return suite;
}
