/* job->kill_at, for a command and for a hosted plugin. */
#include "lab.h"

#include "supervise/lease.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

/* Each prints the id of a process that will not end by itself. */
static const char *const endless[] = {
    "command = \"timeout 999 sh -c 'echo $$; exec sleep 999'; true\";",
    UNRULY("deaf", ""),
};

static struct attempt *leased(const char *keys, usec_t time)
{
    struct attempt *attempt = prepare("%s", keys);
    attempt->job.kill_at = boot_time() + time;
    return attempt;
}

START_TEST(a_run_is_killed_when_its_lease_runs_out)
{
    struct attempt *attempt = attempt_run(leased(endless[_i], 200 * USEC_MS));
    assert_fails(attempt, "its lease");
    ck_assert_int_ge(boot_time(), attempt->job.kill_at);
    if (attempt->lines > 0)
        ck_assert(!process_is_alive(attempt_wait_for(attempt, "\n")));
}

START_TEST(nothing_begins_after_the_lease)
{
    struct attempt *attempt = attempt_run(leased(endless[_i], -1));
    assert_fails(attempt, "its lease");
    ck_assert_uint_eq(attempt->lines, 0);
}

START_TEST(a_finished_run_leaves_its_host_alone)
{
    struct attempt *first = attempt_run(leased(UNRULY("pid", ""), USEC_HOUR));
    ck_assert(first->job.outcome.ok);
    lab.runner->extend(lab.runner, &first->job, USEC_NEVER);
    assert_prints(attempt_run(attempt_new(0)), first->out->str);
}

/* A stalled machine can make the extension too late, so the test then tries with more time. */
START_TEST(an_extension_puts_the_kill_off)
{
    for (usec_t time = 100 * USEC_MS;; time *= 4) {
        struct attempt *attempt = leased(endless[_i], time);
        usec_t first_deadline = attempt->job.kill_at;
        attempt_start(attempt);
        g_usleep(time / 2);
        lab.runner->extend(lab.runner, &attempt->job, first_deadline + time);
        bool was_in_time = boot_time() < first_deadline;
        assert_fails(attempt_join(attempt), "its lease");
        if (was_in_time) {
            ck_assert_int_ge(boot_time(), first_deadline + time);
            return;
        }
    }
}

static int daemon_signal, pid_pipe[2];

static void tell_pid_and_fail(struct job *job, enum output_stream stream, const char *line,
                              size_t length, bool is_partial)
{
    (void)job, (void)stream, (void)is_partial;
    if (write(pid_pipe[1], line, length) > 0)
        raise(daemon_signal);
}

/* Runs the attempt in a copy of this process, which gets the signal once the task is up.
 * Returns false if the lease ran out before that. */
static bool outlive_daemon(const char *keys, usec_t time, int signal)
{
    struct attempt *attempt = leased(keys, time);
    attempt->job.output = tell_pid_and_fail;
    daemon_signal = signal;
    ck_assert_int_eq(pipe2(pid_pipe, O_CLOEXEC), 0);
    pid_t daemon = fork();
    if (daemon == 0) {
        attempt_run(attempt);
        raise(SIGKILL);
    }
    close(pid_pipe[1]);

    char text[32] = "";
    bool is_up = read(pid_pipe[0], text, sizeof text - 1) > 0;
    if (is_up)
        WAIT_UNTIL(!process_is_alive(g_ascii_strtoll(text, NULL, 10)));
    kill(daemon, SIGKILL);
    waitpid(daemon, NULL, 0);
    close(pid_pipe[0]);
    return is_up;
}

START_TEST(the_kill_comes_while_the_daemon_is_frozen)
{
    for (usec_t time = 300 * USEC_MS; !outlive_daemon(endless[_i], time, SIGSTOP); time *= 4)
        ck_assert_int_lt(time, 10 * USEC_SEC);
}

START_TEST(the_kill_comes_at_once_when_the_daemon_dies)
{
    ck_assert(outlive_daemon(endless[_i], USEC_DAY, SIGKILL));
}

START_TEST(a_guard_that_died_is_replaced)
{
    assert_prints(attempt_run(leased("exec = [\"true\"];", USEC_HOUR)), "");
    g_autofree char *children = NULL;
    ck_assert(g_file_get_contents("/proc/thread-self/children", &children, NULL, NULL));
    pid_t guard = g_ascii_strtoll(children, NULL, 10);
    ck_assert_int_gt(guard, 0);
    kill(guard, SIGKILL);
    siginfo_t ended;
    ck_assert_int_eq(waitid(P_PID, guard, &ended, WEXITED | WNOWAIT), 0);
    assert_fails(attempt_run(leased(endless[0], 100 * USEC_MS)), "its lease");
}

START_TEST(without_a_guard_nothing_runs)
{
    lab_restart(lab.dir);
    struct attempt *attempt = attempt_run(leased(endless[0], USEC_HOUR));
    assert_fails(attempt, "cannot run tpoold-guard");
    ck_assert_uint_eq(attempt->lines, 0);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("guard");
    TCase *tests = lab_case(suite, "guard");
    tcase_add_checked_fixture(tests, lab_add_plugin, NULL);
    tcase_add_loop_test(tests, a_run_is_killed_when_its_lease_runs_out, 0, 2);
    tcase_add_loop_test(tests, nothing_begins_after_the_lease, 0, 2);
    tcase_add_test(tests, a_finished_run_leaves_its_host_alone);
    tcase_add_loop_test(tests, an_extension_puts_the_kill_off, 0, 2);
    tcase_add_loop_test(tests, the_kill_comes_while_the_daemon_is_frozen, 0, 2);
    tcase_add_loop_test(tests, the_kill_comes_at_once_when_the_daemon_dies, 0, 2);
    tcase_add_test(tests, a_guard_that_died_is_replaced);
    tcase_add_test(tests, without_a_guard_nothing_runs);
    return suite;
}
