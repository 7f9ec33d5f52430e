/* What a task is given, and what becomes of what it prints. */
#include "e2e/fixture.h"

START_TEST(output_is_logged_by_line_between_start_and_finish)
{
    rig_config(rig, "tasks = ({ name = \"a\"; delay = \"0\";"
                    "command = \"echo one; echo two >&2; printf three; exit 3\"; });");
    rig_start(rig);
    rig_wait(rig, "event=finished result=failed exit_status=3");
    ck_assert_str_eq(rig_values(rig, "event", "task=a"), "started output output output finished");
    ck_assert_str_eq(rig_values(rig, "line", "stream=stdout"), "one three");
    ck_assert_str_eq(rig_values(rig, "line", "stream=stderr"), "two");
}
END_TEST

static int64_t peak_memory_kb(void)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", rig->daemon->pid);
    return proc_number(path, "VmHWM:");
}

START_TEST(fifty_megabytes_without_a_newline_are_cut_in_flat_memory)
{
    rig_config(rig, "tasks = ({ name = \"flood\"; output_limit = \"64K\";"
                    "command = \"head -c 50000000 /dev/zero | tr -c x x; echo; echo last\"; });");
    rig_start(rig);
    int64_t before = peak_memory_kb();
    rig_ctl_ok(rig, "run", "flood");
    rig_wait(rig, "event=finished result=ok");
    ck_assert_int_lt(peak_memory_kb() - before, 25000);
    ck_assert_uint_lt(rig->log_offset, 1000000);
    assert_before(rig_wait(rig, "message~output_limit"), rig_wait(rig, "event=output line=last"));
}
END_TEST

/* Its row may go before the background has printed, or after. */
START_TEST(what_only_the_background_prints_leaves_with_history)
{
    rig_config(
        rig,
        "history = \"%s\"; tasks = ({ name = \"a\"; delay = \"0\";"
        "command = \"(flock -s @DIR@/print true; echo late; flock -s @DIR@/end true) &\"; });",
        _i ? "1s" : "1d");
    rig_close_gate(rig, "print");
    rig_close_gate(rig, "end");
    rig_start(rig);
    int64_t run = field_number(rig_wait(rig, "event=finished result=ok"), "run");
    if (_i)
        WAIT_UNTIL(json_array_size(rig_ctl_json(rig, "history")) == 0);
    rig_open_gate(rig, "print");
    rig_wait(rig, "event=output line=late");
    g_autofree char *file =
        g_strdup_printf("%s/output/%" G_GINT64_FORMAT ".1", rig->state_dir, run);
    ck_assert(g_file_test(file, G_FILE_TEST_EXISTS));

    rig_open_gate(rig, "end");
    rig_config(rig, "history = \"1s\";");
    rig_reload(rig);
    WAIT_UNTIL(!g_file_test(file, G_FILE_TEST_EXISTS));
}
END_TEST

START_TEST(the_environment_is_the_same_by_schedule_and_by_hand)
{
    rig_config(rig, "tasks = ({ name = \"env\"; delay = \"0\"; env = [\"A=b\"];"
                    "command = \"env | cut -d= -f1 | LC_ALL=C sort | xargs\"; });");
    rig->options.env = ARGV("SECRET=1", "LANG=C.UTF-8");
    rig_start(rig);
    const char *names = field_text(rig_wait(rig, "event=output"), "line");
    assert_contains(names, "A HOME LANG LOGNAME PATH ");
    assert_contains(names, " TPOOLD_ATTEMPT TPOOLD_POOL TPOOLD_RUN TPOOLD_SCHEDULED TPOOLD_SOCKET "
                           "TPOOLD_TASK USER");
    ck_assert_ptr_null(strstr(names, "SECRET"));
    rig_ctl_ok(rig, "run", "env");
    ck_assert_str_eq(field_text(rig_wait_nth(rig, 2, "event=output"), "line"), names);
}
END_TEST

START_TEST(a_task_inherits_no_blocked_or_ignored_signal)
{
    rig_config(rig, "tasks = ({ name = \"a\"; delay = \"0\";"
                    "exec = [\"cp\", \"/proc/self/status\", \"@DIR@/status\"]; });");
    rig_start(rig);
    rig_wait(rig, "event=finished result=ok");
    assert_contains(rig_read(rig, "status"), "SigBlk:\t0000000000000000\n");
    const char *ignored = strstr(rig_read(rig, "status"), "SigIgn:") + strlen("SigIgn:");
    ck_assert_uint_eq(g_ascii_strtoull(ignored, NULL, 16) & 0x7fffffff, 0);
}
END_TEST

START_TEST(a_missing_program_gives_127_and_is_named)
{
    rig_config(rig, "tasks = ({ name = \"a\"; delay = \"0\"; exec = [\"no-such-program\"]; });");
    rig_start(rig);
    rig_wait(rig, "event=finished result=failed exit_status=127 message~no-such-program");
}
END_TEST

START_TEST(a_percent_sign_runs_as_written)
{
    rig_config(rig, "tasks = ({ name = \"a\"; delay = \"0\";"
                    "command = \"date -u -d @3660 +%%H:%%M\"; });");
    rig_start(rig);
    ck_assert_str_eq(field_text(rig_wait(rig, "event=output"), "line"), "01:01");
}
END_TEST

START_TEST(ten_failures_give_ten_alerts)
{
    g_autoptr(GString) tasks = g_string_new(NULL);
    for (int i = 0; i < 10; i++)
        g_string_append_printf(tasks, ",{ name = \"t%d\"; delay = \"0\"; exec = [\"false\"]; }", i);
    rig_config(rig,
               "defaults = { on_failure = [\"alert\"]; };"
               "tasks = ({ name = \"alert\"; command = \"echo $TPOOLD_PARENT_TASK\"; }%s);",
               tasks->str);
    rig_start(rig);
    for (int i = 0; i < 10; i++)
        rig_wait(rig, "event=output task=alert line=t%d", i);
    rig_stop(rig);
    ck_assert_uint_eq(rig_count(rig, "event=finished task=alert"), 10);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("output", &tests);
    tcase_add_test(tests, output_is_logged_by_line_between_start_and_finish);
    tcase_add_test(tests, fifty_megabytes_without_a_newline_are_cut_in_flat_memory);
    tcase_add_loop_test(tests, what_only_the_background_prints_leaves_with_history, 0, 2);
    tcase_add_test(tests, the_environment_is_the_same_by_schedule_and_by_hand);
    tcase_add_test(tests, a_task_inherits_no_blocked_or_ignored_signal);
    tcase_add_test(tests, a_missing_program_gives_127_and_is_named);
    tcase_add_test(tests, a_percent_sign_runs_as_written);
    tcase_add_test(tests, ten_failures_give_ten_alerts);
    return suite;
}
