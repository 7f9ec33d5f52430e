/* Plugin runs that the daemon sends straight to an idle host. */
#include "lab.h"

#include <signal.h>

enum { PRINTS_PID, QUIET, WAITS, FAILS };

static pid_t host, supervisor;

/* Leaves an idle host. The quiet tasks note their run's id in the file `calls`. */
static void start_host(void)
{
    lab_add_plugin();
    /* clang-format off */
    lab_load("{ name = \"p\";" UNRULY("pid", "") "},"
             "{ name = \"q\";" UNRULY("quiet", "file = \"@DIR@/calls\";") "},"
             "{ name = \"w\";" UNRULY("quiet", "file = \"@DIR@/calls\"; words = \"@DIR@/go\";") "},"
             "{ name = \"f\";" UNRULY("fail", "") "}");
    /* clang-format on */
    host = attempt_wait_for(attempt_run(attempt_new(PRINTS_PID)), "\n");
    supervisor = parent_of(host);
    lab_store_ends();
}

static struct attempt *start_waiting(usec_t timeout_at)
{
    struct attempt *attempt = attempt_new(WAITS);
    attempt->job.deadlines.timeout_at = timeout_at;
    attempt_start(attempt);
    WAIT_UNTIL(*lab_read("calls") || attempt->has_ended);
    return attempt;
}

START_TEST(a_quiet_run_needs_no_supervisor)
{
    kill(supervisor, SIGSTOP);
    for (int i = 0; i < 3; i++) {
        struct attempt *attempt = attempt_run(attempt_new(QUIET));
        assert_prints(attempt, "");
        ck_assert(attempt->job.outcome.serial && attempt->job.outcome.max_rss_kb);
        ck_assert_int_ge(attempt->job.outcome.ended, attempt->job.start.time);
    }
    kill(supervisor, SIGCONT);
    ck_assert_str_eq(lab_read("calls"), "2\n3\n4\n");
}

START_TEST(it_outlives_the_daemon_and_is_made_once)
{
    struct attempt *attempt = start_waiting(USEC_NEVER);
    bool ends_first = _i > 0, is_supervisor_late = _i > 1;
    if (is_supervisor_late)
        kill(supervisor, SIGSTOP);
    lab_leave();
    if (ends_first)
        lab_write("go", "", 0600);
    if (ends_first && !is_supervisor_late)
        WAIT_UNTIL(!process_is_alive(supervisor));
    ck_assert_uint_eq(lab_return()->len, 1);
    if (is_supervisor_late)
        kill(supervisor, SIGCONT);
    lab_write("go", "", 0600);
    assert_prints(attempt_join(attempt), "");
    ck_assert_str_eq(lab_read("calls"), "2\n");
}

START_TEST(it_can_be_cancelled)
{
    struct attempt *attempt = start_waiting(USEC_NEVER);
    attempt_stop(attempt, STOP_TERM);
    ck_assert_int_eq(attempt_join(attempt)->job.outcome.stopped_as, RESULT_CANCELLED);
    ck_assert(!process_is_alive(host));
}

START_TEST(it_is_lost_with_its_supervisor_and_not_made_again)
{
    struct attempt *attempt = start_waiting(USEC_NEVER);
    kill(supervisor, SIGKILL);
    ck_assert_int_eq(attempt_join(attempt)->job.outcome.stopped_as, RESULT_LOST);
    ck_assert_str_eq(lab_read("calls"), "2\n");
}

/* The first run sets the supervisor's timer, so the second is sent without a word to that. */
START_TEST(its_timeout_holds_while_the_daemon_is_frozen)
{
    usec_t timeout_at = boot_time() + 300 * USEC_MS;
    struct attempt *first = attempt_new(PRINTS_PID);
    first->job.deadlines.timeout_at = timeout_at;
    attempt_run(first);
    struct attempt *attempt = start_waiting(timeout_at + 100 * USEC_MS);
    lab_freeze(true);
    start("command = \"echo\";");
    WAIT_UNTIL(attempt->has_ended || !process_is_alive(host));
    lab_freeze(false);
    ck_assert_int_eq(attempt_join(attempt)->job.outcome.stopped_as, RESULT_TIMEOUT);
}

START_TEST(runs_of_all_kinds_keep_their_own_results)
{
    static const size_t kinds[] = { QUIET, QUIET, PRINTS_PID, FAILS };
    enum { COUNT = 400 };
    g_autoptr(GRand) random = g_rand_new_with_seed(20);
    size_t tasks[COUNT], quiet_runs = 0;
    struct attempt *attempts[COUNT];
    for (int i = 0; i < COUNT; i++) {
        tasks[i] = kinds[g_rand_int_range(random, 0, G_N_ELEMENTS(kinds))];
        attempts[i] = attempt_start(attempt_new(tasks[i]));
        if (i > 0)
            attempt_join(attempts[i - 1]);
    }
    for (int i = 0; i < COUNT; i++) {
        ck_assert_int_eq(attempt_join(attempts[i])->job.outcome.ok, tasks[i] != FAILS);
        ck_assert_uint_eq(attempts[i]->lines, tasks[i] == PRINTS_PID);
        quiet_runs += tasks[i] == QUIET;
    }
    g_auto(GStrv) calls = g_strsplit(lab_read("calls"), "\n", -1);
    ck_assert_uint_eq(g_strv_length(calls) - 1, quiet_runs);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("shortcut");
    TCase *tests = lab_case(suite, "shortcut");
    tcase_add_checked_fixture(tests, start_host, NULL);
    tcase_add_test(tests, a_quiet_run_needs_no_supervisor);
    tcase_add_loop_test(tests, it_outlives_the_daemon_and_is_made_once, 0, 3);
    tcase_add_test(tests, it_can_be_cancelled);
    tcase_add_test(tests, it_is_lost_with_its_supervisor_and_not_made_again);
    tcase_add_test(tests, its_timeout_holds_while_the_daemon_is_frozen);
    tcase_add_test(tests, runs_of_all_kinds_keep_their_own_results);
    return suite;
}
