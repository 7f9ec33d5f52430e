/* Timeouts and leases, for a command and for a hosted plugin. */
#include "lab.h"

#include <pwd.h>
#include <signal.h>

/* Each prints the id of a process that SIGTERM does not end. */
static const char *const endless[] = {
    "command = \"trap '' TERM; setsid sh -c 'echo $$; exec sleep 999'; true\";",
    UNRULY("deaf", ""),
};

static struct attempt *leased(const char *keys, usec_t time)
{
    struct attempt *attempt = prepare("%s", keys);
    attempt_renew(attempt, boot_time() + time);
    return attempt;
}

START_TEST(a_run_is_killed_when_its_lease_runs_out)
{
    struct attempt *attempt = attempt_start(leased(endless[_i], USEC_HOUR));
    pid_t process = attempt_wait_for(attempt, "\n");
    usec_t end = boot_time() + 50 * USEC_MS;
    attempt_renew(attempt, end);
    assert_fails(attempt_join(attempt), "its lease");
    ck_assert_int_eq(attempt->job.outcome.stopped_as, RESULT_LOST);
    ck_assert_int_ge(attempt->job.outcome.ended, end);
    ck_assert(!process_is_alive(process));
}

START_TEST(nothing_begins_after_the_lease)
{
    struct attempt *attempt = attempt_run(leased(endless[_i], -1));
    ck_assert_int_eq(attempt->job.outcome.stopped_as, RESULT_LOST);
    ck_assert_uint_eq(attempt->lines, 0);

    struct attempt *next = attempt_start(attempt_new(0));
    attempt_wait_for(next, "\n");
    attempt_stop(next, STOP_KILL);
    attempt_join(next);
}

/* A stalled machine can make the renewal too late, so the test then tries with more time. */
START_TEST(a_renewal_puts_the_kill_off)
{
    for (usec_t time = 100 * USEC_MS;; time *= 4) {
        struct attempt *attempt = leased(endless[_i], time);
        usec_t first_end = attempt->job.deadlines.lease_kill_at;
        attempt_start(attempt);
        g_usleep(time / 4);
        attempt_renew(attempt, first_end + time);
        ck_assert_int_eq(attempt_join(attempt)->job.outcome.stopped_as, RESULT_LOST);
        if (attempt->job.outcome.ended >= first_end + time)
            return;
        ck_assert_int_lt(time, 5 * USEC_SEC);
    }
}

START_TEST(a_finished_runs_deadline_leaves_its_host_alone)
{
    struct attempt *first;
    for (usec_t time = 100 * USEC_MS;
         !(first = attempt_run(leased(UNRULY("pid", ""), time)))->lines ||
         first->job.outcome.stopped_as != RESULT_NONE;)
        time *= 4;
    WAIT_UNTIL(boot_time() > first->job.deadlines.lease_kill_at + 20 * USEC_MS);
    assert_prints(attempt_run(attempt_new(0)), first->out->str);
}

/* Gives it more time until it is up before its deadline. Returns its process. */
static pid_t start_doomed(int index, struct attempt **attempt)
{
    for (usec_t time = 300 * USEC_MS;; time *= 4) {
        bool by_lease = index / 2;
        *attempt = leased(endless[index % 2], by_lease ? time : USEC_HOUR);
        (*attempt)->job.deadlines.timeout_at = boot_time() + (by_lease ? USEC_HOUR : time);
        (*attempt)->job.deadlines.kill_after = 10 * USEC_MS;
        attempt_start(*attempt);
        WAIT_UNTIL((*attempt)->lines > 0 || (*attempt)->has_ended);
        if ((*attempt)->lines > 0)
            return attempt_wait_for(*attempt, "\n");
    }
}

static void assert_killed(int index, struct attempt *attempt)
{
    ck_assert_int_eq(attempt_join(attempt)->job.outcome.stopped_as,
                     index / 2 ? RESULT_LOST : RESULT_TIMEOUT);
    ck_assert_int_eq(attempt->job.outcome.signal, SIGKILL);
}

START_TEST(the_kill_comes_while_there_is_no_daemon)
{
    struct attempt *attempt;
    pid_t process = start_doomed(_i, &attempt);
    lab_leave();
    WAIT_UNTIL(!process_is_alive(process));
    lab_return();
    assert_killed(_i, attempt);
}

START_TEST(the_kill_comes_while_the_daemon_is_frozen)
{
    struct attempt *attempt;
    pid_t process = start_doomed(_i, &attempt);
    lab_freeze(true);
    start("command = \"echo\";");
    WAIT_UNTIL(!process_is_alive(process));
    lab_freeze(false);
    assert_killed(_i, attempt);
}

/* The test takes the place of the name service. */
static atomic_bool names_hang;

int getpwnam_r(const char *name, struct passwd *resultbuf, char *buffer, size_t buflen,
               struct passwd **result)
{
    (void)name, (void)resultbuf, (void)buffer, (void)buflen;
    while (names_hang)
        g_usleep(1000);
    *result = NULL;
    return 0;
}

START_TEST(a_look_up_that_hangs_defeats_neither_a_timeout_nor_a_cancel)
{
    struct attempt *timed = prepare("exec = [\"true\"]; user = \"someone\";");
    struct attempt *last = attempt_new(0);
    names_hang = true;
    struct attempt *cancelled = attempt_start(attempt_new(0));
    timed->job.deadlines.timeout_at = boot_time() + 50 * USEC_MS;
    ck_assert_int_eq(attempt_run(timed)->job.outcome.stopped_as, RESULT_TIMEOUT);

    lab_write("env", "A=fine\n", 0600);
    assert_prints(run("command = \"echo $A\"; env_file = \"@DIR@/env\";"), "fine\n");
    attempt_stop(cancelled, STOP_TERM);
    ck_assert_int_eq(attempt_join(cancelled)->job.outcome.stopped_as, RESULT_CANCELLED);

    attempt_start(last);
    names_hang = false;
    assert_fails(attempt_join(last), "does not exist");

    /* The two that were given up have no end to wait for. */
    WAIT_UNTIL(system_runner_end(lab.runner));
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("deadline");
    TCase *tests = lab_case(suite, "deadline");
    tcase_add_checked_fixture(tests, lab_add_plugin, NULL);
    tcase_add_loop_test(tests, a_run_is_killed_when_its_lease_runs_out, 0, 2);
    tcase_add_loop_test(tests, nothing_begins_after_the_lease, 0, 2);
    tcase_add_loop_test(tests, a_renewal_puts_the_kill_off, 0, 2);
    tcase_add_test(tests, a_finished_runs_deadline_leaves_its_host_alone);
    tcase_add_loop_test(tests, the_kill_comes_while_there_is_no_daemon, 0, 4);
    tcase_add_loop_test(tests, the_kill_comes_while_the_daemon_is_frozen, 0, 4);
    tcase_add_test(tests, a_look_up_that_hangs_defeats_neither_a_timeout_nor_a_cancel);
    return suite;
}
