/* A config with errors stops no job, and can be checked before it is installed. */
#include "e2e/fixture.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TYPO "tasks = ({ name = \"k\"; comand = \"true\"; });"
#define NAMED(name) "tasks = ({ name = \"" name "\"; command = \"true\"; });"

static const char *drop_in(const char *name, const char *text)
{
    g_autofree char *file = g_path_get_basename(rig->config);
    g_autofree char *folder =
        g_strdup_printf("%.*s.d", (int)(strlen(file) - strlen(".conf")), file);
    g_autofree char *path = g_build_filename(folder, name, NULL);
    mkdir(rig_path(rig, folder), 0755);
    return rig_write(rig, path, text);
}

START_TEST(a_start_on_errors_runs_the_last_accepted_config)
{
    rig_config(rig, "tasks = (" TICK ");");
    rig_start(rig);
    drop_in("a.conf", NAMED("reloaded"));
    rig_ctl_ok(rig, "reload");
    rig_stop(rig);

    const char *bad = drop_in("b.conf", TYPO);
    for (size_t starts = 1; starts <= 2; starts++) {
        rig_start(rig);
        await_ticks(1);
        ck_assert_uint_eq(rig_count(rig, "event=config_error message~comand"), starts);
        assert_contains(rig_ctl_ok(rig, "status"), "was refused; the last accepted one runs");
        assert_contains(rig_ctl_ok(rig, "alerts"), "b.conf:1: unknown key");
        rig_ctl_ok(rig, "run", "reloaded", "--wait");
        rig_stop(rig);
    }
    ck_assert_int_eq(unlink(bad), 0);
    rig_start(rig);
    assert_contains(rig_ctl_ok(rig, "alerts"), "Nothing is wrong.");
}

START_TEST(a_plugin_that_has_gone_fails_only_its_own_task)
{
    g_autoptr(Program) copy =
        program_run(ARGV("cp", BUILD_DIR "/plugins/disk_free.so", rig_path(rig, "p.so")), NULL);
    ck_assert_int_eq(copy->status, 0);
    rig_config(rig, "tasks = (" TICK ", { name = \"p\"; plugin = \"./p.so\"; in_process = true; "
                    "args = { path = \"/\"; }; });");
    rig_start(rig);
    rig_stop(rig);
    ck_assert_int_eq(unlink(rig_path(rig, "p.so")), 0);
    rig_start(rig);
    await_ticks(1);
    assert_contains(rig_ctl(rig, "run", "p", "--wait")->err, "its plugin cannot be loaded");
}

START_TEST(another_configs_copy_is_not_run)
{
    rig_config(rig, NAMED("a"));
    rig_start(rig);
    rig_stop(rig);
    rig->config = rig_write(rig, "other.conf", TYPO);
    rig_launch(rig);
    ck_assert_int_eq(rig_wait_exit(rig), 78);
}

#define check(...) program_run(ARGV(TPOOLD, "--check", "-c", rig->config, __VA_ARGS__), NULL)

START_TEST(a_candidate_is_checked_in_its_place)
{
    rig_config(rig, NAMED("main"));
    drop_in("a.conf", TYPO);
    const char *good = rig_write(rig, "a.conf", NAMED("a"));
    const char *clash = rig_write(rig, "source", NAMED("main"));
    ck_assert_int_eq(chmod(good, 0666), 0);

    g_autoptr(Program) by_name = check("--candidate", good);
    assert_contains(by_name->out, "would be valid: 2 tasks");
    g_autoptr(Program) beside = check("--candidate", good, "--as", "b.conf");
    assert_contains(beside->err, "a.conf:1: unknown key");
    g_autoptr(Program) against = check("--candidate", clash, "--as", "a.conf");
    assert_contains(against->err, "there is already a task");
    g_autoptr(Program) unnamed = check("--candidate", clash);
    assert_contains(unnamed->err, "would not be read");
    drop_in("a.conf", NAMED("main"));
    g_autoptr(Program) whole = check("--candidate", good, "--as", rig->config);
    ck_assert_int_eq(whole->status, 0);
}

START_TEST(a_check_can_be_strict_and_speak_json)
{
    rig_config(rig, NAMED("main"));
    drop_in("forgotten", NAMED("a"));
    g_autoptr(Program) lenient = check("--json");
    ck_assert_int_eq(lenient->status, 0);
    json_t *report = rig_parse(rig, lenient->out);
    ck_assert_int_eq(field_number(report, "tasks"), 1);
    assert_contains(field_text(json_array_get(json_object_get(report, "warnings"), 0), "message"),
                    "it is ignored");
    g_autoptr(Program) strict = check("--strict");
    ck_assert_int_eq(strict->status, 78);

    rig_config(rig, "\n" TYPO);
    g_autoptr(Program) refused = check("--json");
    ck_assert_int_eq(refused->status, 78);
    json_t *error = json_array_get(json_object_get(rig_parse(rig, refused->out), "errors"), 0);
    ck_assert_str_eq(field_text(error, "file"), rig->config);
    ck_assert_int_eq(field_number(error, "line"), 2);
    ck_assert(g_str_has_prefix(field_text(error, "message"), "unknown key"));
}

START_TEST(tpoolctl_suggests_names_and_gives_errors_as_json)
{
    rig_config(rig, NAMED("backup"));
    rig_start(rig);
    assert_contains(rig_ctl_ok(rig, "ls"), "backup");
    assert_contains(rig_ctl_ok(rig, "kill", "--help"), "tpoolctl cancel");
    assert_contains(rig_ctl(rig, "histroy")->err, "did you mean \"history\"?");
    assert_contains(rig_ctl(rig, "run", "bakup")->err, "did you mean \"backup\"?");
    assert_contains(rig_ctl(rig, "log", "bakup")->err, "did you mean \"backup\"?");
    assert_contains(rig_ctl(rig, "resize", "defualt", "--max", "1")->err, "mean \"default\"?");

    const char *const *const mistakes[] = {
        ARGV("not_found", "show", "bakup", "--json"),
        ARGV("usage", "histroy", "--json"),
        ARGV("usage", "tasks", "--json", "--frob"),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(mistakes); i++)
        ck_assert_str_eq(
            field_text(rig_parse(rig, rig_ctl_run(rig, NULL, mistakes[i] + 1)->err), "error"),
            mistakes[i][0]);
}

START_TEST(a_task_inherits_nothing_of_the_daemons_unit)
{
    rig->options.env =
        ARGV("INVOCATION_ID=1", "STATE_DIRECTORY=/s", "RUNTIME_DIRECTORY=/r", "KEPT=1");
    rig_config(rig, "tasks = ({ name = \"a\"; inherit_env = true; exec = [\"env\"]; });");
    rig_start(rig);
    const char *variables = rig_ctl_ok(rig, "run", "a", "--wait");
    assert_contains(variables, "KEPT=1");
    ck_assert(!strstr(variables, "INVOCATION_ID=") && !strstr(variables, "STATE_DIRECTORY=") &&
              !strstr(variables, "RUNTIME_DIRECTORY="));
}

START_TEST(a_users_link_does_not_lead_root_to_a_secret)
{
    if (geteuid() != 0)
        return;
    rig_write(rig, "secret", "KEY=private\n");
    ck_assert_int_eq(mkdir(rig_path(rig, "home"), 0755), 0);
    ck_assert_int_eq(symlink("../secret", rig_path(rig, "home/env")), 0);
    ck_assert_int_eq(chown(rig_path(rig, "home"), 65534, 65534), 0);
    rig_config(rig, "tasks = ({ name = \"a\"; user = \"nobody\"; env_file = \"@DIR@/home/env\"; "
                    "exec = [\"env\"]; });");
    rig_start(rig);
    rig_wait(rig, "event=config_warning message~'runs will fail'");
    const struct program *run = rig_ctl(rig, "run", "a", "--wait");
    assert_contains(run->err, "cannot read env_file");
    ck_assert_ptr_null(strstr(run->out, "private"));
}

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("e2e: a bad config", &tests);
    tcase_add_test(tests, a_start_on_errors_runs_the_last_accepted_config);
    tcase_add_test(tests, a_plugin_that_has_gone_fails_only_its_own_task);
    tcase_add_test(tests, another_configs_copy_is_not_run);
    tcase_add_test(tests, a_candidate_is_checked_in_its_place);
    tcase_add_test(tests, a_check_can_be_strict_and_speak_json);
    tcase_add_test(tests, tpoolctl_suggests_names_and_gives_errors_as_json);
    tcase_add_test(tests, a_task_inherits_nothing_of_the_daemons_unit);
    tcase_add_test(tests, a_users_link_does_not_lead_root_to_a_secret);
    return suite;
}
