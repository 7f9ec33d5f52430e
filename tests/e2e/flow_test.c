/* Flows through the real daemon, as the manual describes them. */
#include "support/rig.h"
#include "support/suite.h"

#include <string.h>
#include <unistd.h>

static void start_with(struct rig *rig, const char *config)
{
    g_autofree char *text = g_strdelimit(g_strdup(config), "'", '"');
    rig_config(rig, "pools = ({ name = \"default\"; threads = 4; }); %s", text);
    rig_start(rig);
}

START_TEST(a_nightly_flow_fails_and_is_resumed_through_kills)
{
    g_autoptr(Rig) rig = rig_new();
    rig_close_gate(rig, "gate");
    start_with(rig,
               "defaults = { directory = '@DIR@'; }; tasks = ("
               "{ name = 'nightly'; cron = '0 2 29 2 *'; params = { target = 's3'; }; },"
               "{ name = 'a'; after = 'nightly'; shared_locks = 'db'; command = 'echo a >>led'; },"
               "{ name = 'b'; after = 'nightly'; shared_locks = 'db';"
               "  command = 'flock -s gate test -e mended && echo b >>led'; },"
               "{ name = 'upload'; after = ['a', 'b']; retries = 3;"
               "  command = 'echo upload $target $TPOOLD_FLOW >>led'; },"
               "{ name = 'vacuum'; locks = 'db'; command = 'echo vacuum >>led'; });");
    ck_assert_str_eq(rig_ctl_ok(rig, "run", "nightly", "target=$(b2)"), "1\n");
    rig_wait(rig, "event=started task=b");
    rig_wait(rig, "event=finished task=a");
    rig_ctl_ok(rig, "run", "vacuum");
    rig_kill(rig);
    rig_start(rig);
    ck_assert(strstr(rig_ctl_ok(rig, "runs"), "run 3 (lock db)"));

    rig_open_gate(rig, "gate");
    const struct program *wait = rig_ctl(rig, "wait", "1");
    ck_assert_msg(wait->status == 1 && strstr(wait->err, "flow 1 failed at b"), "%s", wait->err);
    rig_wait(rig, "event=finished task=vacuum");
    ck_assert(g_regex_match_simple("└─ upload \\(after a, b\\) +4 +skipped .*b did not succeed",
                                   rig_ctl_ok(rig, "show", "3"), 0, 0));

    rig_write(rig, "mended", "");
    rig_close_gate(rig, "gate");
    rig_ctl_ok(rig, "retry", "1");
    rig_kill(rig);
    rig_open_gate(rig, "gate");
    rig_start(rig);
    rig_ctl_ok(rig, "wait", "1");
    ck_assert_str_eq(rig_read(rig, "led"), "a\nvacuum\nb\nupload $(b2) 1\n");
    ck_assert_int_eq(field_number(rig_wait(rig, "event=finished task=upload"), "scheduled_usec"),
                     field_number(rig_wait(rig, "event=finished task=nightly"), "scheduled_usec"));
    ck_assert_str_eq(field_text(rig_ctl_json(rig, "show", "1"), "state"), "ok");
    ck_assert(strstr(rig_ctl(rig, "run", "nightly", "tagret=x")->err, "declare target"));
}

START_TEST(stdin_from_gives_all_of_the_output_or_fails)
{
    g_autoptr(Rig) rig = rig_new();
    start_with(rig,
               "defaults = { directory = '@DIR@'; output_limit = '1K'; }; tasks = ("
               "{ name = 'list'; command = 'seq 300000; echo noise >&2'; on_success = 'deaf'; },"
               "{ name = 'deaf'; command = 'cat >heard'; },"
               "{ name = 'sum'; after = 'list'; stdin_from = 'list'; command = 'wc -l >lines'; },"
               "{ name = 'cut'; command = 'seq 300000'; keep_output = '100K'; },"
               "{ name = 'rest'; after = 'cut'; stdin_from = 'cut'; command = 'touch ran'; });");
    rig_ctl_ok(rig, "wait", g_strchomp((char *)rig_ctl_ok(rig, "run", "list")));
    ck_assert_str_eq(rig_read(rig, "lines"), "300000\n");
    ck_assert_str_eq(rig_read(rig, "heard"), "");

    rig_ctl_ok(rig, "run", "cut");
    rig_wait(rig, "event=finished task=rest result=failed error~keep_output");
    ck_assert_int_ne(access(rig_path(rig, "ran"), F_OK), 0);
}

START_TEST(only_if_skips_but_a_mistyped_one_fails)
{
    g_autoptr(Rig) rig = rig_new();
    start_with(rig, "tasks = ({ name = 'yes'; only_if = 'true'; exec = ['sh', '-c', 'exit 24'];"
                    "           success_status = [24]; },"
                    "{ name = 'no'; only_if = 'echo not today; false'; command = 'true'; },"
                    "{ name = 'typo'; only_if = 'no-such-program'; command = 'true'; });");
    rig_ctl_ok(rig, "run", "yes", "--wait");
    rig_ctl_ok(rig, "run", "no");
    rig_wait(rig, "event=skipped task=no reason=condition");
    rig_wait(rig, "event=output task=no line~today");
    ck_assert_int_eq(rig_ctl(rig, "run", "typo", "--wait")->status, 127);
    ck_assert_str_eq(rig_values(rig, "task", "event=started"), "yes");
}

START_TEST(a_backfill_runs_each_due_time_in_order)
{
    g_autoptr(Rig) rig = rig_new();
    rig_write(rig, "holidays", "# closed\r\n2020-01-02  # stocktaking\r\n");
    start_with(rig, "tasks = ({ name = 'daily'; cron = '0 2 * jan *'; timezone = 'Asia/Tokyo';"
                    "  not_during = '@DIR@/holidays'; params = { to = 'a'; }; overlap = 'allow';"
                    "  command = 'echo $TPOOLD_SCHEDULED $to >>@DIR@/led'; });");

    /* The accepted config has its own copy of the file. */
    rig_stop(rig);
    rig_write(rig, "holidays", "a typo\n");
    rig_start(rig);
    rig_wait(rig, "event=config_error message~holidays:1");

    rig_ctl_ok(rig, "backfill", "daily", "to=b", "--from", "2020-01-01", "--to", "2020-01-03",
               "--wait");
    ck_assert_str_eq(rig_read(rig, "led"),
                     "2020-01-01T02:00:00+09:00 b\n2020-01-03T02:00:00+09:00 b\n");
}

START_TEST(a_submission_waits_for_all_its_parents_also_in_a_retry)
{
    g_autoptr(Rig) rig = rig_new();
    rig_close_gate(rig, "gate");
    start_with(rig, "");
    rig_ctl_ok(rig, "submit", "flock", "-s", "gate", "test", "-e", "mended");
    rig_ctl_ok(rig, "submit", "true");
    rig_ctl_ok(rig, "submit", "--after", "1", "--after", "2", "--name", "deploy", "touch", "done");
    rig_restart(rig);
    rig_open_gate(rig, "gate");
    rig_wait(rig, "event=skipped name=deploy blocked_by=1");
    ck_assert(strstr(rig_ctl(rig, "retry", "3")->err, "run 1 did not succeed"));

    rig_close_gate(rig, "gate");
    rig_ctl_ok(rig, "retry", "1", "3");
    ck_assert_str_eq(rig_ctl_ok(rig, "cancel", "deploy"), "Cancelled 1 run.\n");
    rig_ctl_ok(rig, "retry", "3");
    ck_assert_int_ne(access(rig_path(rig, "done"), F_OK), 0);
    rig_write(rig, "mended", "");
    rig_open_gate(rig, "gate");
    rig_ctl_ok(rig, "wait", "3");
    ck_assert_int_eq(access(rig_path(rig, "done"), F_OK), 0);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("flows");
    TCase *tests = tcase_create("daemon");
    tcase_set_timeout(tests, 60);
    tcase_add_test(tests, a_nightly_flow_fails_and_is_resumed_through_kills);
    tcase_add_test(tests, stdin_from_gives_all_of_the_output_or_fails);
    tcase_add_test(tests, only_if_skips_but_a_mistyped_one_fails);
    tcase_add_test(tests, a_backfill_runs_each_due_time_in_order);
    tcase_add_test(tests, a_submission_waits_for_all_its_parents_also_in_a_retry);
    suite_add_tcase(suite, tests);
    return suite;
}
