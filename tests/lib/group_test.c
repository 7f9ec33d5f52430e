/* Groups of tasks. */
#include "fixture.h"

#include <pthread.h>
#include <unistd.h>

static struct tpool_group *group;

static void open_group(struct tpool_config config, enum mode mode)
{
    config.hooks.failed = note_message;
    open_pool(config, mode);
    assert_ok(tpool_group_create(pool, &group));
}

static int spawn(struct tpool_task task)
{
    return record_admission(task.arg, tpool_spawn_task(group, &task));
}

enum { DEPTH = 15 };
static char levels[DEPTH];
static atomic_int grown;

static int grow(void *level)
{
    grown++;
    for (int i = 0; i < 2 && level != levels; i++)
        REQUIRE(tpool_spawn(group, grow, (char *)level - 1) == 0);
    return 0;
}

static int grow_and_wait(void *unused)
{
    (void)unused;
    assert_ok(tpool_spawn(group, grow, &levels[DEPTH - 1]));
    return tpool_group_wait(group, TPOOL_FOREVER);
}

START_TEST(a_tree_grows_whatever_the_queue)
{
    struct tpool_config configs[] = { sized(1, 1, 1), sized(4, 4, 1), sized(0, 3, 0),
                                      sized(0, 1, 1), sized(2, 2, 1) };
    open_group(configs[_i], _i == 4 ? STEPPED : THREADED);
    assert_ok(grow_and_wait(NULL));
    ck_assert_int_eq(grown, (1 << DEPTH) - 1);
    if (_i < 4)
        assert_ok(run_on_pool(grow_and_wait, NULL));
    else
        assert_ok(grow_and_wait(NULL));
    assert_ok(tpool_spawn(group, grow, &levels[DEPTH - 1]));
    assert_ok(tpool_group_wait(group, HOUR));
    ck_assert_int_eq(grown, 3 * ((1 << DEPTH) - 1));
    assert_ok(tpool_group_destroy(group));
}
END_TEST

static int fib_by_groups(void *arg)
{
    int *n = arg;
    if (*n < 2)
        return 0;
    int parts[] = { *n - 1, *n - 2 };
    struct tpool_group *own;
    REQUIRE(tpool_group_create(pool, &own) == 0);
    for (int i = 0; i < 2; i++)
        REQUIRE(tpool_spawn(own, fib_by_groups, &parts[i]) == 0);
    REQUIRE(tpool_group_destroy(own) == 0);
    *n = parts[0] + parts[1];
    return 0;
}

START_TEST(groups_nest)
{
    int n = 18;
    open_pool(tpool_fixed(1 << _i / 2), THREADED);
    assert_ok(_i % 2 ? run_on_pool(fib_by_groups, &n) : fib_by_groups(&n));
    ck_assert_int_eq(n, 2584);
}
END_TEST

START_TEST(a_waiter_runs_its_own_tasks_and_no_others)
{
    struct tpool_group *other;
    open_group(sized(1, 1, 1), THREADED);
    submit_held(0, 1);
    expect_running("0");
    assert_ok(tpool_group_create(pool, &other));
    for (int id = 2; id <= 6; id++) {
        struct tpool_task task = quick(id);
        assert_ok(record_admission(task.arg, tpool_spawn_task(id % 2 ? group : other, &task)));
    }
    ck_assert_int_eq(tpool_group_wait(group, MS), -ETIMEDOUT);
    expect_stats(1, 1, 6, 0);
    assert_ok(tpool_group_wait(group, TPOOL_FOREVER));
    ck_assert_str_eq(ended_as(TPOOL_SUCCEEDED), "3 5");
    ck_assert_int_eq(probes[3].thread, gettid());
    assert_ok(tpool_group_destroy(other));
    assert_ok(tpool_group_destroy(group));
}
END_TEST

START_TEST(spawned_tasks_start_the_workers_that_they_need)
{
    enum { PARTY = 4 };
    pthread_barrier_t barrier;
    assert_ok(pthread_barrier_init(&barrier, NULL, PARTY));
    open_group(_i % 2 ? tpool_cached() : tpool_fixed(PARTY), THREADED);
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < PARTY; i++)
            assert_ok(tpool_spawn(group, meet, &barrier));
        assert_ok(tpool_group_wait(group, _i / 2 ? HOUR : TPOOL_FOREVER));
        usleep(round % 4 * 300);
    }
    assert_ok(tpool_group_destroy(group));
}
END_TEST

START_TEST(the_first_failure_cancels_the_rest)
{
    open_group(tpool_fixed(2), THREADED);
    probes[0].code = -EDOM;
    probes[1].held = true;
    assert_ok(spawn(stoppable(0)));
    assert_ok(spawn(failing(1, -EIO)));
    expect_running("0 1");
    assert_ok(spawn(quick(2)));
    complete(1);
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(tpool_group_wait(group, TPOOL_FOREVER), -EIO);
        ck_assert_str_eq(tpool_message(), "probe 1 failed");
    }
    ck_assert_str_eq(ended_as(TPOOL_CANCELLED), "2");
    ck_assert(probes[0].saw_stop);
    ck_assert_int_eq(spawn(quick(3)), -ECANCELED);
    assert_ok(tpool_group_destroy(group));
    ck_assert_str_eq(notes(), "");
}
END_TEST

START_TEST(cancelling_stops_one_group_only)
{
    open_group(tpool_fixed(2), THREADED);
    assert_ok(submit(stoppable(0)));
    assert_ok(spawn(stoppable(1)));
    expect_running("0 1");
    assert_ok(spawn(quick(2)));
    tpool_group_cancel(group);
    ck_assert_int_eq(tpool_group_wait(group, TPOOL_FOREVER), -ECANCELED);
    ck_assert_str_eq(ended_as(TPOOL_CANCELLED), "2");
    expect_running("0");
    assert_ok(tpool_group_destroy(group));
}
END_TEST

START_TEST(a_failure_that_no_wait_returned_is_reported)
{
    open_group(tpool_single(), _i);
    char text[] = "unseen";
    assert_ok(tpool_spawn(group, fail_with_text, text));
    assert_ok(tpool_group_destroy(group));
    ck_assert_str_eq(notes(), "late:unseen");
}
END_TEST

static int wait_for_own_group(void *unused)
{
    (void)unused;
    ck_assert_int_eq(tpool_group_destroy(group), -EDEADLK);
    return tpool_group_wait(group, TPOOL_FOREVER);
}

START_TEST(a_member_cannot_wait_for_its_group)
{
    open_group(tpool_single(), _i);
    assert_ok(tpool_spawn(group, wait_for_own_group, NULL));
    ck_assert_int_eq(tpool_group_wait(group, TPOOL_FOREVER), -EDEADLK);
    assert_ok(tpool_group_destroy(group));
}
END_TEST

START_TEST(shutdown_lets_a_tree_finish)
{
    open_group(tpool_fixed(2), THREADED);
    tpool_pause(pool);
    assert_ok(tpool_spawn(group, grow, &levels[DEPTH - 1]));
    ck_assert_int_eq(tpool_group_wait(group, MS), -ETIMEDOUT);
    ck_assert_int_eq(grown, 0);
    tpool_shutdown(pool);
    ck_assert_int_eq(spawn(quick(0)), -ESHUTDOWN);
    assert_ok(tpool_await(pool, TPOOL_FOREVER));
    ck_assert_int_eq(grown, (1 << DEPTH) - 1);
    assert_ok(tpool_group_wait(group, 0));
    assert_ok(tpool_group_destroy(group));
}
END_TEST

static int spawn_for_ever(void *unused)
{
    grown++;
    int r = tpool_spawn(group, spawn_for_ever, unused);
    REQUIRE(r == 0 || r == -ESHUTDOWN || r == -ECANCELED);
    return 0;
}

START_TEST(shutdown_now_ends_a_group)
{
    open_group(tpool_fixed(2), THREADED);
    assert_ok(spawn(stoppable(0)));
    expect_running("0");
    if (_i) {
        assert_ok(tpool_spawn(group, spawn_for_ever, NULL));
        WAIT_UNTIL(grown > 100);
        tpool_shutdown_now(pool, NULL, NULL);
    } else {
        assert_ok(spawn(stoppable(1)));
        expect_running("0 1");
        assert_ok(spawn(quick(2)));
        ck_assert_uint_eq(tpool_shutdown_now(pool, NULL, NULL), 1);
        ck_assert_int_eq(tpool_group_wait(group, TPOOL_FOREVER), -ECANCELED);
        ck_assert_str_eq(ended_as(TPOOL_HANDED_BACK), "2");
    }
    assert_ok(tpool_group_destroy(group));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/group");
    TCase *tcase = fixture_case(suite, "group");
    tcase_add_loop_test(tcase, a_tree_grows_whatever_the_queue, 0, 5);
    tcase_add_loop_test(tcase, groups_nest, 0, 6);
    tcase_add_test(tcase, a_waiter_runs_its_own_tasks_and_no_others);
    tcase_add_loop_test(tcase, spawned_tasks_start_the_workers_that_they_need, 0, 4);
    tcase_add_test(tcase, the_first_failure_cancels_the_rest);
    tcase_add_test(tcase, cancelling_stops_one_group_only);
    add_in_both_modes(tcase, a_failure_that_no_wait_returned_is_reported);
    add_in_both_modes(tcase, a_member_cannot_wait_for_its_group);
    tcase_add_test(tcase, shutdown_lets_a_tree_finish);
    tcase_add_loop_test(tcase, shutdown_now_ends_a_group, 0, 2);
    return suite;
}
