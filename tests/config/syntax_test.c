/* Files as people save and mistype them, and the traps of libconfig. */
#include "fixture.h"

#include <string.h>

static const char clean[] =
    "tasks = (\n{ name = `é`; exec = [`echo`, `a\nb`]; retries = 16; }\n);\n";

static const char *const same_as_clean[] = {
    "\xef\xbb\xbftasks = (\n{ name = `é`; exec = [`echo`, `a\nb`]; retries = 16; }\n);\n",
    "tasks = (\r\n{ name = `é`; exec = [`echo`, `a\r\nb`]; retries = 16; }\r\n);\r\n",
    "tasks = ({ name = `é`; exec = [`echo`, `a\nb`, /* c */ ]; retries = 16; }, # d\n); # last",
    " \ufefftasks\u00a0=({ name=`é`;\u3000exec=[`echo`, `a\nb`\u200b]; retries=16 });",
    "tasks=({name=`é`,exec=(`echo`,`a\\nb`,),retries=0x10}) // last",
    "TASKS : ({ Name : `\\xc3\\xa9` exec : [`echo`, `a\nb`] retries : +16L })",
    "# caf\xe9 ` /* ( @include\ntasks = ({ name = `é`; exec = [`echo`, `a\nb`]; retries = 16; });",
    "/** rm /tmp/* ` **/\ftasks = ({ name = `` `é`;\texec = [`echo`, `a\nb`]; retries = 16; });",
};

START_TEST(spelling_makes_no_difference)
{
    g_autoptr(Loaded) expected = load_valid(clean);
    g_autoptr(Loaded) actual = load_valid(same_as_clean[_i]);
    ck_assert_str_eq(actual->messages, "");
    ck_assert_uint_eq(actual->config->task_count, 1);
    ck_assert_pstr_eq(task_conf_diff(task_named(expected, "é"), task_named(actual, "é")), NULL);
}

START_TEST(strings_reach_the_shell_as_documented)
{
    g_autoptr(Loaded) loaded =
        load_valid(TASK("command = `echo \\b\\a\\v \\\\b \\; \\$ \\t\\` +%H # // /* \\\n x`;"));
    ck_assert_str_eq(task_named(loaded, "t")->command,
                     "echo \\b\\a\\v \\b \\; \\$ \t\" +%H # // /* \\\n x");
}

START_TEST(large_integers_keep_their_value)
{
    g_autoptr(Loaded) loaded = load_valid(TASK(
        "plugin = `p`; output_limit = 4294967297; args = { n = [2592000000, 1, 0xFFFFFFFF]; };"));
    ck_assert_uint_eq(task_named(loaded, "t")->output_limit, 4294967297);
    ck_assert_str_eq(task_named(loaded, "t")->plugin_args, "{\"n\":[2592000000,1,4294967295]}");
}

#define B "{ name = `b`; command = `true`; }"

/* Each gives exactly one error. */
static const struct {
    const char *text, *says;
} faults[] = {
    { "history = 0;\n/* off\n" COMMAND(""), ":2: the comment that opens here is never closed" },
    { "tasks = (\n/* off\n" B "\n/* on */\n);", ":2: the comment that opens here is not closed" },
    { "tasks = (\n/*\n{ cron = `*/5 * * * *`; }\n);",
      ":2: the comment that opens here ends inside" },
    { "history = 0;\n`\npools = ();", ":2: a string on this line is not closed" },
    { "history = `1d\\", ":1: a string on this line is not closed" },
    { "tasks = (\n{ name = `a`;\ncommand = `x; },\n" B ");", ":3: a string on this line is not" },
    { "\n@include `/`\n", ":2: the text at column 1 is an @include" },
    { "history = 0;\r# a\rpools = ();", ":1: has a carriage return" },
    { TASK("command = `a\\x00b`;"), "command: the text at column 34 holds \\x00" },
    { TASK("command = `caf\xe9`;"), "command: is not UTF-8" },
    { TASK("command = `\\xff`;"), "command: is not UTF-8" },
    { TASK("command = 'a; b';"), "has single quotes" },
    { TASK("command = “true”;"), "has curly quotes" },
    { "defaults = x { nice = 1; };", "defaults: the text at column 12 needs double quotes" },
    { TASK("command = echo ${A} b;"), "command: the text at column 34 needs double quotes" },
    { TASK("command = `echo `a` b`;"), "follows a closing quote" },
    { COMMAND("\nfixed_rate = 30s\nretries = 1"), ":2: fixed_rate: the text at column 14 needs" },
    { COMMAND("cron = */5 * * * *;"), "needs double quotes" },
    { COMMAND("enabled = yes;"), "write true or false" },
    { COMMAND("retries = 1_000;"), "digits only" },
    { COMMAND("umask = 022;"), "leading zero" },
    { COMMAND("umask = 0o22;"), "needs double quotes" },
    { COMMAND("retries = 4294967297;"), "retries: must be a whole number from 0 to" },
    { COMMAND("priority = 0xFFFFFFFF;"), "priority: must be a whole number" },
    { COMMAND("retries = 99999999999999999999;"), "too large" },
    { COMMAND("retries = .;"), "needs double quotes" },
    { TASK("plugin = `p`; args = { x = 1e999; };"), "too large" },
    { COMMAND(";"), "has nothing before it" },
    { COMMAND("limits { open_files = 9; }"), "needs an = before it" },
    { COMMAND("retries = ;"), "where a value belongs" },
    { COMMAND("retries;"), "is not a setting" },
    { COMMAND("a.b = 1;"), "is not a setting" },
    { COMMAND("\nretries = 1;\nretries = 2;"), ":3: a key on this line is already set" },
    { COMMAND("\nkill_after = 0;\nKill-After = 0;"), ":3: kill_after: is already set on line 2" },
    { TASK("exec = [`a`, 1];"), "exec: item 2: takes text in double quotes" },
    { "tasks = [" B "];", "use ( ) for this list" },
    { "tasks = ({ name = `a`; command = `true`; }\n" B ");",
      ":2: tasks: the { at column 1 needs a comma" },
    { "tasks = (" B ";);", "separate its items with commas" },
    { "tasks = (\n{ name = `a`;\n" B ");", "does the { on line 2 lack its }?" },
    { "tasks = (\n{ name = `a`;\n);", "comes before the { on line 2 has its }" },
    { "\ntasks = (\n" B "\n", ":2: the ( that opens here is never closed" },
    { "tasks = ());", "closes nothing" },
    { "tasks = " B ";", "tasks: takes a list of groups" },
    { "{ `tasks`: [] }", "a config reads tasks = (" },
    { "history =\n\n", ":1: history: the text at column 1 has no value" },
};

START_TEST(a_fault_is_named_once)
{
    g_autoptr(Loaded) loaded = load(faults[_i].text);
    assert_says(loaded, faults[_i].says);
    ck_assert_msg(loaded->errors == 1, "%s", loaded->messages);
}

START_TEST(a_nul_is_refused)
{
    static const char text[] = "\nhistory = \"1d\0\";";
    g_autoptr(Loaded) loaded = load_bytes(text, sizeof text - 1);
    assert_says(loaded, "t.conf:2: has a NUL byte");
}

START_TEST(one_pass_finds_every_error_in_order)
{
    g_autoptr(Loaded) loaded = load("tasks = (\n"
                                    "{ name = `a`; command = `one\ntwo`; on_success = `nobody`;\n"
                                    "  delay = 30s;\n"
                                    "  timout = `1s`; },\n"
                                    "{ name = `b`; command = `true`;\n"
                                    "  cron = `78 * * * *`; }\n"
                                    "{ name = `a`; command = `true`; });\n"
                                    "history = 30;\n");
    g_autoptr(GString) lines = g_string_new(NULL);
    for (const char *line = loaded->messages; *line; line = strchr(line, '\n') + 1)
        g_string_append_c(lines, line[strlen("t.conf:")]);
    ck_assert_str_eq(lines->str, "3457889");
}

START_TEST(a_task_that_cannot_be_parsed_hides_no_other)
{
    g_autoptr(Loaded) loaded =
        load("tasks = (\n{ name = `a`; = },\n"
             "{ name = `b`; command = `true`; on_success = `a`; nice = 99; });");
    assert_says(loaded, ":3: nice: must be");
    ck_assert_uint_eq(loaded->errors, 2);
}

static const char secrets[] =
    "fleet = { name = `f`; postgres = `host=db password=hunter2 user=hunter2`; };\n"
    "defaults = { pool = `default`; env = [`PATH=/hunter2`]; };\n"
    "tasks = ({ name = `t`; overlap = `skip`; env = [`USER=hunter2`, `B=x hunter2`];\n"
    "  exec = [`missing`]; timeout = `1s`; }, { name = `u`; env = `CRON=hunter2`; command = `x`; "
    "});";

static void assert_keeps_secret(const char *text)
{
    g_autoptr(Loaded) loaded = load(text);
    ck_assert_msg(!strstr(loaded->messages, "unter"), "%s\n%s", text, loaded->messages);
}

START_TEST(no_slip_of_one_character_shows_a_secret)
{
    for (size_t i = 0; secrets[i]; i++) {
        for (const char *slip = "`'; =\n]}#"; *slip; slip++) {
            g_autofree char *text = g_strdup(secrets);
            text[i] = *slip;
            assert_keeps_secret(text);
        }
    }
    assert_keeps_secret(COMMAND("env = [`hunter2`];"));
    assert_keeps_secret(COMMAND("env = [A=hunter2];"));
    assert_keeps_secret(COMMAND("env = { A = `hunter2`; };"));
    assert_keeps_secret(COMMAND("inherit_env = [`A=hunter2`];"));
    assert_keeps_secret(TASK("command = `TOKEN=hunter2 run`;"));
    assert_keeps_secret("fleet = `postgres://u:hunter2@db`;");
}

START_TEST(messages_hold_no_control_characters)
{
    g_autoptr(Loaded) loaded = load(COMMAND("overlap = `\\x1b[2J\\n`;"));
    assert_says(loaded, "`\\x1b[2J\\x0a` is not one of");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("config syntax");
    TCase *cases = tcase_create("syntax");
    ADD_TABLE_TEST(cases, spelling_makes_no_difference, same_as_clean);
    tcase_add_test(cases, strings_reach_the_shell_as_documented);
    tcase_add_test(cases, large_integers_keep_their_value);
    ADD_TABLE_TEST(cases, a_fault_is_named_once, faults);
    tcase_add_test(cases, a_nul_is_refused);
    tcase_add_test(cases, one_pass_finds_every_error_in_order);
    tcase_add_test(cases, a_task_that_cannot_be_parsed_hides_no_other);
    tcase_add_test(cases, no_slip_of_one_character_shows_a_secret);
    tcase_add_test(cases, messages_hold_no_control_characters);
    suite_add_tcase(suite, cases);
    return suite;
}
