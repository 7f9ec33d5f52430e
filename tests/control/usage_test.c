/* The command line, a batch's input, completion, and the manuals. */
#include "fixture.h"

#include "control/request.h"
#include "ctl/batch_input.h"
#include "ctl/commands.h"

START_TEST(bad_usage_exits_2_without_asking_the_daemon)
{
    static const char *const cases[][2] = {
        { "frob", "unknown command" },
        { "status --frob", "--frob" },
        { "pools x", "unexpected argument \"x\"" },
        { "show", "needs TASK" },
        { "wait 0", "not a run" },
        { "runs -n x", "whole number" },
        { "pause", "a task or --pool" },
        { "pause a --pool b", "a task or --pool" },
        { "resize io", "--core, --max" },
        { "submit", "needs a command" },
        { "submit --batch true", "standard input" },
        { "submit --fail-fast true", "--batch" },
        { "submit --delay 5 true", "--delay" },
        { "submit --at 03/01/2027 true", "--at" },
        { "submit --at 2001-01-01T00:00 true", "has passed" },
        { "submit --at 2100-01-01T00:00 --delay 1s true", "not both" },
        { "edit --drop-in ../x", "plain name" },
    };
    g_autoptr(Rig) rig = rig_new();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) words = g_strsplit(cases[i][0], " ", 0);
        assert_ended(rig_ctl_run(rig, NULL, (const char *const *)words), 2, cases[i][1]);
    }
    ck_assert_str_eq(rig_ctl_ok(rig, "--version"), "tpoolctl " TPOOLD_VERSION "\n");
    assert_has(rig_ctl_ok(rig, "--help"), "  submit ");
    assert_has(rig_ctl_ok(rig, "submit", "--help"), "--fail-fast");
    ck_assert_str_eq(rig_ctl_ok(rig, "help", "logs"), rig_ctl_ok(rig, "logs", "-h"));
    assert_fails(rig, 69, "/elsewhere", "--socket", rig_path(rig, "elsewhere"), "tasks");
    ck_assert_str_eq(rig_ctl(rig, "tasks", "--json")->out, "");
}
END_TEST

START_TEST(a_value_may_be_joined_to_its_letter)
{
    g_autoptr(Rig) rig = started("pools = ({ name = \"io\"; });");
    ck_assert_str_eq(
        rig_ctl_ok(rig, "next", "-n1", "--cron", "@daily", "--zone", "UTC", "--from", "2030-01-01"),
        "2030-01-02T00:00:00+00:00\n");
    ck_assert_str_eq(rig_ctl_ok(rig, "submit", "--timeout", "1h", "-wpio", "sh", "-c",
                                "echo $TPOOLD_POOL $0", "-pio"),
                     "io -pio\n");
    assert_fails(rig, 2, "-n", "history", "-n");
}
END_TEST

/* The commands as JSON, or the error. */
static char *read_batch(const char *text, size_t length)
{
    g_autoptr(FILE) input = fmemopen((char *)text, length, "r");
    char *error = NULL;
    g_autoptr(json_t) commands = batch_read(input, &error);
    return commands ? json_dumps(commands, JSON_COMPACT) : error;
}

START_TEST(a_batch_reads_the_same_however_it_was_saved)
{
    static const char *const cases[][2] = {
        { "a\nb c\n", "[\"a\",\"b c\"]" },
        { "\xef\xbb\xbf"
          "a\r\n\r\n  # note\r\n \t\r\nb c",
          "[\"a\",\"b c\"]" },
        { "a\\\\\n\xff\n", "[\"a\\\\\\\\\",{\"base64\":\"/w==\"}]" },
        { "a\nb \\\n c\n", "line 2: a backslash" },
        { "a\rb\r", "line 1: a carriage return" },
        { "# note\ra\r", "line 1: a carriage return" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *read = read_batch(cases[i][0], strlen(cases[i][0]));
        assert_has(read, cases[i][1]);
    }
    g_autofree char *wide = read_batch("a\0\n\0", 4);
    assert_has(wide, "NUL");
}
END_TEST

START_TEST(a_batch_past_a_limit_is_refused)
{
    g_autoptr(Rig) rig = rig_new();
    assert_ended(shell(rig, "yes | tpoolctl submit --batch"), 1, "at most 32 MiB");
    assert_ended(shell(rig, "yes | head -n 1000001 | tpoolctl submit --batch"), 1, "line 1000001");
    assert_ended(shell(rig, "printf %131072s x | tpoolctl submit --batch"), 1, "131071 bytes");
}
END_TEST

START_TEST(bash_completes_commands_options_and_names)
{
    static const char *const cases[][2] = {
        { "res", "resume resize restart restore" },
        { "--json show b", "backup" },
        { "submit --fa", "--fail-fast" },
        { "submit -p i", "io" },
        { "pause --pool = i", "io" },
        { "resize --max 3 i", "io" },
        { "show backup b", "" },
        { "history --since b", "" },
        { "pause backup b", "backup" },
        { "cancel b", "backup" },
        { "cancel --pool i", "io" },
        { "simulate --fail b", "backup" },
        { "alerts --clear b", "backup" },
        { "retry 1", "1" },
    };
    g_autoptr(Rig) rig = started("pools = ({ name = \"io\"; });"
                                 "tasks = ({ name = \"backup\"; exec = [\"false\"]; });");
    assert_fails(rig, 1, "", "run", "--wait", "backup");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *script = g_strdup_printf(
            ". '" SOURCE_DIR "/conf/completion/tpoolctl.bash'; COMP_WORDS=(tpoolctl %s); "
            "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _tpoolctl; printf %%s \"${COMPREPLY[*]}\"",
            cases[i][0]);
        ck_assert_str_eq(shell(rig, script)->out, cases[i][1]);
    }
}
END_TEST

static void assert_documented(const char *manual, const struct command *command)
{
    g_autofree char *heading = g_strdup_printf("\n### %s\n", command->name);
    assert_has(manual, heading);
    const char *start = strstr(manual, heading) + 1, *end = strstr(start, "\n##");
    g_autofree char *section = g_strndup(start, end ? (size_t)(end - start) : strlen(start));
    for (const GOptionEntry *entry = command->options; entry && entry->long_name; entry++) {
        g_autofree char *option = g_strconcat("--", entry->long_name, NULL);
        assert_has(section, option);
    }
}

START_TEST(the_manuals_have_every_command_option_and_request)
{
    g_autofree char *manual = NULL, *protocol = NULL;
    ck_assert(g_file_get_contents(SOURCE_DIR "/docs/tpoolctl.md", &manual, NULL, NULL));
    ck_assert(g_file_get_contents(SOURCE_DIR "/docs/protocol.md", &protocol, NULL, NULL));
    for (const struct command_group *group = command_groups; group->title; group++)
        for (const struct command *const *command = group->commands; *command; command++)
            assert_documented(manual, *command);
    for (size_t i = 0; request_name(i); i++) {
        g_autofree char *row = g_strdup_printf("\n| `%s` |", request_name(i));
        assert_has(protocol, row);
    }
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("usage", bad_usage_exits_2_without_asking_the_daemon,
                    a_value_may_be_joined_to_its_letter,
                    a_batch_reads_the_same_however_it_was_saved, a_batch_past_a_limit_is_refused,
                    bash_completes_commands_options_and_names,
                    the_manuals_have_every_command_option_and_request);
}
