/* What carries over a stop, a kill and `tpoolctl restart`. */
#include "e2e/fixture.h"

#include <unistd.h>

static void (*const endings[])(struct rig *) = { rig_stop, rig_kill };

/* A submission is answered only when it, and so all that came before, is on disk. */
static void await_disk(void)
{
    rig_ctl_ok(rig, "submit", "--delay", "1h", "--", "true");
}

static void kill_and_start(struct rig *killed)
{
    rig_kill(killed);
    rig_start(killed);
}

static void (*const replacements[])(struct rig *) = { rig_restart, kill_and_start };

START_TEST(a_run_goes_on_and_keeps_its_id_its_place_its_status_and_its_follow_up)
{
    rig_config(rig,
               "tasks = ({ name = \"job\"; fixed_rate = \"100ms\"; on_failure = [\"alert\"];"
               "command = \"echo >>@DIR@/copies; echo $$; flock -s @DIR@/gate true; exit 7\"; },"
               "{ name = \"alert\"; command = \"echo $TPOOLD_PARENT_RUN\"; }, " TICK ");");
    rig_start(rig);
    pid_t job = await_printed_pid("job");
    int64_t run = field_number(rig_wait(rig, "event=started task=job"), "run");
    replacements[_i](rig);
    await_ticks(3);
    ck_assert(process_is_alive(job));
    ck_assert_uint_eq(count_lines(rig_read(rig, "copies")), 1);

    rig_open_gate(rig, "gate");
    rig_wait(rig, "event=finished task=job result=failed exit_status=7 run=%" PRId64, run);
    rig_wait(rig, "event=output task=alert line=%" PRId64, run);
    rig_stop(rig);
    ck_assert_uint_eq(rig_count(rig, "event=output task=alert line=%" PRId64, run), 1);
    ck_assert_uint_eq(rig_count(rig, "event=started run=%" PRId64, run), 1);
}
END_TEST

START_TEST(what_a_run_does_with_no_daemon_is_told_by_the_next)
{
    rig_config(rig, "tasks = ({ name = \"job\"; command = \"echo $$; flock -s @DIR@/gate true;"
                    "echo two; echo three; exit 7\"; });");
    rig_start(rig);
    rig_ctl_ok(rig, "run", "job");
    pid_t job = await_printed_pid("job");
    rig_ctl_ok(rig, "status");
    rig_kill(rig);
    rig_open_gate(rig, "gate");
    WAIT_UNTIL(!process_is_alive(job));

    rig_start(rig);
    rig_wait(rig, "event=finished result=failed exit_status=7");
    ck_assert(g_str_has_suffix(rig_values(rig, "line", "event=output"), " two three"));
}
END_TEST

/* A stalled machine can use a run's time up before it has printed, so the task is run again. */
START_TEST(a_timeout_holds_with_no_daemon)
{
    rig_config(rig, "tasks = ({ name = \"job\"; timeout = \"1s\"; fixed_delay = \"1ms\";"
                    "command = \"setsid sleep 999 & echo $!; wait\"; });");
    rig_start(rig);
    pid_t sleeper = await_printed_pid("job");
    rig_kill(rig);
    WAIT_UNTIL(!process_is_alive(sleeper));
    rig_start(rig);
    rig_wait(rig, "event=finished result=timeout");
}
END_TEST

START_TEST(an_adopted_run_can_be_cancelled)
{
    rig_config(rig, "tasks = ({ name = \"job\"; command = \"echo $$; exec sleep 999\"; });");
    rig_start(rig);
    g_autofree char *run = g_strchomp(g_strdup(rig_ctl_ok(rig, "run", "job")));
    pid_t job = await_printed_pid("job");
    replacements[_i](rig);
    rig_ctl_ok(rig, "cancel", run);
    rig_wait(rig, "event=finished result=cancelled run=%s", run);
    ck_assert(!process_is_alive(job));
}
END_TEST

START_TEST(a_background_process_goes_on_until_a_stop)
{
    rig_config(rig, "tasks = ({ name = \"job\"; command = "
                    "\"(flock -s @DIR@/gate echo later; exec sleep 999) & echo $!\"; });");
    rig_start(rig);
    rig_ctl_ok(rig, "run", "job", "--wait");
    pid_t background = await_printed_pid("job");
    await_disk();
    replacements[_i](rig);
    rig_open_gate(rig, "gate");
    rig_wait(rig, "event=output task=job line=later");
    ck_assert(process_is_alive(background));
    rig_stop(rig);
    ck_assert(!process_is_alive(background));
}
END_TEST

START_TEST(a_waiting_client_goes_on)
{
    rig_config(rig, "tasks = ({ name = \"job\";"
                    "command = \"echo one; flock -s @DIR@/gate echo two; exit 7\"; });");
    rig_start(rig);
    struct program *client = rig_ctl_start(rig, NULL, ARGV("run", "job", "--wait"));
    WAIT_UNTIL(program_poll(client) || *client->out);
    replacements[_i](rig);
    rig_open_gate(rig, "gate");
    ck_assert_int_eq(program_wait(client), 7);
    ck_assert_str_eq(client->out, "one\ntwo\n");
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
    rig_ctl_ok(rig, "run", "dump");
    rig_wait(rig, "event=finished task=dump");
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

START_TEST(restart_runs_the_installed_binary)
{
    rig_config(rig, "tasks = (" TICK ");");
    rig->program = rig_path(rig, "tpoold");
    ck_assert_int_eq(symlink(TPOOLD, rig->program), 0);
    rig_start(rig);

    unlink(rig->program);
    struct program *refused = rig_ctl(rig, "restart");
    ck_assert_int_eq(refused->status, 1);
    assert_contains(refused->err, rig->program);

    rig_write_script(rig, "tpoold", "echo new >@DIR@/upgraded; exec '" TPOOLD "' \"$@\"");
    rig_restart(rig);
    ck_assert_str_eq(rig_read(rig, "upgraded"), "new\n");
    await_ticks(2);
}
END_TEST

/* The plugin runs until there is a file named "done". */
static void ask_for_restart_under_a_plugin(void)
{
    rig_config(rig, "tasks = ({ name = \"inside\"; in_process = true;"
                    "plugin = \"" BUILD_DIR "/tests/subjects/unruly.so\";"
                    "args = { do = \"listen\"; file = \"@DIR@/done\"; }; }, " TICK ");");
    rig_start(rig);
    rig_ctl_ok(rig, "run", "inside");
    rig_wait(rig, "event=output task=inside");
    rig_ctl_ok(rig, "restart");
    rig_wait(rig, "message~'will restart when'");
}

START_TEST(restart_schedules_on_until_an_in_process_plugin_has_ended)
{
    ask_for_restart_under_a_plugin();
    await_ticks(2);
    ck_assert_uint_eq(rig_count(rig, "event=ready"), 1);
    rig_write(rig, "done", "");
    assert_before(rig_wait(rig, "event=finished task=inside result=ok"),
                  rig_wait_nth(rig, 2, "event=ready"));
}
END_TEST

START_TEST(a_delayed_restart_is_called_off_if_the_config_went_bad)
{
    ask_for_restart_under_a_plugin();
    rig_config(rig, "tasks = 3;");
    rig_write(rig, "done", "");
    rig_wait(rig, "event=trouble message~'called off'");
    await_ticks(2);
    rig_ctl_ok(rig, "run", "inside", "--wait");
    ck_assert_uint_eq(rig_count(rig, "event=ready"), 1);
}
END_TEST

START_TEST(a_stop_overrides_a_pending_restart)
{
    ask_for_restart_under_a_plugin();
    rig_signal(rig, SIGTERM);
    rig_wait(rig, "event=stopping");
    rig_write(rig, "done", "");
    ck_assert_int_eq(rig_wait_exit(rig), 0);
    ck_assert_uint_eq(rig_count(rig, "event=ready"), 1);
}
END_TEST

START_TEST(a_stop_that_is_pending_at_the_start_still_ends_the_runs)
{
    rig_config(rig, "stop_timeout = \"0\";"
                    "tasks = ({ name = \"job\"; command = \"echo $$; exec sleep 999\"; });");
    rig_start(rig);
    rig_ctl_ok(rig, "run", "job");
    pid_t job = await_printed_pid("job");
    rig_kill(rig);

    rig->program = rig_write_script(rig, "signalled",
                                    "exec env --block-signal=TERM bash -c 'kill $$; exec \"$@\"' - "
                                    "'" TPOOLD "' \"$@\"");
    rig_launch(rig);
    ck_assert_int_eq(rig_wait_exit(rig), 0);
    rig_wait(rig, "event=finished result=interrupted");
    ck_assert(!process_is_alive(job));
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
    tcase_add_loop_test(
        tests, a_run_goes_on_and_keeps_its_id_its_place_its_status_and_its_follow_up, 0, 2);
    tcase_add_test(tests, what_a_run_does_with_no_daemon_is_told_by_the_next);
    tcase_add_test(tests, a_timeout_holds_with_no_daemon);
    tcase_add_loop_test(tests, an_adopted_run_can_be_cancelled, 0, 2);
    tcase_add_loop_test(tests, a_background_process_goes_on_until_a_stop, 0, 2);
    tcase_add_loop_test(tests, a_waiting_client_goes_on, 0, 2);
    tcase_add_loop_test(tests, a_chained_run_that_is_owed_runs_once, 0, 2);
    tcase_add_loop_test(tests, a_waiting_retry_runs_once, 0, 2);
    tcase_add_loop_test(tests, an_interval_keeps_its_phase_and_a_delay_runs_at_each_start, 0, 2);
    tcase_add_test(tests, restart_runs_the_installed_binary);
    tcase_add_test(tests, restart_schedules_on_until_an_in_process_plugin_has_ended);
    tcase_add_test(tests, a_delayed_restart_is_called_off_if_the_config_went_bad);
    tcase_add_test(tests, a_stop_overrides_a_pending_restart);
    tcase_add_test(tests, a_stop_that_is_pending_at_the_start_still_ends_the_runs);
    tcase_add_test(tests, restart_is_refused_while_the_config_is_bad);
    return suite;
}
