/* What is kept of a run's output, and how it is shown. */
#include "fixture.h"

static const char config[] =
    "tasks = (\n"
    " { name = \"long\"; output_limit = \"1K\";\n"
    "   command = \"seq 300000; echo cause >&2; " AT_GATE "; seq 400; exit 1\"; },\n"
    " { name = \"cut\"; keep_output = \"64K\"; output_limit = 0; command = \"seq 700000\"; },\n"
    " { name = \"unkept\"; keep_output = 0; output_limit = 0; command = \"seq 700000\"; },\n"
    " { name = \"merged\"; merge_stderr = true;\n"
    "   command = \"for i in 1 3 5 7; do echo $i; echo $((i + 1)) >&2; done\"; },\n"
    " { name = \"bar\"; command = \"printf '10%%\\\\r\\\\033[32m20%%\\\\033[0m'; " AT_GATE
    "; echo\"; },\n"
    " { name = \"moody\"; command = \"test ! -e @DIR@/sad\"; });\n";

static const char *counted_to(struct rig *rig, const char *last)
{
    g_autofree char *command = g_strconcat("seq ", last, NULL);
    return shell(rig, command)->out;
}

/* Only so is its one line of standard error sure to be read before its last lines. */
static void run_long(struct rig *rig)
{
    const char *id = id_from(rig, rig_ctl_ok(rig, "run", "long"));
    WAIT_UNTIL(*rig_ctl_ok(rig, "logs", id, "--stderr"));
    rig_open_gate(rig, "gate");
    assert_fails(rig, 1, "", "wait", id);
}

START_TEST(all_of_it_is_kept_by_stream_and_time)
{
    g_autoptr(Rig) rig = started(config);
    run_long(rig);
    rig_restart(rig);
    ck_assert(g_str_equal(rig_ctl_ok(rig, "logs", "long", "--stdout"),
                          counted_to(rig, "300000; seq 400")));
    ck_assert_str_eq(rig_ctl_ok(rig, "logs", "long", "--stderr"), "cause\n");
    ck_assert_str_eq(rig_ctl_ok(rig, "logs", "long", "-n", "2"), "399\n400\n");
    ck_assert_str_eq(rig_ctl_ok(rig, "logs", "long", "-n", "0"), "");
    assert_matches(rig_ctl_ok(rig, "logs", "long", "--stderr", "-tn1"),
                   "\\A20[0-9-]+ [0-9:]{8}\\.[0-9]{3} cause\n\\z");
    json_t *lines = rig_ctl_json(rig, "logs", "long", "--stderr");
    ck_assert_uint_eq(json_array_size(lines), 1);
    ck_assert_str_eq(field_text(json_array_get(lines, 0), "stream"), "stderr");
    assert_fails(rig, 2, "not both", "logs", "long", "--stdout", "--stderr");
}
END_TEST

START_TEST(past_keep_output_the_cut_is_marked_but_a_waiter_gets_it_all)
{
    g_autoptr(Rig) rig = started(config);
    const char *all = counted_to(rig, "700000");
    ck_assert(g_str_equal(rig_ctl_ok(rig, "run", "cut", "--wait"), all));
    struct program *logs = rig_ctl(rig, "logs", "cut");
    assert_ended(logs, 0, "MB of output were not kept here");
    ck_assert(g_str_has_prefix(logs->out, "1\n2\n") && g_str_has_suffix(logs->out, "\n700000\n"));
    ck_assert_uint_lt(logs->out_length, 100000);

    ck_assert(g_str_equal(rig_ctl_ok(rig, "run", "unkept", "--wait"), all));
    rig_restart(rig);
    logs = rig_ctl(rig, "logs", "unkept");
    assert_ended(logs, 0, "only the end of this output was kept");
    ck_assert(g_str_has_suffix(all, logs->out) && logs->out_length > 8000);
    ck_assert_str_eq(rig_ctl_ok(rig, "logs", "unkept", "-n", "1"), "700000\n");
}
END_TEST

START_TEST(a_file_that_cannot_be_written_costs_neither_the_run_nor_its_waiter)
{
    g_autoptr(Rig) rig = started(config);
    assert_ended(shell(rig, "touch state/output"), 0, "");
    const char *out = rig_ctl_ok(rig, "submit", "--wait", "seq", "700000");
    ck_assert(g_str_equal(out, counted_to(rig, "700000")));
    rig_wait(rig, "event=output line=700000");
    ck_assert_uint_eq(rig_count(rig, "event=output line~'not kept'"), 0);
}
END_TEST

START_TEST(a_follower_gets_the_last_of_a_burst_past_the_limit_while_the_run_goes_on)
{
    g_autoptr(Rig) rig = started(config);
    struct program *run = rig_ctl_start(
        rig, NULL, ARGV("submit", "--wait", "sh", "-c", "seq 300000; flock -s gate true"));
    WAIT_UNTIL(program_poll(run) || g_str_has_suffix(run->out, "\n300000\n"));
    rig_open_gate(rig, "gate");
    assert_ended(run, 0, "");
}
END_TEST

START_TEST(merged_streams_keep_their_order)
{
    g_autoptr(Rig) rig = started(config);
    ck_assert_str_eq(rig_ctl_ok(rig, "run", "merged", "--wait"), "1\n2\n3\n4\n5\n6\n7\n8\n");
}
END_TEST

START_TEST(a_running_job_looks_as_on_a_terminal)
{
    g_autoptr(Rig) rig = started(config);
    const char *id = id_from(rig, rig_ctl_ok(rig, "run", "bar"));
    WAIT_UNTIL(g_str_equal(rig_ctl_ok(rig, "logs", id), "20%"));
    assert_has(on_terminal(rig, "tpoolctl logs bar --no-pager"), "\033[32m20%\033[0m\r\n");
    rig_open_gate(rig, "gate");
    assert_has(on_terminal(rig, "tpoolctl run bar --wait"), "\033[32m20%\033[0m");
}
END_TEST

START_TEST(a_terminal_gets_a_pager_which_may_be_left_early)
{
    g_autoptr(Rig) rig = started(config);
    run_long(rig);
    const char *paged = on_terminal(rig, "PAGER='sed s/^/paged:/' tpoolctl logs long -n 1");
    assert_matches(paged, "^paged:400\r\npaged:.*finished long");
    ck_assert_str_eq(on_terminal(rig, "PAGER='head -1' tpoolctl logs long; echo $?"), "1\r\n0\r\n");
    assert_lacks(on_terminal(rig, "PAGER='sed s/^/paged:/' tpoolctl logs long -n 1 | cat"),
                 "paged");
}
END_TEST

START_TEST(show_tells_how_a_task_usually_goes)
{
    g_autoptr(Rig) rig = started(config);
    assert_lacks(rig_ctl_ok(rig, "show", "moody"), "Succeeded");
    for (int i = 0; i < 3; i++)
        rig_ctl_ok(rig, "run", "moody", "--wait");
    rig_write(rig, "sad", "");
    rig_ctl(rig, "run", "moody", "--wait");
    const char *shown = rig_ctl_ok(rig, "show", "moody");
    assert_has(shown, "Succeeded: 75%: 3 of the last 4 attempts");
    assert_matches(shown, "Usually: takes [0-9.]+(us|ms|s)$");
    assert_matches(shown, "Trend: [▁-█]{3}✗ ");
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("logs", all_of_it_is_kept_by_stream_and_time,
                    past_keep_output_the_cut_is_marked_but_a_waiter_gets_it_all,
                    a_file_that_cannot_be_written_costs_neither_the_run_nor_its_waiter,
                    a_follower_gets_the_last_of_a_burst_past_the_limit_while_the_run_goes_on,
                    merged_streams_keep_their_order, a_running_job_looks_as_on_a_terminal,
                    a_terminal_gets_a_pager_which_may_be_left_early,
                    show_tells_how_a_task_usually_goes);
}
