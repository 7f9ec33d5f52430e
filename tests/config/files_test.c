/* Configs on disk: drop-ins, trust and default paths. */
#include "config/bounds.h"
#include "config/paths.h"
#include "fixture.h"
#include "support/rig.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAMED(name) "tasks = ({ name = `" name "`; command = `true`; });"

static struct rig *rig;
static const char *main_path;

static const char *write_file(const char *name, const char *text)
{
    g_autofree char *requoted = requote(text);
    const char *path = rig_write(rig, name, requoted);
    ck_assert_int_eq(chmod(path, 0644), 0);
    return path;
}

static void set_up(void)
{
    rig = rig_new();
    ck_assert_int_eq(mkdir(rig_path(rig, "x.d"), 0755), 0);
    main_path = write_file("x.conf", NAMED("main"));
}

static void tear_down(void)
{
    rig_free(rig);
}

static void assert_tasks(const struct loaded *loaded, const char *expected)
{
    ck_assert_msg(loaded->config, "%s", loaded->messages);
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < loaded->config->task_count; i++)
        g_string_append_printf(names, i ? " %s" : "%s", loaded->config->tasks[i]->name);
    ck_assert_str_eq(names->str, expected);
}

START_TEST(drop_ins_add_up_in_name_order)
{
    write_file("x.d/9.conf", NAMED("nine"));
    write_file("x.d/10.conf", NAMED("ten") "history = `1d`; metrics_file = `/m`;");
    write_file("x.d/.#9.conf", "lock");
    write_file("x.d/9.conf.dpkg-old", "backup");
    g_autoptr(Loaded) loaded = load_path(main_path);
    assert_tasks(loaded, "main ten nine");
    ck_assert_str_eq(loaded->messages, "");
    ck_assert_int_eq(loaded->config->history, USEC_DAY);
    ck_assert_str_eq(loaded->config->metrics_file, "/m");
    ck_assert(g_str_has_suffix(task_named(loaded, "ten")->origin, "/x.d/10.conf:1"));
}

START_TEST(defaults_stay_in_their_file_and_names_do_not)
{
    write_file("x.conf", "defaults = { pool = `p`; on_failure = `alert`; };" NAMED("main"));
    write_file("x.d/a.conf", POOL("") NAMED("alert"));
    g_autoptr(Loaded) loaded = load_path(main_path);
    assert_members(task_conf_describe(task_named(loaded, "main")),
                   "{`pool`:`p`, `on_failure`:[`alert`]}");
    assert_members(task_conf_describe(task_named(loaded, "alert")),
                   "{`pool`:`default`, `on_failure`:null, `timeout`:`1h`}");
}

START_TEST(a_clash_names_both_files)
{
    write_file("x.d/a.conf", "history = `1d`;");
    write_file("x.d/b.conf", "\nhistory = `2d`;\n" NAMED("main"));
    g_autoptr(Loaded) loaded = load_path(main_path);
    assert_says(loaded, "b.conf:2: history: is already set at ");
    assert_says(loaded, "a.conf:1; keep one");
    assert_says(loaded, "b.conf:3: name: there is already a task `main`");
}

START_TEST(an_open_comment_ends_with_its_file)
{
    write_file("x.d/a.conf", "/* off");
    write_file("x.d/b.conf", "history = 1; # */");
    g_autoptr(Loaded) loaded = load_path(main_path);
    assert_says(loaded, "a.conf:1: the comment");
    assert_says(loaded, "b.conf:1: history: ");
}

START_TEST(a_file_that_was_left_empty_is_pointed_out)
{
    write_file("x.d/a.conf", "");
    g_autoptr(Loaded) loaded = load_path(main_path);
    assert_tasks(loaded, "main");
    assert_says(loaded, "a.conf:1: warning: the file is empty");
}

START_TEST(only_regular_files_are_read)
{
    ck_assert_int_eq(mkfifo(rig_path(rig, "x.d/fifo.conf"), 0600), 0);
    ck_assert_int_eq(mkdir(rig_path(rig, "x.d/folder.conf"), 0700), 0);
    ck_assert_int_eq(symlink("gone", rig_path(rig, "x.d/link.conf")), 0);
    g_autoptr(Loaded) loaded = load_path(main_path);
    assert_says(loaded, "fifo.conf: is not a regular file");
    assert_says(loaded, "folder.conf: is not a regular file");
    assert_says(loaded, "link.conf: cannot be read: No such file");
}

START_TEST(the_size_limit_counts_all_files)
{
    ck_assert_int_eq(truncate(write_file("x.d/a.conf", ""), CONFIG_MB_MAX * MEGABYTE), 0);
    g_autoptr(Loaded) loaded = load_path(main_path);
    assert_says(loaded, "a.conf: takes the config past the limit of 64 MB");
}

START_TEST(root_refuses_what_anyone_may_write)
{
    const char *paths[] = { main_path, rig_path(rig, "x.d"), write_file("x.d/a.conf", "") };
    ck_assert_int_eq(chmod(paths[_i], 0757), 0);
    g_autoptr(Loaded) loaded = load_path(main_path);
    if (geteuid() == 0)
        assert_says(loaded, "chmod o-w");
    else
        assert_tasks(loaded, "main");
}

static const struct {
    const char *replaced, *tasks;
} edits[] = {
    { "x.conf", "edited b" },
    { "x.d/../x.d/b.conf", "main edited" },
    { "x.d/a.conf", "main edited b" },
};

START_TEST(an_edit_is_checked_in_its_place)
{
    write_file("x.d/b.conf", NAMED("b"));
    g_autofree char *text = requote(NAMED("edited"));
    GPtrArray *diagnostics;
    struct config *config = config_load_candidate(main_path, rig_path(rig, edits[_i].replaced),
                                                  rig_write(rig, "copy", text), NULL, &diagnostics);
    g_autoptr(Loaded) loaded = loaded_new(config, diagnostics);
    assert_tasks(loaded, edits[_i].tasks);
}

static void assert_path(char *path, const char *for_root, const char *for_others)
{
    ck_assert_str_eq(path, geteuid() == 0 ? for_root : for_others);
    g_free(path);
}

START_TEST(default_paths_follow_the_user_and_environment)
{
    g_setenv("XDG_CONFIG_HOME", "/c", true);
    g_setenv("XDG_STATE_HOME", "/s", true);
    g_setenv("XDG_RUNTIME_DIR", "/r", true);
    g_unsetenv("STATE_DIRECTORY");
    g_unsetenv("TPOOLD_SOCKET");
    assert_path(default_config_path(), "/etc/tpoold.conf", "/c/tpoold.conf");
    assert_path(default_state_dir(), "/var/lib/tpoold", "/s/tpoold");
    assert_path(default_socket_path(), "/run/tpoold/control", "/r/tpoold/control");

    g_setenv("STATE_DIRECTORY", "/one:/two", true);
    g_setenv("TPOOLD_SOCKET", "/socket", true);
    assert_path(default_state_dir(), "/one", "/one");
    assert_path(default_socket_path(), "/socket", "/socket");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("config files");
    TCase *cases = tcase_create("files");
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, drop_ins_add_up_in_name_order);
    tcase_add_test(cases, defaults_stay_in_their_file_and_names_do_not);
    tcase_add_test(cases, a_clash_names_both_files);
    tcase_add_test(cases, an_open_comment_ends_with_its_file);
    tcase_add_test(cases, a_file_that_was_left_empty_is_pointed_out);
    tcase_add_test(cases, only_regular_files_are_read);
    tcase_add_test(cases, the_size_limit_counts_all_files);
    tcase_add_loop_test(cases, root_refuses_what_anyone_may_write, 0, 3);
    ADD_TABLE_TEST(cases, an_edit_is_checked_in_its_place, edits);
    tcase_add_test(cases, default_paths_follow_the_user_and_environment);
    suite_add_tcase(suite, cases);
    return suite;
}
