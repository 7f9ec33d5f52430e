/* The well-known demonstrations of Java's executors, R6 to R10: failures, hooks and endings. */
#include "fixture.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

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
    ck_assert_ptr_nonnull(strstr(submitted_at, "reference_life_test.c:"));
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
    Suite *suite = suite_create("lib/reference_life");
    TCase *tcase = fixture_case(suite, "reference_life");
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
