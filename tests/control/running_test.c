/* run, submit, wait, cancel and retry. */
#include "fixture.h"

#include <signal.h>

static const char config[] =
    "pools = ({ name = \"one\"; core = 1; queue_size = 1; }, { name = \"submitted\"; core = 2; },\n"
    "  { name = \"newest\"; core = 1; queue_size = 1; on_reject = \"discard_oldest\"; },\n"
    "  { name = \"outside\"; core = 1; queue = \"direct\"; on_reject = \"caller_runs\"; });\n"
    "tasks = (\n"
    " { name = \"both\"; command = \"echo out; echo err >&2; printf tail; exit 7\"; },\n"
    " { name = \"flaky\"; retries = 1; retry_delay = \"1ms\";\n"
    "   command = \"echo try $TPOOLD_ATTEMPT; test $TPOOLD_ATTEMPT = 2\"; },\n"
    " { name = \"lone\"; overlap = \"skip\"; command = \"" AT_GATE "\"; });\n";

#define BLOCKED "flock", "-s", "gate", "true"

static struct program *batch(struct rig *rig, const char *lines, const char *option)
{
    return rig_ctl_run(rig, lines, ARGV("submit", "--batch", "--pool", "one", option));
}

START_TEST(run_wait_gives_the_output_and_the_status)
{
    g_autoptr(Rig) rig = started(config);
    struct program *run = rig_ctl(rig, "run", "both", "--wait");
    ck_assert_str_eq(run->out, "out\ntail");
    assert_ended(run, 7, "err\n");
    ck_assert_str_eq(rig_ctl_ok(rig, "run", "--wait", "flaky"), "try 1\ntry 2\n");

    json_t *outcome = rig_parse(rig, rig_ctl(rig, "run", "both", "--wait", "--json")->out);
    ck_assert_str_eq(field_text(outcome, "result"), "failed");
    ck_assert_str_eq(field_text(outcome, "stderr"), "err\n");
    assert_matches(field_text(outcome, "origin"), "^user .*, pid [0-9]+$");

    rig_ctl_ok(rig, "run", "lone");
    assert_fails(rig, 75, "lone", "run", "lone", "--wait");
    assert_fails(rig, 1, "no task named", "run", "nope");
}
END_TEST

START_TEST(the_client_that_started_a_run_gets_all_its_output_and_the_log_does_not)
{
    g_autoptr(Rig) rig = started(config);
    g_autoptr(Program) direct = program_run(ARGV("seq", "-f", "%0999g", "3000"), NULL);
    struct program *run = rig_ctl(rig, "submit", "--wait", "--", "seq", "-f", "%0999g", "3000");
    assert_ended(run, 0, "");
    ck_assert(g_str_equal(run->out, direct->out));
    rig_wait(rig, "event=output line~'output cut'");
}
END_TEST

START_TEST(output_that_was_lost_on_the_way_is_no_success)
{
    g_autoptr(Rig) rig = started(config);
    rig_close_gate(rig, "reader");
    g_autoptr(Program) pipeline = program_start(
        ARGV("bash", "-c",
             "set -o pipefail; \"$0\" submit --socket \"$1\" --wait -- head -c 100M /dev/zero |"
             " flock -s \"$2\" cat >/dev/null",
             TPOOLCTL, rig->socket, rig_path(rig, "reader")),
        NULL);
    rig_wait(rig, "event=finished result=ok");
    rig_open_gate(rig, "reader");
    ck_assert_int_eq(program_wait(pipeline), 1);
    ck_assert_ptr_nonnull(strstr(pipeline->err, "some of its output did not get here"));
}
END_TEST

START_TEST(submit_runs_in_the_callers_surroundings)
{
    g_autoptr(Rig) rig = started(config);
    struct program *run = shell(rig, "mkdir $'d\\xff' && cd $'d\\xff' && umask 027 && V=$'v\\xfe' "
                                     "tpoolctl submit --wait sh -c 'umask; printf \"%s|\" "
                                     "\"${PWD##*/}\" \"$V\" \"$@\"' sh $'\\xfd' '' --json -- -x");
    ck_assert_str_eq(run->out, "0027\nd\xff|v\xfe|\xfd||--json|--|-x|");
    ck_assert_str_eq(rig_ctl_ok(rig, "submit", "--wait", "--", "echo", "--wait"), "--wait\n");
    assert_fails(rig, 127, "no-such-program", "submit", "--wait", "no-such-program");
    assert_fails(rig, 128 + SIGUSR1, "USR1", "submit", "--wait", "sh", "-c", "kill -USR1 $$");
    assert_fails(rig, 128 + SIGTERM, "time", "submit", "--wait", "--timeout", "10ms", BLOCKED);
    assert_fails(rig, 1, "no pool named", "submit", "--pool", "nope", "true");
}
END_TEST

START_TEST(submit_can_be_put_off)
{
    g_autoptr(Rig) rig = started(config);
    submitted(rig, "--at", "2100-01-01T00:00:00Z", "--priority", "-3", "true");
    json_t *run = json_array_get(rig_ctl_json(rig, "runs"), 0);
    ck_assert_int_eq(field_number(run, "not_before_usec"), 4102444800 * USEC_SEC);
    ck_assert_int_eq(field_number(run, "priority"), -3);

    usec_t before = g_get_real_time();
    json_t *outcome =
        rig_parse(rig, rig_ctl_ok(rig, "submit", "--json", "-w", "--delay=50ms", "true"));
    ck_assert_int_ge(field_number(outcome, "started_usec"), before + 49 * USEC_MS);
}
END_TEST

START_TEST(a_time_of_day_is_the_next_one)
{
    g_autoptr(Rig) rig = started(config);
    g_autoptr(GDateTime) earlier =
        g_date_time_new_from_unix_utc(g_get_real_time() / USEC_SEC - 3600);
    g_autofree char *command = g_date_time_format(earlier, "TZ=UTC tpoolctl submit --at %T true");
    assert_ended(shell(rig, command), 0, "");
    ck_assert_int_eq(field_number(json_array_get(rig_ctl_json(rig, "runs"), 0), "not_before_usec"),
                     g_date_time_to_unix(earlier) * USEC_SEC + USEC_DAY);
}
END_TEST

START_TEST(a_rejection_exits_75_whenever_it_comes)
{
    g_autoptr(Rig) rig = started(config);
    submitted(rig, "--pool", "one", BLOCKED);
    submitted(rig, "--pool", "one", "true");
    assert_fails(rig, 75, "from pool one: abort", "submit", "--pool", "one", "true");

    submitted(rig, "--pool", "newest", BLOCKED);
    struct program *older = rig_ctl_start(rig, NULL, ARGV("submit", "-p", "newest", "-w", "true"));
    WAIT_UNTIL(field_number(named(rig_ctl_json(rig, "pools"), "newest"), "queued") == 1);
    submitted(rig, "--pool", "newest", "true");
    assert_ended(older, 75, "discard_oldest");
}
END_TEST

START_TEST(caller_runs_holds_its_client)
{
    g_autoptr(Rig) rig = started(config);
    submitted(rig, "--pool", "outside", BLOCKED);
    submitted(rig, "--pool", "outside", "sh", "-c", "sleep 0.05; echo done >result; exit 1");
    ck_assert_str_eq(rig_read(rig, "result"), "done\n");
}
END_TEST

START_TEST(wait_knows_a_run_before_during_and_long_after_its_end)
{
    g_autoptr(Rig) rig = started(config);
    const char *held = submitted(rig, "sh", "-c", "flock -s gate true; exit 4");
    const char *fine = submitted(rig, "echo", "hello");
    struct program *waiter = rig_ctl_start(rig, NULL, ARGV("wait", fine, held));
    rig_ctl_ok(rig, "wait", fine);
    ck_assert(!program_poll(waiter));
    rig_open_gate(rig, "gate");
    assert_ended(waiter, 4, held);
    assert_ended(shell(rig, "for i in {1..20}; do id=$(tpoolctl submit sh -c \"exit $i\"); "
                            "tpoolctl wait $id; test $? = $i || exit; done"),
                 0, "");

    rig_stop(rig);
    rig_start(rig);
    assert_fails(rig, 4, held, "wait", held);
    ck_assert_str_eq(rig_ctl_ok(rig, "wait", "--output", fine), "hello\n");
    ck_assert_str_eq(field_text(json_array_get(rig_ctl_json(rig, "wait", fine), 0), "result"),
                     "ok");
    assert_fails(rig, 1, "no run 999999", "wait", "999999");
}
END_TEST

START_TEST(after_follows_a_run_whether_or_not_it_has_ended)
{
    g_autoptr(Rig) rig = started(config);
    const char *good = submitted(rig, BLOCKED);
    const char *bad = submitted(rig, "flock", "-s", "gate", "false");
    const char *after_good = submitted(rig, "--after", good, "true");
    const char *after_bad = submitted(rig, "--after", bad, "touch", "ran");
    ck_assert_str_eq(field_text(json_array_get(rig_ctl_json(rig, "runs"), 2), "state"), "after");
    rig_open_gate(rig, "gate");
    rig_ctl_ok(rig, "wait", after_good);
    assert_fails(rig, 1, "skipped", "wait", after_bad);

    rig_ctl_ok(rig, "submit", "--wait", "--after", good, "true");
    assert_fails(rig, 1, "did not succeed", "submit", "--after", bad, "touch", "ran");
    assert_fails(rig, 1, "did not succeed", "submit", "--after", after_bad, "touch", "ran");
    assert_fails(rig, 1, "no run 999999", "submit", "--after", "999999", "touch", "ran");
    ck_assert(!g_file_test(rig_path(rig, "ran"), G_FILE_TEST_EXISTS));
    assert_ended(shell(rig,
                       "id=$(tpoolctl submit true); for i in {1..20}; do "
                       "id=$(tpoolctl submit --after $id true) || exit; done; tpoolctl wait $id"),
                 0, "");
}
END_TEST

START_TEST(after_knows_that_a_batch_failed_before_a_restart)
{
    g_autoptr(Rig) rig = started(config);
    struct program *ctl =
        rig_ctl_run(rig, "true\ntrue\n", ARGV("submit", "--batch", "--delay", "1h"));
    const char *batch = id_from(rig, ctl->out);
    g_autofree char *first = g_strdup_printf("%lld", strtoll(batch, NULL, 10) + 1);
    rig_ctl_ok(rig, "cancel", first);

    rig_ctl_ok(rig, "restart", "--wait");
    assert_fails(rig, 1, "did not succeed", "submit", "--after", batch, "true");
    rig_ctl_ok(rig, "retry", "--wait", first);
    rig_ctl_ok(rig, "submit", "--after", batch, "true");
}
END_TEST

START_TEST(a_batch_outgrows_its_queue_and_can_be_retried)
{
    g_autoptr(Rig) rig = started(config);
    g_autoptr(GString) lines = g_string_new("test -e fixed && echo mended >>log\n");
    for (int i = 0; i < 50; i++)
        g_string_append(lines, "echo once >>log\n");
    struct program *run = batch(rig, lines->str, "--wait");
    assert_ended(run, 1, "50 ok, 1 failed");
    assert_lacks(run->err, "\r");
    const char *id = id_from(rig, run->out);
    assert_fails(rig, 1, "50 ok, 1 failed", "wait", id);
    ck_assert_uint_eq(json_array_size(rig_ctl_json(rig, "history", id)), 51);
    assert_has(rig_ctl_ok(rig, "history", id, "--failed"), "test -e fixed");

    rig_write(rig, "fixed", "");
    json_t *outcome = json_array_get(rig_ctl_json(rig, "retry", "--wait", id), 0);
    ck_assert_int_eq(field_number(json_object_get(outcome, "counts"), "ok"), 51);
    ck_assert_uint_eq(strlen(rig_read(rig, "log")), 50 * strlen("once\n") + strlen("mended\n"));
    assert_fails(rig, 1, "succeeded", "retry", id);
    rig_ctl_ok(rig, "submit", "--wait", "--after", id, "true");
}
END_TEST

START_TEST(a_batch_shows_output_or_progress)
{
    g_autoptr(Rig) rig = started(config);
    ck_assert_str_eq(batch(rig, "echo a\necho b\n", "--output")->out, "a\nb\n");
    rig_write(rig, "lines", "until grep -q '[01]/2' screen; do sleep 0.01; done\ntrue\n");
    const char *screen = shell(rig, "script -qfc 'tpoolctl submit --batch -w <lines' screen")->out;
    assert_matches(screen, "\\[[#.]+\\] [01]/2");
    assert_has(screen, "2 ok");
    assert_ended(batch(rig, "# nothing\n", NULL), 1, "no commands");
}
END_TEST

START_TEST(fail_fast_and_cancel_end_a_batch_early)
{
    g_autoptr(Rig) rig = started(config);
    const char *id =
        id_from(rig, batch(rig, "false\nflock -s gate true\nfalse\n", "--fail-fast")->out);
    assert_fails(rig, 1, "1 failed, 2 cancelled", "wait", id);

    id = id_from(rig, batch(rig, "flock -s gate true\ntrue\ntrue\ntrue\n", NULL)->out);
    assert_has(rig_ctl_ok(rig, "cancel", id), "4 runs");
    assert_fails(rig, 1, "4 cancelled", "wait", id);
    assert_fails(rig, 1, "already ended", "cancel", id);
}
END_TEST

START_TEST(hanging_up_only_detaches)
{
    g_autoptr(Rig) rig = started(config);
    struct program *client = rig_ctl_start(rig, "flock -s gate true\ntrue\ntrue\n",
                                           ARGV("submit", "--batch", "--wait", "-p", "one"));
    WAIT_UNTIL(!program_poll(client) && *client->out);
    kill(client->pid, SIGKILL);
    program_wait(client);
    rig_open_gate(rig, "gate");
    rig_ctl_ok(rig, "wait", id_from(rig, client->out));
}
END_TEST

START_TEST(a_cancelled_run_never_passes_for_a_success)
{
    g_autoptr(Rig) rig = started(config);
    const char *id = submitted(rig, "sh", "-c", "trap 'exit 0' TERM; echo up; flock -s gate true");
    rig_wait(rig, "event=output line=up");
    assert_fails(rig, 1, "has not ended", "retry", id);
    assert_fails(rig, 2, "\"x\" is not a run", "cancel", id, "x");
    ck_assert_uint_eq(json_array_size(rig_ctl_json(rig, "runs")), 1);
    rig_ctl_ok(rig, "cancel", id);
    assert_fails(rig, 1, "cancelled", "wait", id);

    rig_open_gate(rig, "gate");
    ck_assert_str_eq(rig_ctl_ok(rig, "retry", "--output", id), "up\n");
    id = id_from(rig, rig_ctl_ok(rig, "run", "both"));
    rig_ctl(rig, "wait", id);
    assert_fails(rig, 7, "attempt 2", "retry", "--wait", id);
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("running", run_wait_gives_the_output_and_the_status,
                    the_client_that_started_a_run_gets_all_its_output_and_the_log_does_not,
                    output_that_was_lost_on_the_way_is_no_success,
                    submit_runs_in_the_callers_surroundings, submit_can_be_put_off,
                    a_time_of_day_is_the_next_one, a_rejection_exits_75_whenever_it_comes,
                    caller_runs_holds_its_client,
                    wait_knows_a_run_before_during_and_long_after_its_end,
                    after_follows_a_run_whether_or_not_it_has_ended,
                    after_knows_that_a_batch_failed_before_a_restart,
                    a_batch_outgrows_its_queue_and_can_be_retried, a_batch_shows_output_or_progress,
                    fail_fast_and_cancel_end_a_batch_early, hanging_up_only_detaches,
                    a_cancelled_run_never_passes_for_a_success);
}
