#include "lab.h"

#include "output/lines.h"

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

static void rejoin(void *text, enum output_stream stream, const char *line, size_t length,
                   bool is_partial)
{
    (void)stream;
    if (length > OUTPUT_LINE_MAX || !g_utf8_validate_len(line, length, NULL))
        ck_abort_msg("a piece of %zu bytes is too long or splits a character", length);
    g_string_append(g_string_append_len(text, line, length), is_partial ? "" : "\n");
}

START_TEST(any_chunks_give_back_the_same_text)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) text = g_string_new(NULL);
    for (int line = 0; line < 300; line++) {
        size_t end = text->len + g_rand_int_range(random, 0, 3) * (OUTPUT_LINE_MAX - 3) +
                     g_rand_int_range(random, 0, 8);
        while (text->len < end)
            g_string_append(text, ARGV("a", "é", "€", "😀")[g_rand_int_range(random, 0, 4)]);
        g_string_append_c(text, '\n');
    }

    g_autoptr(GString) rejoined = g_string_new(NULL);
    struct output output = { .sink = rejoin, .context = rejoined, .limit = text->len };
    for (size_t done = 0, size; done < text->len; done += size) {
        size = g_rand_int_range(random, 1, g_rand_boolean(random) ? 10 : 10000);
        size = MIN(size, text->len - done);
        output_write(&output, STREAM_STDOUT, text->str + done, size);
    }
    output_flush(&output);
    ck_assert(g_string_equal(rejoined, text));
}

START_TEST(marks_the_cut_and_logs_the_last_lines)
{
    struct attempt *attempt = run("exec = [\"seq\", \"1000\", \"1999\"]; output_limit = \"1K\";");
    g_autoptr(Program) expected =
        program_run(ARGV("sh", "-c", "seq 1000 1203; seq 1980 1999"), NULL);
    assert_prints(attempt, expected->out);
    ck_assert_str_eq(attempt->err->str,
                     "[tpoold: output cut at the output_limit of 1024 bytes; the task runs on]\n"
                     "[tpoold: 3880 bytes left out; the last lines follow]\n");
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
    WAIT_UNTIL(lab_heard("output cut"));

    lab_restart(BUILD_DIR);
    ck_assert(lab_heard("the last lines follow]\nt 1 y\n"));
    pid_t flooder = g_ascii_strtoll(lab_read("pid"), NULL, 10);
    WAIT_UNTIL(!process_is_alive(flooder));
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("output");
    TCase *tests = lab_case(suite, "output");
    tcase_add_test(tests, keeps_streams_and_lines_apart);
    tcase_add_test(tests, loses_nothing_that_was_written_just_before_the_end);
    tcase_add_test(tests, any_chunks_give_back_the_same_text);
    tcase_add_test(tests, marks_the_cut_and_logs_the_last_lines);
    tcase_add_test(tests, fifty_megabytes_without_a_newline_leave_memory_flat);
    tcase_add_test(tests, a_background_process_lives_on_and_is_logged);
    tcase_add_test(tests, a_flooding_background_process_holds_up_neither_its_run_nor_the_end);
    return suite;
}
