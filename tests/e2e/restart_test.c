/* What carries over a stop, a kill and `tpoolctl restart`. */
#include "e2e/fixture.h"

#include <unistd.h>

static void (*const endings[])(struct rig *) = { rig_stop, rig_kill };

/* A submission is answered only when it, and so all that came before, is on disk. */
static void await_disk(void)
{
    rig_ctl_ok(rig, "submit", "--delay", "1h", "--", "true");
}

START_TEST(after_a_kill_the_run_is_lost_and_no_second_copy_starts_beside_it)
{
    rig_config(rig, "tasks = ({ name = \"job\"; fixed_rate = \"100ms\"; on_failure = [\"alert\"];"
                    "command = \"echo $$; echo >>@DIR@/copies; flock -s @DIR@/gate true\"; },"
                    "{ name = \"alert\"; command = \"echo $TPOOLD_PARENT_RESULT\"; }, " TICK ");");
    rig_start(rig);
    pid_t survivor = await_printed_pid("job");
    int64_t run = field_number(rig_wait(rig, "event=started task=job"), "run");
    rig_kill(rig);

    rig_start(rig);
    await_ticks(3);
    ck_assert(process_is_alive(survivor));
    ck_assert_uint_eq(count_lines(rig_read(rig, "copies")), 1);

    rig_open_gate(rig, "gate");
    rig_wait(rig, "event=finished task=job result=lost run=%" PRId64, run);
    rig_wait(rig, "event=output task=alert line=lost");
    rig_wait(rig, "event=finished task=job result=ok");
}
END_TEST

START_TEST(a_chained_run_that_is_owed_runs_once)
{
    rig_config(rig,
               "pools = ({ name = \"p\"; type = \"single\"; }); tasks = ("
               "{ name = \"dump\"; exec = [\"true\"]; on_success = [\"upload\"]; },"
               "{ name = \"upload\"; pool = \"p\"; command = \"echo $TPOOLD_PARENT_TASK\"; });");
    rig_start(rig);
    rig_ctl_ok(rig, "pause", "--pool", "p");
    rig_ctl_ok(rig, "run", "dump", "--wait");
    await_disk();
    endings[_i](rig);

    rig_start(rig);
    ck_assert_uint_eq(rig_count(rig, "event=started task=upload"), 0);
    rig_ctl_ok(rig, "resume", "--pool", "p");
    rig_wait(rig, "event=finished task=upload result=ok");
    rig_stop(rig);
    rig_start(rig);
    rig_ctl_ok(rig, "submit", "--pool", "p", "--wait", "--", "true");
    rig_stop(rig);
    ck_assert_str_eq(rig_values(rig, "line", "event=output task=upload"), "dump");
}
END_TEST

START_TEST(a_waiting_retry_runs_once)
{
    rig_config(rig, "tasks = ({ name = \"job\"; retries = 1; retry_delay = \"400ms\";"
                    "command = \"echo $TPOOLD_ATTEMPT >>@DIR@/attempts; [ $TPOOLD_ATTEMPT = 2 ]\";"
                    "pool = \"p\"; }); pools = ({ name = \"p\"; });");
    rig_start(rig);
    rig_ctl_ok(rig, "run", "job");
    rig_wait(rig, "event=finished task=job result=failed");
    rig_ctl_ok(rig, "pause", "--pool", "p");
    await_disk();
    endings[_i](rig);

    rig_start(rig);
    rig_ctl_ok(rig, "resume", "--pool", "p");
    WAIT_UNTIL(count_lines(rig_read(rig, "attempts")) >= 2);
    rig_stop(rig);
    ck_assert_str_eq(rig_read(rig, "attempts"), "1\n2\n");
}
END_TEST

START_TEST(an_interval_keeps_its_phase_and_a_delay_runs_at_each_start)
{
    rig_config(rig, "tasks = ({ name = \"hourly\"; fixed_rate = \"1h\"; exec = [\"true\"]; },"
                    "{ name = \"warm\"; delay = \"50ms\"; exec = [\"true\"]; });");
    for (size_t start = 1; start <= 3; start++) {
        rig_start(rig);
        rig_wait_nth(rig, start, "event=finished task=warm");
        rig_wait(rig, "event=finished task=hourly");
        await_disk();
        endings[_i](rig);
    }
    ck_assert_uint_eq(rig_count(rig, "event=started task=hourly"), 1);
}
END_TEST

START_TEST(restart_schedules_on_until_idle_and_then_runs_the_installed_binary)
{
    rig_config(rig, "tasks = ({ name = \"long\"; " HELD " }, " TICK ");");
    rig->program = rig_path(rig, "tpoold");
    ck_assert_int_eq(symlink(TPOOLD, rig->program), 0);
    rig_start(rig);
    rig_ctl_ok(rig, "run", "long");
    rig_wait(rig, "event=started task=long");

    unlink(rig->program);
    struct program *refused = rig_ctl(rig, "restart");
    ck_assert_int_eq(refused->status, 1);
    assert_contains(refused->err, rig->program);

    rig_write_script(rig, "tpoold", "echo new >@DIR@/upgraded; exec '" TPOOLD "' \"$@\"");
    rig_ctl_start(rig, NULL, ARGV("restart"));
    rig_wait(rig, "message~'will restart'");
    await_ticks(2);
    ck_assert_uint_eq(rig_count(rig, "event=ready"), 1);

    rig_open_gate(rig, "gate");
    assert_before(rig_wait(rig, "event=finished task=long result=ok"),
                  rig_wait_nth(rig, 2, "event=ready"));
    ck_assert_str_eq(rig_read(rig, "upgraded"), "new\n");
    await_ticks(2);
    rig_ctl_ok(rig, "status");
}
END_TEST

START_TEST(a_stop_overrides_a_pending_restart)
{
    rig_config(rig, "tasks = ({ name = \"long\"; delay = \"0\"; " HELD " });");
    rig_start(rig);
    rig_wait(rig, "event=started task=long");
    rig_ctl_start(rig, NULL, ARGV("restart"));
    rig_wait(rig, "message~'will restart'");
    rig_signal(rig, SIGTERM);
    rig_wait(rig, "event=stopping");
    rig_open_gate(rig, "gate");
    ck_assert_int_eq(rig_wait_exit(rig), 0);
    ck_assert_uint_eq(rig_count(rig, "event=ready"), 1);
}
END_TEST

START_TEST(restart_is_refused_while_the_config_is_bad)
{
    rig_start(rig);
    rig_config(rig, "tasks = 3;");
    ck_assert_int_eq(rig_ctl(rig, "restart")->status, 1);
    rig_ctl_ok(rig, "status");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("restart", &tests);
    tcase_add_test(tests, after_a_kill_the_run_is_lost_and_no_second_copy_starts_beside_it);
    tcase_add_loop_test(tests, a_chained_run_that_is_owed_runs_once, 0, 2);
    tcase_add_loop_test(tests, a_waiting_retry_runs_once, 0, 2);
    tcase_add_loop_test(tests, an_interval_keeps_its_phase_and_a_delay_runs_at_each_start, 0, 2);
    tcase_add_test(tests, restart_schedules_on_until_idle_and_then_runs_the_installed_binary);
    tcase_add_test(tests, a_stop_overrides_a_pending_restart);
    tcase_add_test(tests, restart_is_refused_while_the_config_is_bad);
    return suite;
}
