/* The commands that only look. */
#include "fixture.h"

static const char config[] =
    "pools = ({ name = \"io\"; core = 1; max = 1; queue_size = 1; });\n"
    "tasks = (\n"
    " { name = \"slow\"; pool = \"io\"; overlap = \"allow\"; command = \"echo early; " AT_GATE
    "; echo late\"; },\n"
    " { name = \"bad\"; command = \"echo oops >&2; exit 3\"; env = [\"KEY=secret-value\"]; },\n"
    " { name = \"nightly\"; cron = \"30 2 * * *\"; timezone = \"Asia/Tokyo\"; exec = [\"true\"];\n"
    "   description = \"Räumt auf\"; },\n"
    " { name = \"hourly\"; fixed_rate = \"1h\"; initial_delay = \"1h\"; exec = [\"true\"]; },\n"
    " { name = \"off\"; enabled = false; cron = \"@daily\"; exec = [\"true\"]; },\n"
    " { name = \"nasty\"; command = \"printf 'a\\\\033[2Jb\\\\377\\\\n'\"; }\n"
    ");\n";

START_TEST(status_and_lists_show_a_full_pool)
{
    g_autoptr(Rig) rig = started(config);
    const char *first = id_from(rig, rig_ctl_ok(rig, "run", "slow"));
    rig_wait(rig, "event=started task=slow");
    rig_ctl_ok(rig, "run", "slow");
    assert_fails(rig, 75, "rejected slow", "run", "slow");

    const char *screen = rig_ctl_ok(rig, "status");
    assert_has(screen, "Runs: 1 running, 1 waiting");
    assert_matches(screen, "^io +running +1 +1 \\(1-1\\) +1/1 +0 +1 +abort$");
    assert_lacks(screen, "\033");
    json_t *status = rig_ctl_json(rig, "status");
    ck_assert_int_eq(field_number(status, "tasks"), 6);
    ck_assert_int_eq(field_number(status, "pid"), rig->daemon->pid);
    ck_assert_int_eq(field_number(json_object_get(status, "counts"), "dropped"), 1);
    ck_assert_int_eq(field_number(named(rig_ctl_json(rig, "pools"), "io"), "queued"), 1);

    json_t *runs = rig_ctl_json(rig, "runs");
    ck_assert_uint_eq(json_array_size(runs), 2);
    ck_assert_int_eq(field_number(json_array_get(runs, 0), "run"),
                     g_ascii_strtoll(first, NULL, 10));
    ck_assert_str_eq(field_text(json_array_get(runs, 1), "state"), "queued");
    assert_matches(rig_ctl_ok(rig, "runs"), " io +running .* slow$");
    assert_fails(rig, 0, "there are more runs", "runs", "-n", "1");
    assert_matches(rig_ctl_ok(rig, "history", "slow"), "rejected .* pool io full: abort$");
    assert_has(rig_ctl_ok(rig, "metrics"), "tpoold_pool_rejected_total{pool=\"io\"} 1\n");
    ck_assert_uint_eq(json_array_size(json_object_get(rig_ctl_json(rig, "metrics"), "tasks")), 6);
}
END_TEST

START_TEST(tasks_and_show_explain_each_task)
{
    g_autoptr(Rig) rig = started(config);
    ck_assert_int_eq(rig_ctl(rig, "run", "--wait", "bad")->status, 3);
    ck_assert_str_eq(rig_ctl_ok(rig, "tasks", "--names"),
                     "slow\nbad\nnightly\nhourly\noff\nnasty\n");
    const char *table = rig_ctl_ok(rig, "tasks");
    assert_matches(table, "^bad +default +idle +- +(just now|\\S+ ago) +failed +-$");
    assert_matches(table, "^hourly +default +idle +in .* every 1h$");
    assert_matches(table, "^off +default +disabled");
    ck_assert_str_eq(field_text(named(rig_ctl_json(rig, "tasks"), "bad"), "last_result"), "failed");

    const char *shown = rig_ctl_ok(rig, "show", "bad");
    assert_has(shown, "it has no schedule");
    assert_has(shown, "command = \"echo oops >&2; exit 3\";");
    assert_has(shown, "status 3");
    assert_lacks(shown, "secret-value");
    assert_lacks(rig_ctl_ok(rig, "show", "bad", "--json"), "secret-value");
    assert_has(rig_ctl_ok(rig, "status", "nightly"), "nightly - Räumt auf");
    assert_has(rig_ctl_ok(rig, "show", "off"), "enabled = false");
    assert_fails(rig, 1, "no task named \"nope\"", "show", "nope");
}
END_TEST

START_TEST(what_a_reader_may_see_holds_no_command_or_output)
{
    g_autoptr(Rig) rig = started(config);
    rig_ctl(rig, "run", "--wait", "bad");
    rig_ctl_ok(rig, "submit", "--wait", "echo", "oops");
    for (const char *const *command = ARGV("status", "pools", "tasks", "metrics"); *command;
         command++)
        for (const char *const *word = ARGV("oops", "KEY", "secret"); *word; word++) {
            assert_lacks(rig_ctl_ok(rig, *command), *word);
            assert_lacks(rig_ctl_ok(rig, *command, "--json"), *word);
        }
}
END_TEST

START_TEST(next_follows_the_tasks_own_schedule)
{
    g_autoptr(Rig) rig = started(config);
    ck_assert_str_eq(rig_ctl_ok(rig, "next", "nightly", "--from", "2040-01-01 02:30", "-n", "2"),
                     "2040-01-02T02:30:00+09:00\n2040-01-03T02:30:00+09:00\n");
    json_t *times = rig_ctl_json(rig, "next", "hourly", "-n", "2");
    ck_assert_int_eq(field_number(json_array_get(times, 1), "time_usec") -
                         field_number(json_array_get(times, 0), "time_usec"),
                     USEC_HOUR);
    ck_assert_int_eq(rig_ctl(rig, "next", "bad")->status, 1);
}
END_TEST

START_TEST(history_filters)
{
    g_autoptr(Rig) rig = started(config);
    ck_assert_str_eq(rig_ctl_ok(rig, "history"), "No history.\n");
    ck_assert_str_eq(rig_ctl_ok(rig, "history", "bad", "--json"), "[]\n");
    rig_ctl(rig, "run", "--wait", "bad");
    rig_ctl_ok(rig, "run", "--wait", "nightly");

    ck_assert_uint_eq(json_array_size(rig_ctl_json(rig, "history", "--since", "1h ago")), 2);
    ck_assert_uint_eq(json_array_size(rig_ctl_json(rig, "history", "--since", "yesterday")), 2);
    ck_assert_uint_eq(json_array_size(rig_ctl_json(rig, "history", "--since=2999-01-01 00:00")), 0);
    json_t *failed = rig_ctl_json(rig, "history", "--failed");
    ck_assert_uint_eq(json_array_size(failed), 1);
    ck_assert_int_eq(field_number(json_array_get(failed, 0), "exit_status"), 3);
    struct program *newest = rig_ctl(rig, "history", "-n", "1");
    assert_has(newest->out, "nightly");
    assert_ended(newest, 0, "older entries");

    assert_fails(rig, 1, "no task named", "history", "nope");
    assert_fails(rig, 1, "no run 999999", "history", "999999");
    assert_fails(rig, 2, "--since", "history", "--since", "whenever");
}
END_TEST

START_TEST(logs_follow_a_run_from_its_first_line_to_its_end)
{
    g_autoptr(Rig) rig = started(config);
    assert_fails(rig, 0, "no output yet", "logs", "slow");
    const char *id = id_from(rig, rig_ctl_ok(rig, "run", "slow"));
    rig_wait(rig, "event=output line=early");
    ck_assert_str_eq(rig_ctl_ok(rig, "logs", id), "early\n");

    struct program *of_run = rig_ctl_start(rig, NULL, ARGV("logs", "-f", id));
    struct program *of_task = rig_ctl_start(rig, NULL, ARGV("logs", "-f", "slow"));
    WAIT_UNTIL(!program_poll(of_run) && *of_run->out && !program_poll(of_task) && *of_task->out);
    rig_open_gate(rig, "gate");
    ck_assert_int_eq(program_wait(of_run), 0);
    ck_assert_str_eq(of_run->out, "early\nlate\n");

    ck_assert_str_eq(rig_ctl_ok(rig, "logs", "slow"), "early\nlate\n");
    ck_assert_str_eq(rig_ctl_ok(rig, "logs", "-f", id), "early\nlate\n");
    ck_assert_str_eq(field_text(json_array_get(rig_ctl_json(rig, "logs", id), 1), "line"), "late");
    rig_ctl_ok(rig, "run", "slow");
    WAIT_UNTIL(!program_poll(of_task) && g_str_equal(of_task->out, "early\nlate\nearly\nlate\n"));

    assert_fails(rig, 1, "no task named", "logs", "nope");
    assert_fails(rig, 1, "no run 999999", "logs", "-f", "999999");
}
END_TEST

START_TEST(control_characters_never_reach_a_terminal)
{
    g_autoptr(Rig) rig = started(config);
    ck_assert_str_eq(rig_ctl_ok(rig, "run", "--wait", "nasty"), "a\033[2Jb\377\n");
    ck_assert_str_eq(rig_ctl_ok(rig, "logs", "--raw", "nasty"), "a\033[2Jb\377\n");
    ck_assert_str_eq(rig_ctl_ok(rig, "logs", "nasty"), "a\\x1b[2Jb\\xff\n");
    submitted(rig, "--delay", "1h", "echo", "\033[2J");
    rig_ctl(rig, "submit", "--wait", "false", "\033[2J");

    const char *screen =
        on_terminal(rig, "tpoolctl run --wait nasty; tpoolctl logs --raw nasty; tpoolctl runs; "
                         "tpoolctl history; tpoolctl history --json; tpoolctl logs nasty --json");
    assert_has(screen, "a\\x1b[2Jb");
    assert_lacks(screen, "\033[2J");
    assert_has(screen, "\033[1;31mfailed");
    assert_lacks(on_terminal(rig, "NO_COLOR=1 tpoolctl history"), "\033");
}
END_TEST

START_TEST(a_narrow_terminal_cuts_with_a_mark)
{
    g_autoptr(Rig) rig = started(config);
    submitted(rig, "--delay", "1h", "echo", "日本語日本語日本語日本語日本語日本語日本語 end");
    assert_has(on_terminal(rig, "stty cols 70; tpoolctl runs"), "…\r\n");
    assert_has(rig_ctl_ok(rig, "runs"), " end");
}
END_TEST

START_TEST(a_long_list_arrives_whole)
{
    g_autoptr(Rig) rig = started_with_tasks(1000);
    json_t *tasks = rig_ctl_json(rig, "tasks");
    ck_assert_uint_eq(json_array_size(tasks), 1000);
    ck_assert_str_eq(field_text(json_array_get(tasks, 999), "name"), "t999");
    ck_assert_str_eq(shell(rig, "tpoolctl metrics | grep -c '^tpoold_task_paused{.*} 0$'")->out,
                     "1000\n");
    ck_assert_str_eq(shell(rig, "tpoolctl metrics | sort | uniq -d")->out, "");
    assert_ended(shell(rig, "tpoolctl tasks >/dev/full"), 1, "cannot write the output");
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("looking", status_and_lists_show_a_full_pool, tasks_and_show_explain_each_task,
                    what_a_reader_may_see_holds_no_command_or_output,
                    next_follows_the_tasks_own_schedule, history_filters,
                    logs_follow_a_run_from_its_first_line_to_its_end,
                    control_characters_never_reach_a_terminal, a_narrow_terminal_cuts_with_a_mark,
                    a_long_list_arrives_whole);
}
