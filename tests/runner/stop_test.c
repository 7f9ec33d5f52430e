/* Stopping process trees. */
#include "lab.h"

#include <fcntl.h>
#include <signal.h>

/* Each prints the id of a sleeper that is not the main process. */
static const char *const trees[] = {
    "sh -c 'echo $$; exec sleep 999'; true",
    "timeout 999 sh -c 'echo $$; exec sleep 999'; true", /* a process group of its own */
    "sleep 999 & kill -STOP $!; echo $!; wait",
    "setsid sh -c 'echo $$; exec sleep 999'; true",
    "setsid -f sh -c 'echo $$; exec sleep 999 >/dev/null 2>&1'; sleep 999", /* an orphan */
};

START_TEST(term_ends_the_whole_tree)
{
    struct attempt *attempt = start("command = \"%s\";", trees[_i]);
    pid_t sleeper = attempt_wait_for(attempt, "\n");
    attempt_stop(attempt, STOP_TERM);
    ck_assert_int_eq(attempt_join(attempt)->job.outcome.signal, SIGTERM);
    ck_assert_int_eq(attempt->job.outcome.stopped_as, RESULT_CANCELLED);
    ck_assert(!process_is_alive(sleeper));
}

START_TEST(a_child_that_outlasts_term_holds_the_run_until_kill)
{
    lab_write("stubborn",
              "trap 'while [ -e /proc/$PPID ]; do :; done; echo alone' TERM\n"
              "echo $$; while :; do sleep 0.05; done\n",
              0755);
    struct attempt *attempt = start("command = \"@DIR@/stubborn; true\";");
    pid_t stubborn = attempt_wait_for(attempt, "\n");
    attempt_stop(attempt, STOP_TERM);
    attempt_wait_for(attempt, "alone");
    ck_assert(!attempt->has_ended);

    attempt_stop(attempt, STOP_KILL);
    attempt_join(attempt);
    ck_assert(!process_is_alive(stubborn));
}

START_TEST(a_task_may_clean_up_after_term)
{
    struct attempt *attempt =
        start("command = \"trap 'echo bye; exit 7' TERM; echo up; while :; do sleep 0.05; done\";");
    attempt_wait_for(attempt, "up");
    attempt_stop(attempt, STOP_TERM);
    ck_assert_int_eq(attempt_join(attempt)->job.outcome.exit_status, 7);
    ck_assert_str_eq(attempt->out->str, "up\nbye\n");
}

START_TEST(a_stop_may_come_at_any_moment)
{
    struct attempt *early = prepare("command = \"echo ran; sleep 999\";");
    attempt_stop(early, STOP_TERM);
    ck_assert(!attempt_run(early)->job.outcome.ok);
    ck_assert_uint_eq(early->lines, 0);

    for (int delay = 0; delay < 2000; delay += 25) {
        struct attempt *attempt = attempt_start(attempt_new(0));
        g_usleep(delay);
        attempt_stop(attempt, STOP_KILL);
        ck_assert(!attempt_join(attempt)->job.outcome.ok);
    }

    attempt_stop(run("exec = [\"true\"];"), STOP_KILL);
    assert_prints(attempt_run(attempt_new(0)), "");
}

/* Each process starts the next in a session of its own, and exits. They all hold the lock. */
START_TEST(a_tree_that_keeps_moving_is_killed)
{
    lab_write("hop", "[ $1 = 20 ] && echo moving\nsetsid $0 $(($1 + 1)) &\n", 0755);
    struct attempt *attempt =
        start("command = \"exec 9>@DIR@/lock; flock 9; @DIR@/hop 0; sleep 999\";");
    attempt_wait_for(attempt, "moving");
    attempt_stop(attempt, STOP_KILL);
    attempt_join(attempt);
    assert_prints(run("command = \"flock -n @DIR@/lock true\";"), "");
}

START_TEST(a_process_of_another_user_does_not_escape)
{
    NEEDS_ROOT;
    struct attempt *attempt = start("command = \"su nobody -s /bin/sh -c 'echo $$; sleep 999'\";");
    pid_t shell = attempt_wait_for(attempt, "\n");
    attempt_stop(attempt, STOP_KILL);
    attempt_join(attempt);
    ck_assert(!process_is_alive(shell));
}

/* Opening a file waits while someone holds a lease on it, as it would for a dead file server. */
START_TEST(a_hang_before_the_exec_can_be_stopped)
{
    lab_write("stuck", "#!/bin/sh\necho ran\n", 0755);
    signal(SIGIO, SIG_IGN);
    int fd = open(lab_expand("@DIR@/stuck"), O_RDONLY | O_CLOEXEC);
    if (fcntl(fd, F_SETLEASE, F_WRLCK) < 0 && printf("SKIP %s: no file leases\n", __func__))
        return;
    struct attempt *attempt = start("exec = [\"@DIR@/stuck\"];");
    WAIT_UNTIL(fcntl(fd, F_GETLEASE) != F_WRLCK);
    attempt_stop(attempt, STOP_TERM);
    ck_assert_int_eq(attempt_join(attempt)->job.outcome.signal, SIGTERM);
    ck_assert_uint_eq(attempt->lines, 0);
    close(fd);
}

START_TEST(a_supervisor_serves_again_only_once_its_tree_has_gone)
{
    pid_t first = attempt_wait_for(run("command = \"echo $PPID\";"), "\n");
    struct attempt *leaver = run("command = \"echo $PPID; sleep 999 >/dev/null 2>&1 &\";");
    ck_assert_int_eq(attempt_wait_for(leaver, "\n"), first);
    ck_assert_int_ne(attempt_wait_for(run("command = \"echo $PPID\";"), "\n"), first);
}

START_TEST(a_dead_supervisors_run_is_lost_once_its_tree_is_dead)
{
    struct attempt *neighbour = start("command = \"echo up; " UNTIL("go") "\";");
    struct attempt *attempt =
        start("command = \"echo $PPID >@DIR@/supervisor; %s\";", trees[G_N_ELEMENTS(trees) - 1]);
    pid_t sleeper = attempt_wait_for(attempt, "\n");
    kill(lab_await_number("supervisor"), SIGKILL);
    assert_fails(attempt_join(attempt), "its supervisor died");
    ck_assert_int_eq(attempt->job.outcome.stopped_as, RESULT_LOST);
    ck_assert(!process_is_alive(sleeper));

    lab_write("go", "", 0600);
    assert_prints(attempt_join(neighbour), "up\n");
}

START_TEST(a_runs_group_dies_with_its_supervisor_and_their_parent)
{
    struct attempt *attempt = start("command = \"echo $PPID >@DIR@/supervisor; %s\";", trees[0]);
    pid_t sleeper = attempt_wait_for(attempt, "\n");
    kill(lab_parent(), SIGKILL);
    WAIT_UNTIL(!process_is_alive(lab_parent()));
    kill(lab_await_number("supervisor"), SIGKILL);
    assert_fails(attempt_join(attempt), "its supervisor died");
    WAIT_UNTIL(!process_is_alive(sleeper));
}

START_TEST(a_supervisor_that_died_while_idle_fails_no_run)
{
    prepare("command = \"echo $PPID\";");
    for (int round = 0; round < 20; round++) {
        struct attempt *attempt = attempt_run(attempt_new(0));
        ck_assert(attempt->job.outcome.ok);
        kill(attempt_wait_for(attempt, "\n"), SIGKILL);
    }
}

START_TEST(a_dead_parent_is_replaced_and_fails_no_run)
{
    struct attempt *going = start("command = \"echo up; " UNTIL("go") "\";");
    attempt_wait_for(going, "up");
    kill(lab_parent(), SIGKILL);
    WAIT_UNTIL(!process_is_alive(lab_parent()));

    pid_t supervisor = attempt_wait_for(run("command = \"echo $PPID\";"), "\n");
    ck_assert_uint_eq(lab_parent_count(), 2);
    ck_assert_int_eq(parent_of(supervisor), lab_parent());
    ck_assert_int_ne(parent_of(lab_parent()), getpid());
    lab_write("go", "", 0600);
    assert_prints(attempt_join(going), "up\n");
}

START_TEST(a_supervisor_ignores_a_terminals_signals_and_passes_on_term)
{
    struct attempt *attempt = start("command = \"echo $PPID; exec sleep 999\";");
    pid_t supervisor = attempt_wait_for(attempt, "\n");
    const int signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGPIPE, SIGTERM };
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        kill(supervisor, signals[i]);
    ck_assert_int_eq(attempt_join(attempt)->job.outcome.stopped_as, RESULT_INTERRUPTED);
    ck_assert_int_eq(attempt->job.outcome.signal, SIGTERM);
    WAIT_UNTIL(!process_is_alive(supervisor));
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("stop");
    TCase *tests = lab_case(suite, "stop");
    tcase_add_loop_test(tests, term_ends_the_whole_tree, 0, G_N_ELEMENTS(trees));
    tcase_add_test(tests, a_child_that_outlasts_term_holds_the_run_until_kill);
    tcase_add_test(tests, a_task_may_clean_up_after_term);
    tcase_add_test(tests, a_stop_may_come_at_any_moment);
    tcase_add_test(tests, a_tree_that_keeps_moving_is_killed);
    tcase_add_test(tests, a_process_of_another_user_does_not_escape);
    tcase_add_test(tests, a_hang_before_the_exec_can_be_stopped);
    tcase_add_test(tests, a_supervisor_serves_again_only_once_its_tree_has_gone);
    tcase_add_test(tests, a_dead_supervisors_run_is_lost_once_its_tree_is_dead);
    tcase_add_test(tests, a_runs_group_dies_with_its_supervisor_and_their_parent);
    tcase_add_test(tests, a_supervisor_that_died_while_idle_fails_no_run);
    tcase_add_test(tests, a_dead_parent_is_replaced_and_fails_no_run);
    tcase_add_test(tests, a_supervisor_ignores_a_terminals_signals_and_passes_on_term);
    return suite;
}
