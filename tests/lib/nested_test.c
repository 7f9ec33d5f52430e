/* Tasks that submit tasks, wait for them, wait for themselves, fork or end their thread. */
#include "fixture.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static struct tpool_config preset(int which, unsigned threads)
{
    return which ? tpool_work_stealing(threads) : tpool_fixed(threads);
}

static int fib_by_futures(void *arg)
{
    int *n = arg;
    if (*n < 2)
        return 0;
    int parts[] = { *n - 1, *n - 2 };
    struct tpool_future *futures[2];
    for (int i = 0; i < 2; i++)
        REQUIRE(tpool_submit(pool, fib_by_futures, &parts[i], &futures[i]) == 0);
    int code = finish(futures[0]);
    code |= finish(futures[1]);
    *n = parts[0] + parts[1];
    return code;
}

START_TEST(a_task_may_wait_for_its_children)
{
    int n = 18;
    open_pool(preset(_i % 2, 1 << _i / 2), THREADED);
    assert_ok(run_on_pool(fib_by_futures, &n));
    ck_assert_int_eq(n, 2584);
    assert_ok(tpool_wait_idle(pool, TPOOL_FOREVER));
    ck_assert_uint_eq(tpool_get_stats(pool).completed, 8361);
}
END_TEST

enum wait { TIMED, FOR_FOLLOWER, FOR_TIMER, FOR_ANY, FOR_ALL, FOR_SERIAL, WAITS };
static enum wait way;

/* Every worker is in here before any of them submits. */
static int wait_for_child(void *barrier)
{
    struct tpool_task child = { .fn = do_nothing };
    struct tpool_future *first, *second;
    struct tpool_serial *serial;
    tpool_timer timer;
    meet(barrier);
    switch (way) {
    case TIMED:
        assert_ok(tpool_submit_task(pool, &child, &first));
        assert_ok(tpool_future_wait(first, HOUR, NULL));
        return finish(first);
    case FOR_FOLLOWER:
        assert_ok(tpool_submit_task(pool, &child, &first));
        assert_ok(tpool_then(pool, first, &child, &second));
        tpool_future_release(first);
        return finish(second);
    case FOR_TIMER:
        assert_ok(
            tpool_schedule(pool, &child, &(struct tpool_timing){ .delay = MS }, &timer, NULL));
        return tpool_timer_wait(pool, timer, TPOOL_FOREVER);
    case FOR_ANY:
        return tpool_invoke_any(pool, &child, 1, TPOOL_FOREVER, NULL, NULL);
    case FOR_ALL:
        return tpool_invoke_all(pool, &child, 1, TPOOL_FOREVER, NULL);
    default:
        assert_ok(tpool_serial_create(pool, 0, &serial));
        assert_ok(tpool_serial_submit(serial, &child, NULL));
        assert_ok(tpool_serial_submit(serial, &child, &second));
        tpool_serial_destroy(serial);
        return finish(second);
    }
}

START_TEST(no_kind_of_wait_stalls_a_pool)
{
    pthread_barrier_t barrier;
    struct tpool_future *parents[2];
    way = _i / 2;
    assert_ok(pthread_barrier_init(&barrier, NULL, 2));
    open_pool(preset(_i % 2, 2), THREADED);
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 2; i++)
            assert_ok(tpool_submit(pool, wait_for_child, &barrier, &parents[i]));
        for (int i = 0; i < 2; i++)
            assert_ok(finish(parents[i]));
    }
    assert_ok(tpool_wait_idle(pool, TPOOL_FOREVER));
    ck_assert_uint_eq(tpool_get_stats(pool).pool_size, 2);
}
END_TEST

static int get(void *future)
{
    return tpool_future_get(future, NULL);
}

START_TEST(a_wait_for_another_pool_lets_no_task_overtake)
{
    struct tpool *other;
    struct tpool_config config = tpool_single();
    struct tpool_promise *promise;
    struct tpool_future *foreign;
    assert_ok(tpool_create(&config, &other));
    assert_ok(tpool_promise_create(other, &promise, &foreign));
    open_pool(config, THREADED);
    assert_ok(tpool_execute(pool, get, foreign));
    assert_ok(submit(quick(1)));
    ck_assert_int_eq(tpool_future_wait(probes[1].future, 20 * MS, NULL), -ETIMEDOUT);
    tpool_promise_complete(promise, 0, NULL, NULL);
    expect_end(1, TPOOL_SUCCEEDED);
    tpool_future_release(foreign);
    assert_ok(tpool_destroy(other));
}
END_TEST

static int descend(void *depth)
{
    volatile char frame[2000];
    frame[0] = 0;
    return --*(int *)depth > 0 ? run_on_pool(descend, depth) + frame[0] : 0;
}

START_TEST(a_deep_chain_of_waits_overflows_no_stack)
{
    int depth = 1500;
    struct tpool_config config = preset(_i, 1);
    config.threads.stack_size = 1 << 20;
    open_pool(config, THREADED);
    assert_ok(run_on_pool(descend, &depth));
}
END_TEST

enum { TREE_DEPTH = 15, TREE_TASKS = (1 << TREE_DEPTH) - 1 };
static char levels[TREE_DEPTH];
static atomic_int grown;

static int grow(void *level)
{
    grown++;
    for (int i = 0; i < 2 && level != levels; i++)
        REQUIRE(tpool_execute(pool, grow, (char *)level - 1) == 0);
    return 0;
}

START_TEST(a_tree_of_tasks_is_neither_refused_nor_blocked)
{
    struct tpool_config config = preset(_i % 3 > 0, 1 << _i / 3);
    config.settings.policy = _i % 3 == 2 ? TPOOL_ABORT : TPOOL_BLOCK;
    open_pool(config, THREADED);
    assert_ok(tpool_execute(pool, grow, &levels[TREE_DEPTH - 1]));
    assert_ok(tpool_wait_idle(pool, TPOOL_FOREVER));
    ck_assert_int_eq(grown, TREE_TASKS);
    ck_assert_uint_eq(tpool_get_stats(pool).completed, TREE_TASKS);
}
END_TEST

static int submit_three_then_hold(void *unused)
{
    (void)unused;
    for (int id = 1; id <= 3; id++)
        assert_ok(submit(quick(id)));
    struct tpool_task hold = held(0);
    return hold.fn(hold.arg);
}

START_TEST(local_tasks_are_counted_paused_cancelled_and_handed_back)
{
    struct tpool_config config = tpool_work_stealing(1);
    config.settings.queue_size = 1;
    open_pool(config, THREADED);
    struct tpool_task parent = held(0);
    parent.fn = submit_three_then_hold;
    assert_ok(submit(parent));
    expect_running("0");
    expect_stats(1, 1, 3, 0);
    ck_assert(tpool_future_cancel(probes[2].future, false));
    tpool_pause(pool);
    complete(0);
    expect_stats(1, 0, 3, 1);
    if (_i) {
        ck_assert_uint_eq(tpool_shutdown_now(pool, NULL, NULL), 2);
    } else {
        tpool_resume(pool);
        assert_ok(tpool_wait_idle(pool, TPOOL_FOREVER));
    }
    ck_assert_str_eq(ended_as(_i ? TPOOL_HANDED_BACK : TPOOL_SUCCEEDED), _i ? "1 3" : "0 1 3");
    ck_assert_str_eq(ended_as(TPOOL_CANCELLED), "2");
}
END_TEST

static int resubmit_until_sibling_ran(void *unused)
{
    return probes[1].runs ? 0 : tpool_execute(pool, resubmit_until_sibling_ran, unused);
}

static int bury_sibling(void *unused)
{
    assert_ok(submit(quick(1)));
    return resubmit_until_sibling_ran(unused);
}

START_TEST(a_local_task_is_not_buried_for_ever)
{
    open_pool(tpool_work_stealing(1), THREADED);
    assert_ok(tpool_execute(pool, bury_sibling, NULL));
    assert_ok(tpool_wait_idle(pool, TPOOL_FOREVER));
    expect_end(1, TPOOL_SUCCEEDED);
}
END_TEST

START_TEST(an_idle_pool_may_still_have_timers)
{
    open_pool(sized(1, 1, 4), _i);
    assert_ok(tpool_wait_idle(pool, 0));
    assert_ok(schedule(quick(0), after(HOUR)));
    submit_held(1, 2);
    complete(1);
    ck_assert_int_eq(tpool_wait_idle(pool, MS), -ETIMEDOUT);
    complete(2);
    assert_ok(tpool_wait_idle(pool, _i == STEPPED ? 0 : TPOOL_FOREVER));
    ck_assert_int_eq(tpool_future_state(probes[2].future), TPOOL_SUCCEEDED);
    ck_assert(!tpool_is_shutdown(pool));
}
END_TEST

static struct tpool_future *own_future;
static tpool_timer own_timer;

static int wait_for_itself(void *unused)
{
    (void)unused;
    ck_assert_int_eq(tpool_timer_wait(pool, own_timer, TPOOL_FOREVER), -EDEADLK);
    ck_assert_int_eq(tpool_future_get(own_future, NULL), -EDEADLK);
    ck_assert_int_eq(tpool_future_settle(own_future, HOUR), -EDEADLK);
    ck_assert_int_eq(tpool_wait_idle(pool, TPOOL_FOREVER), -EDEADLK);
    note("refused");
    return 0;
}

static void wait_in_callback(void *arg, const struct tpool_outcome *outcome)
{
    (void)outcome;
    wait_for_itself(arg);
}

START_TEST(a_task_that_waits_for_itself_is_told)
{
    struct tpool_task task = { .fn = wait_for_itself, .done = wait_in_callback };
    open_pool(tpool_fixed(2), THREADED);
    assert_ok(tpool_schedule(pool, &task, &(struct tpool_timing){ 0 }, &own_timer, &own_future));
    assert_ok(finish(own_future));
    ck_assert_str_eq(notes(), "refused refused");
}
END_TEST

static int destroy_in_piece(size_t begin, size_t end, void *unused)
{
    (void)begin, (void)end, (void)unused;
    return tpool_destroy(pool);
}

START_TEST(a_loop_cannot_destroy_its_pool)
{
    open_pool(tpool_fixed(2), THREADED);
    ck_assert_int_eq(tpool_parallel_for(pool, 0, 1, 1, destroy_in_piece, NULL), -EDEADLK);
}
END_TEST

static int end_thread(void *unused)
{
    pthread_exit(unused);
}

static int spawn_thread_ender(void *group)
{
    assert_ok(tpool_spawn(group, end_thread, NULL));
    return tpool_group_wait(group, TPOOL_FOREVER);
}

static void note_exit(const char *name, void *context)
{
    (void)context;
    note("%s", name);
}

START_TEST(a_task_that_ends_its_thread_fails_and_costs_no_worker)
{
    struct tpool_config config = sized(1, 1, 4);
    struct tpool_group *group;
    struct tpool_future *future;
    config.hooks.failed = note_message;
    config.threads.exit = note_exit;
    open_pool(config, THREADED);
    assert_ok(tpool_group_create(pool, &group));
    assert_ok(run_on_pool(do_nothing, NULL));
    const char *expected = "p-1";
    if (_i == 0) {
        ck_assert_int_eq(run_on_pool(end_thread, NULL), -EOWNERDEAD);
    } else if (_i == 1) {
        assert_ok(tpool_execute(pool, end_thread, NULL));
        expected = "The task ended its thread p-1";
    } else if (_i == 2) {
        struct tpool_timing timing = after(MS);
        assert_ok(
            tpool_schedule(pool, &(struct tpool_task){ .fn = end_thread }, &timing, NULL, &future));
        ck_assert_int_eq(finish(future), -EOWNERDEAD);
    } else {
        if (_i == 3)
            assert_ok(tpool_spawn(group, end_thread, NULL));
        else
            ck_assert_int_eq(run_on_pool(spawn_thread_ender, group), -EOWNERDEAD);
        ck_assert_int_eq(tpool_group_wait(group, HOUR), -EOWNERDEAD);
    }
    assert_ok(submit(quick(1)));
    expect_end(1, TPOOL_SUCCEEDED);
    ck_assert_str_eq(probes[1].worker, "p-2");
    assert_ok(tpool_wait_idle(pool, TPOOL_FOREVER));
    ck_assert_str_eq(notes(), expected);
    ck_assert_uint_eq(tpool_get_stats(pool).pool_size, 1);
    assert_ok(tpool_group_destroy(group));
}
END_TEST

static int count_piece(size_t begin, size_t end, void *count)
{
    (void)begin, (void)end;
    return increment(count);
}

static bool is_terminated_for_child(struct tpool_group *group)
{
    struct tpool_future *future;
    struct tpool_task task = { .fn = do_nothing };
    struct tpool_timing timing = after(MS);
    atomic_int pieces = 0;
    return tpool_execute(pool, do_nothing, NULL) == -ESHUTDOWN &&
           tpool_submit(pool, do_nothing, NULL, &future) == -ESHUTDOWN &&
           tpool_schedule(pool, &task, &timing, NULL, NULL) == -ESHUTDOWN &&
           tpool_parallel_for(pool, 0, 9, 1, count_piece, &pieces) == -ESHUTDOWN &&
           tpool_spawn(group, do_nothing, NULL) == -ESHUTDOWN &&
           tpool_group_wait(group, TPOOL_FOREVER) == -EOWNERDEAD &&
           tpool_future_get(probes[1].future, NULL) == -EOWNERDEAD &&
           tpool_future_cancel(probes[1].future, true) &&
           tpool_timer_wait(pool, probes[2].timer, TPOOL_FOREVER) == 0 &&
           tpool_wait_idle(pool, TPOOL_FOREVER) == 0 && tpool_is_terminated(pool) &&
           tpool_get_stats(pool).pool_size == 0 && tpool_destroy(pool) == 0;
}

/* qemu-user accepts MADV_WIPEONFORK and does nothing. */
static bool fork_wipes_memory(void)
{
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(page != MAP_FAILED);
    madvise(page, 1, MADV_WIPEONFORK);
    *page = 1;
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(*page);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    munmap(page, 1);
    return status == 0;
}

START_TEST(in_a_forked_child_a_pool_is_terminated)
{
    if (!fork_wipes_memory()) {
        puts("SKIP in_a_forked_child_a_pool_is_terminated: MADV_WIPEONFORK does nothing here");
        return;
    }
    struct tpool_group *group;
    int status;
    open_pool(sized(1, 1, 100), THREADED);
    submit_held(0, 1);
    expect_running("0");
    assert_ok(schedule(quick(2), after(HOUR)));
    assert_ok(tpool_group_create(pool, &group));
    assert_ok(tpool_spawn(group, do_nothing, NULL));

    pid_t child = fork();
    if (child == 0)
        _exit(!is_terminated_for_child(group));
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    assert_ok(tpool_group_destroy(group));
    complete(0);
    complete(1);
}
END_TEST

static int pipe_fds[2];

static int wait_for_pipe(void *unused)
{
    (void)unused;
    ck_assert_int_eq(tpool_wait_fd(pipe_fds[1], POLLOUT, TPOOL_FOREVER), POLLOUT);
    ck_assert_int_eq(tpool_wait_fd(pipe_fds[0], POLLIN, MS), -ETIMEDOUT);
    ck_assert_int_eq(tpool_wait_fd(-1, POLLIN, HOUR), -EBADF);
    note("waits");
    int r = tpool_wait_fd(pipe_fds[0], POLLIN, TPOOL_FOREVER);
    note("%s", r == POLLIN ? "readable" : r == -ECANCELED ? "stopped" : "wrong");
    return 0;
}

START_TEST(a_stop_request_wakes_a_task_that_waits_for_a_descriptor)
{
    struct tpool_future *future = NULL;
    struct tpool_group *group;
    assert_ok(pipe(pipe_fds));
    open_pool(tpool_single(), THREADED);
    assert_ok(tpool_group_create(pool, &group));
    assert_ok(_i == 3 ? tpool_spawn(group, wait_for_pipe, NULL)
                      : tpool_submit(pool, wait_for_pipe, NULL, &future));
    WAIT_UNTIL(*notes());
    if (_i == 0)
        ck_assert_int_eq(write(pipe_fds[1], "", 1), 1);
    else if (_i == 1)
        ck_assert(tpool_future_cancel(future, true));
    else if (_i == 2)
        tpool_shutdown_now(pool, NULL, NULL);
    else
        tpool_group_cancel(group);
    assert_ok(tpool_wait_idle(pool, TPOOL_FOREVER));
    ck_assert_str_eq(notes(), _i ? "waits stopped" : "waits readable");
    tpool_future_release(future);
    assert_ok(tpool_group_destroy(group));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/nested");
    TCase *tcase = fixture_case(suite, "nested");
    tcase_add_loop_test(tcase, a_task_may_wait_for_its_children, 0, 6);
    tcase_add_loop_test(tcase, no_kind_of_wait_stalls_a_pool, 0, 2 * WAITS);
    tcase_add_test(tcase, a_wait_for_another_pool_lets_no_task_overtake);
    tcase_add_loop_test(tcase, a_deep_chain_of_waits_overflows_no_stack, 0, 2);
    tcase_add_loop_test(tcase, a_tree_of_tasks_is_neither_refused_nor_blocked, 0, 9);
    tcase_add_loop_test(tcase, local_tasks_are_counted_paused_cancelled_and_handed_back, 0, 2);
    tcase_add_test(tcase, a_local_task_is_not_buried_for_ever);
    add_in_both_modes(tcase, an_idle_pool_may_still_have_timers);
    tcase_add_test(tcase, a_task_that_waits_for_itself_is_told);
    tcase_add_test(tcase, a_loop_cannot_destroy_its_pool);
    tcase_add_loop_test(tcase, a_task_that_ends_its_thread_fails_and_costs_no_worker, 0, 5);
    tcase_add_test(tcase, in_a_forked_child_a_pool_is_terminated);
    tcase_add_loop_test(tcase, a_stop_request_wakes_a_task_that_waits_for_a_descriptor, 0, 4);
    return suite;
}
