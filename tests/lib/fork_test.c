/* Fork/join and loops. */
#include "fixture.h"

#include <glib.h>
#include <pthread.h>
#include <unistd.h>

static int fib(void *arg)
{
    int *n = arg;
    if (*n < 2)
        return 0;
    struct tpool_subtask fork;
    int left = *n - 1, right = *n - 2;
    tpool_fork(&fork, fib, &left);
    int code = fib(&right) | tpool_join(&fork);
    *n = left + right;
    return code;
}

START_TEST(recursion_gives_the_right_answer)
{
    open_pool(tpool_work_stealing(1 << _i), THREADED);
    for (int round = 0; round < 10; round++) {
        int n = 21;
        assert_ok(run_on_pool(fib, &n));
        ck_assert_int_eq(n, 10946);
    }
    WAIT_UNTIL(tpool_get_stats(pool).completed == 10);
}
END_TEST

START_TEST(off_a_worker_a_fork_runs_at_once)
{
    struct tpool_subtask fork;
    int n = 10;
    tpool_fork(&fork, fib, &n);
    ck_assert_int_eq(n, 55);
    assert_ok(tpool_join(&fork));
}
END_TEST

enum { WIDE = 20000 };
static int visits[WIDE];

static int visit(void *slot)
{
    ++*(int *)slot;
    return (int)((int *)slot - visits);
}

/* Joins in steps of *stride, and returns how many results were wrong. */
static int fork_wide(void *stride)
{
    static struct tpool_subtask forks[WIDE];
    int wrong = 0;
    for (int i = 0; i < WIDE; i++)
        tpool_fork(&forks[i], visit, &visits[i]);
    for (int i = 0; i < WIDE; i++) {
        int next = (i + 1) * *(int *)stride % WIDE;
        wrong += tpool_join(&forks[next]) != next || visits[next] != 1;
    }
    return wrong;
}

START_TEST(more_forks_than_a_deque_holds_may_be_joined_in_any_order)
{
    int strides[] = { 1, WIDE - 1, 7919 };
    memset(visits, 0, sizeof visits);
    open_pool(tpool_work_stealing(_i % 2 ? 4 : 1), THREADED);
    assert_ok(run_on_pool(fork_wide, &strides[_i / 2]));
}
END_TEST

enum { PARTY = 4 };

static int fork_then_block(void *barrier)
{
    struct tpool_subtask forks[PARTY - 1];
    for (int i = 0; i < PARTY - 1; i++)
        tpool_fork(&forks[i], meet, barrier);
    int code = meet(barrier);
    for (int i = 0; i < PARTY - 1; i++)
        code |= tpool_join(&forks[i]);
    return code;
}

/* Hangs unless every fork is stolen, by workers that are parked or not even started. */
START_TEST(a_blocked_task_strands_no_fork)
{
    pthread_barrier_t barrier;
    assert_ok(pthread_barrier_init(&barrier, NULL, PARTY));
    open_pool(tpool_work_stealing(PARTY), THREADED);
    if (_i)
        tpool_prestart(pool);
    for (int round = 0; round < 100; round++) {
        assert_ok(run_on_pool(fork_then_block, &barrier));
        usleep(round % 4 * 100);
    }
    pthread_barrier_destroy(&barrier);
}
END_TEST

static atomic_int child_thread, grandchild_thread;

static int grandchild(void *unused)
{
    (void)unused;
    grandchild_thread = gettid();
    return 0;
}

static int child(void *unused)
{
    struct tpool_subtask fork;
    child_thread = gettid();
    usleep(5000); /* long enough for the joiner to park */
    tpool_fork(&fork, grandchild, unused);
    WAIT_UNTIL(grandchild_thread);
    return tpool_join(&fork);
}

static int parent(void *unused)
{
    struct tpool_subtask fork;
    tpool_fork(&fork, child, unused);
    WAIT_UNTIL(child_thread);
    assert_ok(tpool_join(&fork));
    ck_assert_int_ne(child_thread, gettid());
    ck_assert_int_eq(grandchild_thread, gettid());
    return 0;
}

START_TEST(a_joiner_helps_the_thief)
{
    open_pool(tpool_work_stealing(2), THREADED);
    assert_ok(run_on_pool(parent, NULL));
}
END_TEST

static int shut_down_then_fork(void *barrier)
{
    tpool_shutdown(pool);
    return fork_then_block(barrier);
}

START_TEST(forks_still_run_in_parallel_after_shutdown)
{
    pthread_barrier_t barrier;
    assert_ok(pthread_barrier_init(&barrier, NULL, PARTY));
    open_pool(tpool_work_stealing(PARTY), THREADED);
    tpool_prestart(pool);
    assert_ok(run_on_pool(shut_down_then_fork, &barrier));
}
END_TEST

struct range {
    size_t begin, end, grain;
};

static int visit_range(size_t begin, size_t end, void *arg)
{
    const struct range *range = arg;
    if (begin >= end || (range->grain && end - begin > range->grain))
        return -ERANGE;
    for (size_t i = begin; i < end; i++)
        visits[i - range->begin]++;
    return 0;
}

static const struct range ranges[] = {
    { 0, WIDE, 0 },
    { 0, WIDE, 1 },
    { 7, 1008, 10 },
    { 5, 6, 0 },
    { 5, 5, 0 },
    { 0, 9, SIZE_MAX },
    { SIZE_MAX - 1000, SIZE_MAX, 3 },
};

START_TEST(a_parallel_for_visits_each_index_once)
{
    struct range range = ranges[_i];
    memset(visits, 0, sizeof visits);
    open_pool(tpool_work_stealing(3), THREADED);
    assert_ok(tpool_parallel_for(pool, range.begin, range.end, range.grain, visit_range, &range));
    size_t right = 0;
    for (size_t i = 0; i < WIDE; i++)
        right += visits[i] == (i < range.end - range.begin);
    ck_assert_uint_eq(right, WIDE);
}
END_TEST

static int fail_at_once(size_t begin, size_t end, void *pieces)
{
    (void)begin, (void)end;
    ++*(atomic_int *)pieces;
    return -EIO;
}

START_TEST(a_failed_piece_ends_a_parallel_for)
{
    atomic_int pieces = 0;
    open_pool(tpool_work_stealing(3), THREADED);
    ck_assert_int_eq(tpool_parallel_for(pool, 0, SIZE_MAX, 1, fail_at_once, &pieces), -EIO);
    ck_assert_int_le(pieces, 3);
    tpool_shutdown(pool);
    ck_assert_int_eq(tpool_parallel_for(pool, 0, 9, 1, fail_at_once, &pieces), -ESHUTDOWN);
}
END_TEST

static int stop_the_pool(size_t begin, size_t end, void *unused)
{
    (void)begin, (void)end, (void)unused;
    tpool_shutdown_now(pool, NULL, NULL);
    return 0;
}

START_TEST(shutdown_now_ends_a_parallel_for)
{
    open_pool(tpool_work_stealing(2), THREADED);
    ck_assert_int_eq(tpool_parallel_for(pool, 0, SIZE_MAX, 1, stop_the_pool, NULL), -ECANCELED);
}
END_TEST

static int count_range(size_t begin, size_t end, void *total)
{
    *(atomic_size_t *)total += end - begin;
    return 0;
}

static int count_rows(size_t begin, size_t end, void *total)
{
    int code = 0;
    for (size_t row = begin; row < end; row++)
        code |= tpool_parallel_for(pool, 0, 100, 7, count_range, total);
    return code;
}

START_TEST(parallel_fors_nest_even_on_one_worker)
{
    atomic_size_t total = 0;
    open_pool(tpool_work_stealing(1 + 2 * _i), THREADED);
    assert_ok(tpool_parallel_for(pool, 0, 50, 1, count_rows, &total));
    ck_assert_uint_eq(total, 5000);
}
END_TEST

START_TEST(a_loop_does_not_wait_behind_queued_tasks)
{
    atomic_size_t total = 0;
    open_pool(sized(2, 2, 1), _i);
    submit_held(0, 2);
    assert_ok(tpool_parallel_for(pool, 0, 100, 1, count_range, &total));
    ck_assert_uint_eq(total, 100);
    expect_stats(2, 2, 1, 0);
}
END_TEST

static int meet_in_piece(size_t begin, size_t end, void *barrier)
{
    (void)begin, (void)end;
    return meet(barrier);
}

START_TEST(the_caller_takes_the_place_of_one_worker)
{
    pthread_barrier_t barrier;
    assert_ok(pthread_barrier_init(&barrier, NULL, PARTY));
    open_pool(tpool_fixed(PARTY), THREADED);
    for (int round = 0; round < 100; round++) {
        assert_ok(tpool_parallel_for(pool, 0, PARTY, 1, meet_in_piece, &barrier));
        usleep(round % 4 * 300);
    }
    ck_assert_uint_eq(tpool_get_stats(pool).completed, 0);
    pthread_barrier_destroy(&barrier);
}
END_TEST

struct culprit {
    pthread_barrier_t both_begun;
    size_t piece;
    bool exits;
};

static int fail_in_one_piece(size_t begin, size_t end, void *arg)
{
    (void)end;
    struct culprit *culprit = arg;
    meet(&culprit->both_begun);
    if (begin == culprit->piece && culprit->exits)
        pthread_exit(NULL);
    return begin == culprit->piece ? tpool_fail(-EDOM, "piece %zu", begin) : 0;
}

static int loop_with_culprit(void *culprit)
{
    return tpool_parallel_for(pool, 0, 2, 1, fail_in_one_piece, culprit);
}

START_TEST(a_loop_passes_on_the_message_of_any_piece)
{
    struct culprit culprit = { .piece = _i % 2, .exits = _i >= 2 };
    const char *messages[] = { "piece 0", "piece 1", "The task ended its thread" };
    int code = culprit.exits ? -EOWNERDEAD : -EDOM;
    assert_ok(pthread_barrier_init(&culprit.both_begun, NULL, 2));
    open_pool(tpool_fixed(2), THREADED);
    if (_i != 2) { /* or this thread would exit */
        ck_assert_int_eq(loop_with_culprit(&culprit), code);
        ck_assert_str_eq(tpool_message(), messages[MIN(_i, 2)]);
    }

    struct tpool_future *future;
    struct tpool_outcome outcome;
    assert_ok(tpool_submit(pool, loop_with_culprit, &culprit, &future));
    assert_ok(tpool_future_wait(future, TPOOL_FOREVER, &outcome));
    ck_assert_int_eq(outcome.code, code);
    ck_assert_str_eq(outcome.message, messages[MIN(_i, 2)]);
    tpool_future_release(future);
}
END_TEST

static atomic_bool forks_met;

static int resubmit_until_forks_meet(void *unused)
{
    return forks_met ? 0 : tpool_execute(pool, resubmit_until_forks_meet, unused);
}

static int fork_and_meet_thief(void *barrier)
{
    struct tpool_subtask fork;
    tpool_fork(&fork, meet, barrier);
    meet(barrier);
    forks_met = true;
    return tpool_join(&fork);
}

START_TEST(a_task_that_resubmits_itself_starves_neither_forks_nor_the_queue)
{
    pthread_barrier_t barrier;
    assert_ok(pthread_barrier_init(&barrier, NULL, 2));
    open_pool(_i ? tpool_work_stealing(2) : tpool_fixed(2), THREADED);
    for (int i = 0; i < 4; i++)
        assert_ok(tpool_execute(pool, resubmit_until_forks_meet, NULL));
    WAIT_UNTIL(tpool_get_stats(pool).completed > 1000);
    assert_ok(run_on_pool(fork_and_meet_thief, &barrier));
    assert_ok(tpool_wait_idle(pool, TPOOL_FOREVER));
}
END_TEST

/* Joining stretches does not commute, so any piece that is lost or out of order shows. */
struct stretch {
    size_t begin, end;
    bool broken;
    char padding[100];
};

static void join_stretches(void *earlier, const void *later, void *unused)
{
    (void)unused;
    struct stretch *first = earlier;
    const struct stretch *second = later;
    if (first->begin == first->end)
        first->begin = first->end = second->begin;
    first->broken |= second->broken || second->begin != first->end;
    first->end = second->end;
}

static int add_stretch(size_t begin, size_t end, void *partial, void *arg)
{
    const struct range *range = arg;
    if (begin >= end || (range->grain && end - begin > range->grain))
        return -ERANGE;
    join_stretches(partial, &(struct stretch){ .begin = begin, .end = end }, NULL);
    return 0;
}

START_TEST(a_reduction_merges_every_piece_in_order)
{
    struct range range = ranges[_i];
    struct stretch whole = { 0 };
    open_pool(tpool_work_stealing(3), THREADED);
    assert_ok(tpool_parallel_reduce(pool, range.begin, range.end, range.grain, add_stretch,
                                    join_stretches, &range, &whole, sizeof whole));
    ck_assert(!whole.broken);
    ck_assert_uint_eq(whole.end - whole.begin, range.end - range.begin);
}
END_TEST

static int fail_past_half(size_t begin, size_t end, void *partial, void *range)
{
    return end > 500 ? tpool_fail(-EIO, "too far") : add_stretch(begin, end, partial, range);
}

START_TEST(a_failed_reduction_leaves_the_value_alone)
{
    struct range range = { 0, 1000, 1 };
    struct stretch whole = { 0 };
    open_pool(tpool_work_stealing(2), THREADED);
    ck_assert_int_eq(tpool_parallel_reduce(pool, 0, 1000, 1, fail_past_half, join_stretches, &range,
                                           &whole, sizeof whole),
                     -EIO);
    ck_assert_str_eq(tpool_message(), "too far");
    ck_assert_uint_eq(whole.end, 0);
}
END_TEST

static int fail_in_fork(void *started)
{
    increment(started);
    tpool_set_result(&probes[0]);
    return tpool_fail(-EIO, "from the fork");
}

static int pass_failure_on(void *unused)
{
    (void)unused;
    struct tpool_subtask subtask;
    atomic_int started = 0;
    tpool_fork(&subtask, fail_in_fork, &started);
    if (tpool_get_settings(pool).max > 1)
        WAIT_UNTIL(atomic_load(&started));
    return tpool_join(&subtask);
}

START_TEST(a_fork_gives_the_same_outcome_stolen_or_not)
{
    struct tpool_future *future;
    struct tpool_outcome outcome;
    open_pool(tpool_work_stealing(1 + _i), THREADED);
    assert_ok(tpool_submit(pool, pass_failure_on, NULL, &future));
    assert_ok(tpool_future_wait(future, TPOOL_FOREVER, &outcome));
    ck_assert(outcome.code == -EIO && outcome.result == &probes[0]);
    ck_assert_str_eq(outcome.message, "from the fork");
    tpool_future_release(future);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/fork");
    TCase *tcase = fixture_case(suite, "fork");
    tcase_add_loop_test(tcase, recursion_gives_the_right_answer, 0, 4);
    tcase_add_test(tcase, off_a_worker_a_fork_runs_at_once);
    tcase_add_loop_test(tcase, more_forks_than_a_deque_holds_may_be_joined_in_any_order, 0, 6);
    tcase_add_loop_test(tcase, a_blocked_task_strands_no_fork, 0, 2);
    tcase_add_test(tcase, a_joiner_helps_the_thief);
    tcase_add_test(tcase, forks_still_run_in_parallel_after_shutdown);
    tcase_add_loop_test(tcase, a_parallel_for_visits_each_index_once, 0, COUNT(ranges));
    tcase_add_test(tcase, a_failed_piece_ends_a_parallel_for);
    tcase_add_test(tcase, shutdown_now_ends_a_parallel_for);
    tcase_add_loop_test(tcase, parallel_fors_nest_even_on_one_worker, 0, 2);
    add_in_both_modes(tcase, a_loop_does_not_wait_behind_queued_tasks);
    tcase_add_test(tcase, the_caller_takes_the_place_of_one_worker);
    tcase_add_loop_test(tcase, a_loop_passes_on_the_message_of_any_piece, 0, 4);
    tcase_add_loop_test(tcase, a_task_that_resubmits_itself_starves_neither_forks_nor_the_queue, 0,
                        2);
    tcase_add_loop_test(tcase, a_reduction_merges_every_piece_in_order, 0, COUNT(ranges));
    tcase_add_test(tcase, a_failed_reduction_leaves_the_value_alone);
    tcase_add_loop_test(tcase, a_fork_gives_the_same_outcome_stolen_or_not, 0, 2);
    return suite;
}
