/* Stopping the daemon, and ending its tasks' processes. */
#include "e2e/fixture.h"

#include <sys/prctl.h>
#include <unistd.h>

#define IGNORES_TERM \
    "command = \"trap 'echo got TERM' TERM; echo $$; while :; do sleep 1 & wait; done\";"

START_TEST(a_stop_waits_for_running_tasks_and_starts_no_more)
{
    rig_config(rig, "tasks = ({ name = \"long\"; delay = \"0\"; " HELD " }, " TICK ");");
    rig_start(rig);
    rig_wait(rig, "event=started task=long");
    rig_signal(rig, _i ? SIGINT : SIGTERM);
    json_t *stopping = rig_wait(rig, "event=stopping");

    ck_assert_int_eq(rig_ctl(rig, "reload")->status, 1);
    ck_assert_int_ne(rig_ctl(rig, "run", "tick")->status, 0);
    rig_open_gate(rig, "gate");
    ck_assert_int_eq(rig_wait_exit(rig), 0);

    assert_before(stopping, rig_wait(rig, "event=finished task=long result=ok"));
    assert_before(rig_wait_nth(rig, rig_count(rig, "event=started"), "event=started"), stopping);
    ck_assert(!g_file_test(rig->socket, G_FILE_TEST_EXISTS));
}
END_TEST

START_TEST(a_task_that_ignores_term_is_killed_and_queued_runs_are_logged)
{
    rig_config(rig, "stop_timeout = \"100ms\"; pools = ({ name = \"p\"; type = \"single\"; });"
                    "defaults = { pool = \"p\"; delay = \"0\"; }; tasks = ("
                    "{ name = \"deaf\"; kill_after = \"200ms\"; " IGNORES_TERM " },"
                    "{ name = \"queued\"; exec = [\"true\"]; });");
    rig_start(rig);
    pid_t pid = await_printed_pid("deaf");
    rig_stop(rig);

    json_t *finished = rig_wait(rig, "event=finished task=deaf result=interrupted signal=9");
    int64_t waited = field_number(finished, "time_usec") -
                     field_number(rig_wait(rig, "event=stopping"), "time_usec");
    ck_assert_int_ge(waited, 295000);
    ck_assert(!process_is_alive(pid));
    rig_wait(rig, "event=rejected task=queued reason=shutdown");
    ck_assert_uint_eq(rig_count(rig, "event=started task=queued"), 0);
}
END_TEST

START_TEST(each_further_signal_skips_a_wait)
{
    rig_config(rig, "stop_timeout = \"1h\"; tasks = ("
                    "{ name = \"deaf\"; delay = \"0\"; kill_after = \"1h\"; " IGNORES_TERM " });");
    rig_start(rig);
    await_printed_pid("deaf");
    rig_signal(rig, SIGTERM);
    rig_wait(rig, "event=stopping");
    rig_signal(rig, SIGINT);
    rig_wait(rig, "event=output 'line=got TERM'");
    rig_stop(rig);
    rig_wait(rig, "event=finished result=interrupted signal=9");
}
END_TEST

START_TEST(an_interrupted_run_fires_on_failure_at_the_next_start)
{
    rig_config(rig, "stop_timeout = \"0\"; tasks = ("
                    "{ name = \"job\"; on_failure = [\"alert\"]; " HELD " },"
                    "{ name = \"alert\"; command = \"echo $TPOOLD_PARENT_RESULT\"; });");
    rig_start(rig);
    rig_ctl_ok(rig, "run", "job");
    rig_wait(rig, "event=started task=job");
    rig_stop(rig);
    ck_assert_uint_eq(rig_count(rig, "event=started task=alert"), 0);
    rig_start(rig);
    rig_wait(rig, "event=output task=alert line=interrupted");
}
END_TEST

START_TEST(a_timeout_leaves_no_process_and_each_due_time_gets_one_attempt)
{
    rig_config(rig, "tasks = ({ name = \"hang\"; fixed_delay = \"50ms\"; timeout = \"200ms\";"
                    "missed = \"run_once\"; command = \"sleep 999 & echo $!; wait; true\"; });");
    rig_start(rig);
    pid_t sleeper = await_printed_pid("hang");
    int64_t run = field_number(rig_wait(rig, "event=output"), "run");
    rig_wait(rig, "event=finished result=timeout run=%" PRId64, run);
    ck_assert(!process_is_alive(sleeper));

    rig_wait(rig, "event=started attempt=1 run=%" PRId64, run + 1);
    ck_assert_uint_eq(rig_count(rig, "event=started run=%" PRId64, run), 1);
}
END_TEST

START_TEST(a_background_process_does_not_hold_its_worker)
{
    rig_config(rig, "pools = ({ name = \"p\"; type = \"single\"; });"
                    "defaults = { pool = \"p\"; delay = \"0\"; }; tasks = ("
                    "{ name = \"a\"; command = \"flock -s @DIR@/gate echo later & echo done\"; },"
                    "{ name = \"b\"; exec = [\"true\"]; });");
    rig_start(rig);
    rig_wait(rig, "event=finished task=a exit_status=0");
    rig_wait(rig, "event=finished task=b result=ok");
    rig_open_gate(rig, "gate");
    rig_wait(rig, "event=output task=a line=later");
}
END_TEST

static bool has_live_child(void)
{
    g_autoptr(GArray) children = process_children(getpid());
    for (guint i = 0; i < children->len; i++)
        if (process_is_alive(g_array_index(children, pid_t, i)))
            return true;
    return false;
}

START_TEST(a_stop_leaves_no_process_and_no_record)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    rig_config(rig, "stop_timeout = \"0\"; defaults = { delay = \"0\"; }; tasks = ("
                    "{ name = \"long\"; command = \"setsid sleep 999 & echo $!; wait\"; },"
                    "{ name = \"short\"; command = \"setsid sleep 999 &\"; });");
    rig_start(rig);
    await_printed_pid("long");
    rig_wait(rig, "event=finished task=short");
    if (_i)
        rig_restart(rig);
    rig_stop(rig);
    WAIT_UNTIL(!has_live_child());
    ck_assert(!g_file_test(rig_path(rig, "control.runs"), G_FILE_TEST_EXISTS));
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("stop", &tests);
    tcase_add_loop_test(tests, a_stop_waits_for_running_tasks_and_starts_no_more, 0, 2);
    tcase_add_test(tests, a_task_that_ignores_term_is_killed_and_queued_runs_are_logged);
    tcase_add_test(tests, each_further_signal_skips_a_wait);
    tcase_add_test(tests, an_interrupted_run_fires_on_failure_at_the_next_start);
    tcase_add_test(tests, a_timeout_leaves_no_process_and_each_due_time_gets_one_attempt);
    tcase_add_test(tests, a_background_process_does_not_hold_its_worker);
    tcase_add_loop_test(tests, a_stop_leaves_no_process_and_no_record, 0, 2);
    return suite;
}
