/* Stopping process trees, and those that outlive a crash of the daemon. Cgroups and PID 1 are in
 * tests/container/checks/process-trees. */
#include "lab.h"

#include "supervise/ledger.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

/* Each prints the id of a sleeper that is not the main process. */
static const char *const trees[] = {
    "sh -c 'echo $$; exec sleep 999'; true",
    "timeout 999 sh -c 'echo $$; exec sleep 999'; true", /* a process group of its own */
    "sleep 999 & kill -STOP $!; echo $!; wait",
};

START_TEST(term_ends_the_whole_tree)
{
    struct attempt *attempt = start("command = \"%s\";", trees[_i]);
    pid_t sleeper = attempt_wait_for(attempt, "\n");
    attempt_stop(attempt, STOP_TERM);
    ck_assert_int_eq(attempt_join(attempt)->job.outcome.signal, SIGTERM);
    ck_assert(!process_is_alive(sleeper));
}

START_TEST(a_child_that_outlasts_term_holds_the_run_until_kill)
{
    lab_write("stubborn",
              "trap 'while [ \"$(cut -d\" \" -f3 /proc/$PPID/stat)\" != Z ]; do :; done;"
              " echo alone' TERM\n"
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

/* Runs the task in a copy of this process, which the task kills. Returns what a new runner finds.
 */
static GArray *crash_during(const char *command)
{
    struct attempt *attempt = prepare("directory = \"@DIR@\"; command = \"%s\";", command);
    pid_t daemon = fork();
    if (daemon == 0)
        _exit(attempt_run(attempt)->job.outcome.ok);
    int status;
    ck_assert(waitpid(daemon, &status, 0) == daemon && WIFSIGNALED(status));
    lab_restart(BUILD_DIR);
    return system_runner_survivors(lab.runner);
}

static struct attempt *await_survivor(const GArray *survivors)
{
    ck_assert_uint_eq(survivors->len, 1);
    struct attempt *attempt = prepare("command = \"echo a second copy\";");
    attempt->job.survivor = &g_array_index(survivors, struct survivor, 0);
    return attempt_start(attempt);
}

START_TEST(a_survivor_is_found_and_awaited)
{
    usec_t before = g_get_real_time();
    g_autoptr(GArray) survivors =
        crash_during("echo $$ >pid; kill -9 $PPID; until [ -e go ]; do sleep 0.01; done; >ended");
    struct attempt *attempt = await_survivor(survivors);
    const struct survivor *survivor = attempt->job.survivor;
    ck_assert_uint_eq(survivor->run, 1);
    ck_assert_str_eq(survivor->task, "t");
    ck_assert_int_eq(survivor->pid, g_ascii_strtoll(lab_read("pid"), NULL, 10));
    ck_assert_int_ge(survivor->started, before);

    lab_write("go", "", 0600);
    ck_assert_uint_eq(attempt_join(attempt)->lines, 0);
    ck_assert_int_eq(access(lab_expand("@DIR@/ended"), F_OK), 0);

    lab_restart(BUILD_DIR);
    g_autoptr(GArray) later = system_runner_survivors(lab.runner);
    ck_assert_uint_eq(later->len, 0);
}

START_TEST(a_survivor_stays_known_through_later_runs_and_can_be_stopped)
{
    g_array_unref(crash_during("sleep 999 & echo $! >pid; kill -9 $PPID; wait"));
    assert_prints(run("exec = [\"true\"];"), "");
    lab_restart(BUILD_DIR);

    g_autoptr(GArray) survivors = system_runner_survivors(lab.runner);
    struct attempt *attempt = await_survivor(survivors);
    attempt_stop(attempt, STOP_TERM);
    attempt_join(attempt);
    ck_assert(!process_is_alive(attempt->job.survivor->pid));
    ck_assert(!process_is_alive(g_ascii_strtoll(lab_read("pid"), NULL, 10)));
}

static guint count_survivors_with(const struct ledger_entry *entry)
{
    ck_assert(g_file_set_contents(lab_expand("@DIR@/processes"), (const char *)entry, sizeof *entry,
                                  NULL));
    lab_restart(BUILD_DIR);
    g_autoptr(GArray) survivors = system_runner_survivors(lab.runner);
    return survivors->len;
}

START_TEST(a_stranger_with_the_same_id_is_no_survivor)
{
    assert_prints(run("exec = [\"true\"];"), "");
    struct ledger_entry entry = *(const struct ledger_entry *)(const void *)lab_read("processes");
    entry.pid = getpid();
    ck_assert_uint_eq(count_survivors_with(&entry), 1);

    struct ledger_entry older = entry, of_another_boot = entry;
    older.signed_at = 0;
    of_another_boot.epoch++;
    ck_assert_uint_eq(count_survivors_with(&older), 0);
    ck_assert_uint_eq(count_survivors_with(&of_another_boot), 0);
}

START_TEST(runs_go_ahead_when_the_ledger_cannot_be_written)
{
    const char *path = lab_expand("@DIR@/processes");
    ck_assert(unlink(path) == 0 && g_mkdir_with_parents(path, 0700) == 0);
    lab_restart(BUILD_DIR);
    assert_prints(run("command = \"echo fine\";"), "fine\n");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("stop");
    TCase *tests = lab_case(suite, "stop");
    tcase_add_loop_test(tests, term_ends_the_whole_tree, 0, G_N_ELEMENTS(trees));
    tcase_add_test(tests, a_child_that_outlasts_term_holds_the_run_until_kill);
    tcase_add_test(tests, a_task_may_clean_up_after_term);
    tcase_add_test(tests, a_stop_may_come_at_any_moment);
    tcase_add_test(tests, a_survivor_is_found_and_awaited);
    tcase_add_test(tests, a_survivor_stays_known_through_later_runs_and_can_be_stopped);
    tcase_add_test(tests, a_stranger_with_the_same_id_is_no_survivor);
    tcase_add_test(tests, runs_go_ahead_when_the_ledger_cannot_be_written);
    return suite;
}
