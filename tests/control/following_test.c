/* Clients that follow runs, through restarts and crashes of the daemon. */
#include "fixture.h"

#include <signal.h>

#define TWO_HALVES "echo one; printf ha; " AT_GATE "; echo lf; echo bad >&2; "

static const char config[] =
    "pools = ({ name = \"four\"; core = 4; });\n"
    "tasks = ({ name = \"halves\"; command = \"" TWO_HALVES "touch @DIR@/ended; exit 7\"; },\n"
    "  { name = \"count\"; command = \"echo run $TPOOLD_RUN\"; });\n";

static void await_output(struct program *client, const char *text)
{
    WAIT_UNTIL(program_poll(client) || strstr(client->out, text));
}

enum { RESTART, CRASH, CRASH_AND_END_MEANWHILE, OUTAGE_COUNT };

static void open_gate_through(struct rig *rig, int outage)
{
    if (outage == RESTART)
        rig_restart(rig);
    else
        rig_kill(rig);
    if (outage == CRASH_AND_END_MEANWHILE) {
        rig_open_gate(rig, "gate");
        WAIT_UNTIL(g_file_test(rig_path(rig, "ended"), G_FILE_TEST_EXISTS));
    }
    if (outage != RESTART)
        rig_start(rig);
    if (outage != CRASH_AND_END_MEANWHILE)
        rig_open_gate(rig, "gate");
}

START_TEST(each_client_gets_every_byte_once_and_the_true_status)
{
    g_autoptr(Rig) rig = started(config);
    struct program *run = rig_ctl_start(rig, NULL, ARGV("run", "halves", "--wait"));
    await_output(run, "ha");
    const char *id = rig_values(rig, "run", "event=started run=%" G_GINT64_FORMAT,
                                field_number(rig_wait(rig, "event=output line=one"), "run"));
    struct program *wait = rig_ctl_start(rig, NULL, ARGV("wait", "--output", id));
    struct program *logs = rig_ctl_start(rig, NULL, ARGV("logs", "-f", "halves"));
    await_output(wait, "one");
    await_output(logs, "one");

    open_gate_through(rig, _i);
    assert_ended(run, 7, "bad\n");
    assert_ended(wait, 7, "bad\n");
    ck_assert_str_eq(run->out, "one\nhalf\n");
    ck_assert_str_eq(wait->out, "one\nhalf\n");
    WAIT_UNTIL(program_poll(logs) || strstr(logs->err, "exit status 7"));
    assert_matches(logs->out, "\\Aone\n(half\nbad|bad\nhalf)\n\\z");

    rig_stop(rig);
    assert_ended(logs, 69, "the daemon has stopped");
}
END_TEST

START_TEST(a_batch_prints_whole_lines_once)
{
    g_autoptr(Rig) rig = started(config);
    struct program *batch = rig_ctl_start(rig,
                                          "echo early; exit 3\n"
                                          "printf a; flock -s gate true; echo b\n"
                                          "printf c; flock -s gate true; echo d; touch ended\n",
                                          ARGV("submit", "--batch", "--output", "-p", "four"));
    rig_wait_nth(rig, 3, "event=started");
    WAIT_UNTIL(program_poll(batch) || strstr(batch->err, "status 3"));
    open_gate_through(rig, _i);
    assert_ended(batch, 1, "2 ok, 1 failed");
    assert_matches(batch->out, "\\Aearly\n(ab\ncd|cd\nab)\n\\z");
    assert_lacks(strstr(batch->err, "status 3") + 1, "status 3");
}
END_TEST

START_TEST(output_that_neither_a_file_nor_a_daemon_took_is_no_success)
{
    g_autoptr(Rig) rig = started(config);
    rig_write(rig, "state/output", "in the folder's way");
    struct program *run = rig_ctl_start(
        rig, NULL,
        ARGV("submit", "--wait", "sh", "-c", "echo one; flock -s gate echo two; touch ended"));
    await_output(run, "one");
    kill(run->pid, SIGSTOP);
    open_gate_through(rig, CRASH_AND_END_MEANWHILE);
    rig_wait(rig, "event=finished result=ok");
    kill(run->pid, SIGCONT);
    assert_ended(run, 1, "some of its output did not get here");
    ck_assert_str_eq(run->out, "one\n");
}
END_TEST

START_TEST(a_follower_of_a_task_misses_no_run_while_it_is_cut_off)
{
    g_autoptr(Rig) rig = started(config);
    rig_ctl_ok(rig, "run", "count", "--wait");
    g_autoptr(GString) expected = g_string_new(rig_ctl_ok(rig, "run", "count", "--wait"));
    struct program *logs = rig_ctl_start(rig, NULL, ARGV("logs", "-f", "count"));
    WAIT_UNTIL(program_poll(logs) || strstr(logs->err, "finished"));
    kill(logs->pid, SIGSTOP);
    rig_restart(rig);
    for (int i = 0; i < 3; i++)
        g_string_append(expected, rig_ctl_ok(rig, "run", "count", "--wait"));
    kill(logs->pid, SIGCONT);
    const char *last = rig_ctl_ok(rig, "run", "count", "--wait");
    await_output(logs, last);
    ck_assert_str_eq(logs->out, g_string_append(expected, last)->str);
}
END_TEST

START_TEST(submissions_go_to_the_next_daemon_and_run_once)
{
    g_autoptr(Rig) rig = started(config);
    assert_ended(shell(rig, "for i in {1..5}; do tpoolctl restart >/dev/null; done & "
                            "n=0; while kill -0 $! 2>/dev/null; do n=$((n + 1)); "
                            "tpoolctl submit --wait sh -c \"echo $n | tee -a ran\" >>told || exit;"
                            "done; seq $n | cmp - ran && cmp ran told"),
                 0, "");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = SUITE_OF("following", output_that_neither_a_file_nor_a_daemon_took_is_no_success,
                            a_follower_of_a_task_misses_no_run_while_it_is_cut_off,
                            submissions_go_to_the_next_daemon_and_run_once);
    TCase *outages = tcase_create("outages");
    tcase_add_loop_test(outages, each_client_gets_every_byte_once_and_the_true_status, 0,
                        OUTAGE_COUNT);
    tcase_add_loop_test(outages, a_batch_prints_whole_lines_once, 0, OUTAGE_COUNT);
    suite_add_tcase(suite, outages);
    return suite;
}
