/* The command line, and what does and does not start. */
#include "e2e/fixture.h"

#define MARKER "{ name = \"marker\"; delay = \"0\"; command = \"echo ran >@DIR@/marker\"; }"

static struct program *check(const char *path)
{
    return program_run(ARGV(TPOOLD, "--check", "-c", path), NULL);
}

START_TEST(help_and_version_exit_0)
{
    g_autoptr(Program) help = program_run(ARGV(TPOOLD, "--help"), NULL);
    ck_assert_int_eq(help->status, 0);
    assert_contains(help->out, "--state-dir");
    g_autoptr(Program) version = program_run(ARGV(TPOOLD, "--version"), NULL);
    ck_assert_int_eq(version->status, 0);
    ck_assert_str_eq(version->out, "tpoold " TPOOLD_VERSION "\n");
}
END_TEST

static const char *const bad_words[] = { "--frobnicate", "--log=xml", "stray", "--socket=", "-c" };

START_TEST(bad_usage_exits_2)
{
    g_autoptr(Program) program = program_run(ARGV(TPOOLD, "--check", bad_words[_i]), NULL);
    ck_assert_int_eq(program->status, 2);
    assert_contains(program->err, "--help");
}
END_TEST

START_TEST(bad_config_exits_78_with_every_error_and_starts_nothing)
{
    rig_config(rig, "tasks = (" MARKER ",\n"
                    "{ name = \"a\"; cron = \"78 * * * *\"; command = \"true\"; },\n"
                    "{ name = \"b\"; fixed_rate = 5; command = \"true\"; });");
    rig_launch(rig);
    ck_assert_int_eq(rig_wait_exit(rig), 78);
    ck_assert_uint_eq(rig_count(rig, "event=config_error message~tpoold.conf:2:"), 1);
    ck_assert_uint_eq(rig_count(rig, "event=config_error message~tpoold.conf:3:"), 1);
    ck_assert_uint_eq(rig_count(rig, "event=ready"), 0);
    ck_assert_str_eq(rig_read(rig, "marker"), "");

    g_autoptr(Program) checked = check(rig->config);
    ck_assert_int_eq(checked->status, 78);
    assert_contains(checked->err, "tpoold.conf:2: ");
    assert_contains(checked->err, "tpoold.conf:3: ");
}
END_TEST

START_TEST(missing_config_exits_78)
{
    rig->config = rig_path(rig, "absent.conf");
    rig_launch(rig);
    ck_assert_int_eq(rig_wait_exit(rig), 78);
    rig_wait(rig, "event=config_error message~absent.conf");
}
END_TEST

START_TEST(warnings_stop_nothing_and_a_check_runs_nothing)
{
    rig_config(rig, "pools = ({ name = \"p\"; core = 1; max = 8; queue = \"unbounded\"; });\n"
                    "tasks = (" MARKER ");");
    g_autoptr(Program) checked = check(rig->config);
    ck_assert_int_eq(checked->status, 0);
    assert_contains(checked->err, "tpoold.conf:1: warning");
    ck_assert_str_eq(rig_read(rig, "marker"), "");

    rig_start(rig);
    rig_wait(rig, "event=config_warning message~max");
    rig_wait(rig, "event=finished task=marker result=ok");
}
END_TEST

static const char *const unclosed[] = { "/* a note", "\"a note" };

START_TEST(unclosed_comment_or_quote_is_an_error_where_it_opens)
{
    rig_config(rig, "stop_timeout = \"1s\";\n%s\n\ntasks = ();\n", unclosed[_i]);
    rig_launch(rig);
    ck_assert_int_eq(rig_wait_exit(rig), 78);
    rig_wait(rig, "event=config_error message~tpoold.conf:2:");
}
END_TEST

START_TEST(config_as_an_editor_saves_it_runs_the_same_tasks)
{
    rig_config(rig, "\xef\xbb\xbftasks = (\r\n"
                    "  { name = \"a\"; delay = \"0\"; command = \"echo grüße\"; },\r\n"
                    "); # no newline follows");
    rig_write(rig, "tpoold.d/more.conf",
              "tasks = ({ name = \"b\"; delay = \"0\"; exec = [\"echo\", \"drop-in\",]; });");
    rig_start(rig);
    rig_wait_nth(rig, 2, "event=finished result=ok");
    ck_assert_str_eq(rig_values(rig, "line", "event=output task=a"), "grüße");
    ck_assert_str_eq(rig_values(rig, "line", "event=output task=b"), "drop-in");
}
END_TEST

START_TEST(shipped_configs_are_valid)
{
    g_autoptr(Program) installed = check(SOURCE_DIR "/conf/tpoold.conf");
    ck_assert_str_eq(installed->err, "");
    assert_contains(installed->out, " 0 tasks");
    g_autoptr(Program) demo = check(SOURCE_DIR "/conf/demo.conf");
    ck_assert_str_eq(demo->err, "");
    ck_assert_int_eq(demo->status, 0);
}
END_TEST

START_TEST(second_daemon_is_refused_and_the_first_goes_on)
{
    rig_config(rig, "tasks = (" TICK ");");
    rig_start(rig);

    bool shares_state = _i;
    const char *state_dir = shares_state ? rig->state_dir : rig_path(rig, "state2");
    const char *socket = shares_state ? rig_path(rig, "control2") : rig->socket;
    g_autoptr(Program) second = program_run(
        ARGV(TPOOLD, "-c", rig->config, "--state-dir", state_dir, "--socket", socket), NULL);
    ck_assert_int_eq(second->status, 1);
    assert_contains(second->err, shares_state ? state_dir : socket);

    rig_ctl_ok(rig, "status");
    await_ticks(1);
}
END_TEST

START_TEST(relative_paths_and_a_text_log_work)
{
    rig_config(rig, "tasks = ({ name = \"a\"; command = \"echo at $TPOOLD_SOCKET\"; });");
    g_autoptr(Program) daemon = program_start(
        ARGV(TPOOLD, "-c", "tpoold.conf", "--state-dir", "state", "--socket", "control"),
        &(struct program_options){ .directory = rig->dir });
    WAIT_UNTIL(program_poll(daemon) || strstr(daemon->err, "is ready"));
    assert_contains(rig_ctl_ok(rig, "run", "a", "--wait"), rig->socket);

    kill(daemon->pid, SIGINT);
    ck_assert_int_eq(program_wait(daemon), 0);
    assert_contains(daemon->err, rig->socket);
    ck_assert_ptr_null(strstr(daemon->err, "time_usec"));
}
END_TEST

START_TEST(closed_standard_descriptors_do_no_harm)
{
    rig_config(rig, "tasks = (" MARKER ");");
    rig->program = rig_write_script(rig, "closed", "exec '" TPOOLD "' \"$@\" <&- >&- 2>&-");
    rig_launch(rig);
    WAIT_UNTIL(*rig_read(rig, "marker"));
    g_autofree char *link = g_strdup_printf("/proc/%d/fd/2", rig->daemon->pid);
    g_autofree char *target = g_file_read_link(link, NULL);
    ck_assert_str_eq(target, "/dev/null");
    rig_ctl_ok(rig, "run", "marker", "--wait");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("startup", &tests);
    tcase_add_test(tests, help_and_version_exit_0);
    tcase_add_loop_test(tests, bad_usage_exits_2, 0, G_N_ELEMENTS(bad_words));
    tcase_add_test(tests, bad_config_exits_78_with_every_error_and_starts_nothing);
    tcase_add_test(tests, missing_config_exits_78);
    tcase_add_test(tests, warnings_stop_nothing_and_a_check_runs_nothing);
    tcase_add_loop_test(tests, unclosed_comment_or_quote_is_an_error_where_it_opens, 0, 2);
    tcase_add_test(tests, config_as_an_editor_saves_it_runs_the_same_tasks);
    tcase_add_test(tests, shipped_configs_are_valid);
    tcase_add_loop_test(tests, second_daemon_is_refused_and_the_first_goes_on, 0, 2);
    tcase_add_test(tests, relative_paths_and_a_text_log_work);
    tcase_add_test(tests, closed_standard_descriptors_do_no_harm);
    return suite;
}
