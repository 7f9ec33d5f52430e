/* Loading plugins, and what holds both in a host and in the daemon. */
#include "lab.h"

#define MODE (_i ? "in_process = true;" : "")

START_TEST(reads_typed_args)
{
    assert_prints(run(UNRULY("args", "") "%s", MODE), "7 7 0 7 7\n");
    assert_prints(run(UNRULY("args", "count = 5; ratio = 2; flag = true; wait = \"1m\";"
                                     "size = \"2K\"; words = [\"a\", \"é\"];") "%s",
                      MODE),
                  "5 2 1 60000000 2048\na\né\n");
    assert_prints(run(UNRULY("args", "ratio = 0.5; size = 9; words = \"one\";") "%s", MODE),
                  "7 0.5 0 7 9\none\n");
}

START_TEST(fails_with_a_message)
{
    assert_fails(run(UNRULY("fail", "") "%s", MODE), "as asked, 100%");
    assert_fails(run(UNRULY("misread", "") "%s", MODE), "reads \"file\"");
}

START_TEST(a_long_message_is_kept_whole)
{
    struct attempt *attempt = run(UNRULY("fail_at_length", "") "%s", MODE);
    g_autofree char *message = g_strdup_printf("%03000d", 7);
    assert_fails(attempt, _i ? message : "000... (the output has all of it)");
    if (!_i)
        assert_contains(attempt->err->str, message);
}

START_TEST(sets_up_once_and_tears_down)
{
    assert_prints(run(UNRULY("count", "file = \"@DIR@/calls\";") "%s", MODE), "t 1\n");
    assert_prints(attempt_run(attempt_new(0)), "t 2\n");
    ck_assert_str_eq(lab_read("calls"), "setup\n");
    lab_restart(BUILD_DIR);
    ck_assert_str_eq(lab_read("calls"), "setup\nteardown\n");
}

START_TEST(tries_a_failed_setup_again)
{
    assert_fails(run(UNRULY("fail_first_setup", "") "%s", MODE), "no setup today");
    struct attempt *second = attempt_new(0);
    second->spec.attempt = 2;
    assert_prints(attempt_run(second), "");
}

START_TEST(gets_its_input)
{
    assert_prints(run(UNRULY("input", "") "%s", _i ? MODE : "stdin = \"hello\";"),
                  _i ? "0 \n" : "5 hello\n");
    struct attempt *chained = attempt_new(0);
    chained->spec.input = g_bytes_new_take(g_strnfill(1000000, 'x'), 1000000);
    assert_prints(attempt_run(chained), _i ? "1000000 xxxxx\n" : "5 hello\n");
}

START_TEST(its_output_is_limited)
{
    struct attempt *attempt = run(UNRULY("flood", "") "output_limit = \"1K\"; %s", MODE);
    ck_assert(attempt->job.outcome.ok);
    ck_assert(g_str_has_suffix(attempt->out->str, "\nline 200000\n"));
    ck_assert_uint_lt(attempt->out->len, 2048);
    assert_contains(attempt->err->str, "output cut");
}

START_TEST(overlapping_runs_have_their_own_state_and_stop)
{
    struct attempt *first = start(UNRULY("listen", "") "%s", MODE);
    attempt_wait_for(first, "run 1 of this state");
    struct attempt *second = attempt_start(attempt_new(0));
    attempt_wait_for(second, "run 1 of this state");

    attempt_stop(first, STOP_TERM);
    assert_contains(attempt_join(first)->out->str, "edition 1");
    ck_assert(!second->has_ended);
    attempt_stop(second, STOP_TERM);
    attempt_join(second);
}

START_TEST(its_timeout_holds)
{
    struct attempt *attempt = prepare(UNRULY("listen", "") "%s", MODE);
    attempt->job.deadlines.timeout_at = boot_time() + 100 * USEC_MS;
    ck_assert_int_eq(attempt_run(attempt)->job.outcome.stopped_as, RESULT_TIMEOUT);
    ck_assert_int_ge(attempt->job.outcome.ended, attempt->job.deadlines.timeout_at);
}

START_TEST(in_process_it_runs_on_its_pools_threads)
{
    lab.pool =
        (struct pool_conf){ .name = "p", .thread_name = "crew", .has_nice = true, .nice = 19 };
    assert_prints(run(UNRULY("thread", "") "in_process = true;"), "crew-1 19\n");
}

START_TEST(a_reload_picks_up_a_rebuild_beside_running_code)
{
    const char *keys = UNRULY("listen", "file = \"@DIR@/go\";");
    struct attempt *old = start("%s %s", keys, MODE);
    attempt_wait_for(old, "listening");
    struct attempt *before_reload = attempt_new(0);
    lab_copy(SUBJECT("rebuilt"), "unruly.so");
    attempt_start(before_reload);
    struct attempt *after_reload = start("%s %s", keys, MODE);

    lab_write("go", "", 0644);
    assert_contains(attempt_join(old)->out->str, "edition 1");
    assert_contains(attempt_join(before_reload)->out->str, "edition 1");
    assert_contains(attempt_join(after_reload)->out->str, "edition 2");
}

static bool is_loaded_here(void)
{
    g_autofree char *maps = NULL;
    ck_assert(g_file_get_contents("/proc/self/maps", &maps, NULL, NULL));
    return strstr(maps, "memfd:tpoold-plugin");
}

START_TEST(enters_the_daemon_only_when_asked_and_leaves_again)
{
    pid_t pid = attempt_wait_for(run(UNRULY("pid", "") "%s", MODE), "\n");
    ck_assert_int_eq(pid == getpid(), _i);
    ck_assert_int_eq(is_loaded_here(), _i);

    lab_restart(BUILD_DIR);
    ck_assert(!is_loaded_here());
    ck_assert_int_eq(process_is_alive(pid), _i);
}

static const char *const refusals[][2] = {
    {
        "plugin = \"absent\";",
        "t.conf:2: ",
    },
    { "plugin = \"absent\";", "/plugins/absent.so: No such file" },
    { "plugin = \"@DIR@\";", "not a regular file" },
    { "plugin = \"./text.so\";", "cannot load @DIR@/text.so: file too short" },
    { "plugin = \"" SUBJECT("nameless") "\";", "no symbol tpoold_plugin" },
    { "plugin = \"" SUBJECT("future") "\";", "plugin ABI 99" },
    { "plugin = \"./unruly.so\";", "\"do\" is missing" },
    { "plugin = \"./unruly.so\";\nargs = { do = 1; };", "t.conf:3: " },
    { UNRULY("", "cuont = 1;"), "\"cuont\" is unknown (the plugin takes do, file, count, " },
    { UNRULY("", "count = \"1\"; flag = 1;"), "a whole number, without quotes; \"flag\" must be" },
    { UNRULY("", "wait = 5;"), "\"wait\" is wrong: " },
    { UNRULY("", "size = \"big\";"), "\"size\" is wrong: " },
    { UNRULY("", "words = [1];"), "\"words\" must be an array of strings" },
    { UNRULY("", "count = -1;"), "count is negative" },
    { UNRULY("crash_in_check", "") "in_process = true;", "the plugin died: Segmentation fault" },
};

START_TEST(a_bad_plugin_is_a_config_error)
{
    lab_write("text.so", "text\n", 0644);
    g_autofree char *task = g_strdup_printf("{ name = \"t\";\n%s }", refusals[_i][0]);
    const char *errors = lab_try_load(task);
    assert_contains(errors, lab_expand(refusals[_i][1]));
}

START_TEST(each_task_gets_its_own_error)
{
    const char *errors = lab_try_load("{ name = \"a\";" UNRULY(
        "", "count = -1;") "},\n"
                           "{ name = \"b\";" UNRULY("", "count = 1;") "},\n"
                                                                      "{ name = \"c\";" UNRULY(
                                                                          "", "flag = 1;") "}");
    assert_contains(errors, "t.conf:1: ");
    ck_assert_ptr_null(strstr(errors, "t.conf:2: "));
    assert_contains(errors, "t.conf:3: ");
}

START_TEST(root_refuses_a_plugin_that_anyone_may_write)
{
    NEEDS_ROOT;
    lab_write("unruly.so", "", 0666);
    const char *errors = lab_try_load("{ name = \"t\";" UNRULY("", "") "}");
    assert_contains(errors, "chmod o-w");
}

START_TEST(a_users_plugin_is_checked_as_that_user)
{
    NEEDS_ROOT;
    const char *task = "{ name = \"t\"; user = \"nobody\";" UNRULY("tell_checker", "") "}";
    const char *errors = lab_try_load(task);
    assert_contains(errors, "checked by uid=" NOBODY);

    errors = lab_try_load("{ name = \"t\"; user = \"not-yet\";" UNRULY("tell_checker", "") "}");
    assert_contains(errors, "checked by uid=" NOBODY);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("plugin");
    TCase *tests = lab_case(suite, "plugin");
    tcase_add_checked_fixture(tests, lab_add_plugin, NULL);
    tcase_add_loop_test(tests, reads_typed_args, 0, 2);
    tcase_add_loop_test(tests, fails_with_a_message, 0, 2);
    tcase_add_loop_test(tests, a_long_message_is_kept_whole, 0, 2);
    tcase_add_loop_test(tests, sets_up_once_and_tears_down, 0, 2);
    tcase_add_loop_test(tests, tries_a_failed_setup_again, 0, 2);
    tcase_add_loop_test(tests, gets_its_input, 0, 2);
    tcase_add_loop_test(tests, its_output_is_limited, 0, 2);
    tcase_add_loop_test(tests, overlapping_runs_have_their_own_state_and_stop, 0, 2);
    tcase_add_loop_test(tests, its_timeout_holds, 0, 2);
    tcase_add_test(tests, in_process_it_runs_on_its_pools_threads);
    tcase_add_loop_test(tests, a_reload_picks_up_a_rebuild_beside_running_code, 0, 2);
    tcase_add_loop_test(tests, enters_the_daemon_only_when_asked_and_leaves_again, 0, 2);
    tcase_add_loop_test(tests, a_bad_plugin_is_a_config_error, 0, G_N_ELEMENTS(refusals));
    tcase_add_test(tests, each_task_gets_its_own_error);
    tcase_add_test(tests, root_refuses_a_plugin_that_anyone_may_write);
    tcase_add_test(tests, a_users_plugin_is_checked_as_that_user);
    return suite;
}
