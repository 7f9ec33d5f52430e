#include "lab.h"

#include <sys/resource.h>

START_TEST(keeps_streams_and_lines_apart)
{
    struct attempt *attempt = run("command = \"printf a; echo x >&2; echo b; echo; printf c\";");
    assert_prints(attempt, "ab\n\nc");
    ck_assert_str_eq(attempt->err->str, "x\n");
    ck_assert_uint_eq(attempt->lines, 4);
    ck_assert_uint_eq(attempt->partial_lines, 1);
}

START_TEST(loses_nothing_that_was_written_just_before_the_end)
{
    g_autoptr(Program) expected = program_run(ARGV("seq", "100000"), NULL);
    ck_assert(strcmp(run("exec = [\"seq\", \"100000\"];")->out->str, expected->out) == 0);
}

START_TEST(marks_the_cut_and_logs_the_last_lines)
{
    struct attempt *attempt = run("exec = [\"seq\", \"1000\", \"1999\"]; output_limit = \"1K\";");
    g_autoptr(Program) expected =
        program_run(ARGV("sh", "-c", "seq 1000 1203; seq 1980 1999"), NULL);
    assert_prints(attempt, expected->out);
    ck_assert_str_eq(attempt->err->str,
                     "[tpoold: output cut at the output_limit of 1024 bytes; the task runs on]\n"
                     "[tpoold: 3880 bytes left out; the last lines follow; see tpoolctl logs 1]\n");
}

START_TEST(fifty_megabytes_without_a_newline_leave_memory_flat)
{
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    struct attempt *attempt =
        run("command = \"head -c 50M /dev/zero; printf end\"; output_limit = \"64K\";");
    getrusage(RUSAGE_SELF, &after);

    ck_assert(attempt->job.outcome.ok);
    assert_contains(attempt->err->str, "output cut");
    ck_assert_uint_lt(attempt->out->len, 80 << 10);
    ck_assert_str_eq(attempt->out->str + attempt->out->len - 3, "end");
    ck_assert_int_lt(after.ru_maxrss - before.ru_maxrss, 20 << 10);
}

START_TEST(a_background_process_lives_on_and_is_logged)
{
    assert_prints(run("directory = \"@DIR@\"; command = \""
                      "(until [ -e go ]; do sleep 0.01; done; echo late; printf last >&2) & "
                      "echo done\";"),
                  "done\n");
    lab_write("go", "", 0600);
    WAIT_UNTIL(lab_heard("t 1 late\n") && lab_heard("t 1 last\n"));
}

START_TEST(a_flooding_background_process_holds_up_neither_its_run_nor_the_end)
{
    struct attempt *attempt = run("directory = \"@DIR@\"; output_limit = \"1K\"; command = \""
                                  "yes & echo $! >pid; head -c 1M /dev/zero\";");
    ck_assert(attempt->job.outcome.ok);
    assert_contains(attempt->err->str, "output cut");
    ck_assert(process_is_alive(lab_await_number("pid")));

    lab_restart(BUILD_DIR);
    ck_assert(!process_is_alive(lab_await_number("pid")));
}

/* A stalled machine can make the line later than the supervisor waits, so this has several tries.
 */
START_TEST(output_just_after_the_main_process_is_the_runs)
{
    prepare("command = \"(while kill -0 $$ 2>/dev/null; do :; done; echo late) &\";");
    WAIT_UNTIL(g_str_equal(attempt_run(attempt_new(0))->out->str, "late\n"));
}

START_TEST(a_frozen_daemon_holds_up_no_run_and_loses_no_line)
{
    struct attempt *attempt = prepare("command = \"seq 150000; >@DIR@/done\";");
    lab_freeze(true);
    attempt_start(attempt);
    WAIT_UNTIL(lab_has("done"));
    lab_freeze(false);
    g_autoptr(Program) expected = program_run(ARGV("seq", "150000"), NULL);
    ck_assert(g_str_equal(attempt_join(attempt)->out->str, expected->out));
}

START_TEST(a_run_goes_on_when_its_output_cannot_be_kept)
{
    lab_write("output", "a file in the folder's place", 0600);
    assert_prints(run("command = \"echo fine\";"), "fine\n");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("output");
    TCase *tests = lab_case(suite, "output");
    tcase_add_test(tests, keeps_streams_and_lines_apart);
    tcase_add_test(tests, loses_nothing_that_was_written_just_before_the_end);
    tcase_add_test(tests, output_just_after_the_main_process_is_the_runs);
    tcase_add_test(tests, a_frozen_daemon_holds_up_no_run_and_loses_no_line);
    tcase_add_test(tests, a_run_goes_on_when_its_output_cannot_be_kept);
    tcase_add_test(tests, marks_the_cut_and_logs_the_last_lines);
    tcase_add_test(tests, fifty_megabytes_without_a_newline_leave_memory_flat);
    tcase_add_test(tests, a_background_process_lives_on_and_is_logged);
    tcase_add_test(tests, a_flooding_background_process_holds_up_neither_its_run_nor_the_end);
    return suite;
}
