/* The manual's recipes, and files that are deleted or replaced, with a real daemon. */
#include "store/sql.h"
#include "store/table.h"
#include "support/rig.h"
#include "support/suite.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static struct rig *rig;

static void shell(const char *commands)
{
    g_autoptr(Program) sh = program_run(ARGV("sh", "-ec", commands),
                                        &(struct program_options){ .directory = rig->dir });
    ck_assert_msg(sh->status == 0, "%s: %s", commands, sh->err);
}

static int64_t ask(const char *file, const char *text)
{
    struct sql sql;
    sql_open(&sql, rig_path(rig, file), SQLITE_OPEN_READWRITE);
    int64_t answer = sql_number(&sql, text, NULL);
    ck_assert_pstr_eq(sql.message, NULL);
    sql_close(&sql);
    return answer;
}

static void assert_has(const char *text, const char *part)
{
    ck_assert_msg(strstr(text, part), "\"%s\" is not in: %s", part, text);
}

static size_t unfinished(void)
{
    return json_array_size(rig_ctl_json(rig, "runs"));
}

/* Run 1 is in history, and run 2 is delayed. */
static void set_up(void)
{
    rig = rig_new();
    rig_config(rig, "tasks = ({ name = \"a\"; command = \"true\"; });");
    rig_start(rig);
    rig_ctl_ok(rig, "submit", "--wait", "echo", "first");
    rig_ctl_ok(rig, "submit", "--delay", "1h", "true");
}

static void tear_down(void)
{
    rig_free(rig);
}

static void assert_state_is_back(void)
{
    assert_has(rig_ctl_ok(rig, "logs", "1"), "first");
    ck_assert_int_eq(field_number(json_array_get(rig_ctl_json(rig, "runs"), 0), "run"), 2);
}

START_TEST(a_busy_daemon_is_backed_up_in_private)
{
    rig_config(rig, "tasks = ({ name = \"a\"; fixed_rate = \"5ms\"; exec = [\"true\"];"
                    "           on_success = \"b\"; }, { name = \"b\"; exec = [\"true\"]; });");
    rig_reload(rig);
    rig_wait(rig, "event=finished task=b");
    ck_assert_int_eq(chmod(rig_write(rig, "copy", "an older one"), 0644), 0);
    rig_ctl_ok(rig, "backup", "copy");
    shell("test $(stat -c %a copy) = 600; test \"$(echo copy*)\" = copy");
    ck_assert_int_eq(ask("copy", "SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
    ck_assert_int_eq(ask("copy", "SELECT count(*) FROM commands"), 1);
}

enum mishap { FOLDER_GONE, KILLED, COPIED_BY_HAND, MISHAPS };

START_TEST(a_backup_is_restored)
{
    rig_ctl_ok(rig, "backup", "copy");
    rig_ctl_ok(rig, "cancel", "2");
    rig_kill(rig); /* leaves a log that is not the backup's */
    if (_i == FOLDER_GONE)
        shell("rm -r state");
    if (_i == COPIED_BY_HAND)
        shell("cp copy state/state.db");
    else
        rig_ctl_ok(rig, "restore", "copy", "--state-dir", "state");
    rig_start(rig);
    assert_state_is_back();
    rig_ctl_ok(rig, "submit", "--wait", "true");
}

START_TEST(what_has_run_since_a_backup_does_not_run_again_by_itself)
{
    rig_config(rig, "pools = ({ name = \"p\"; threads = 1; });"
                    "tasks = ({ name = \"a\"; cron = \"* * * * * *\"; missed = \"run_all\";"
                    "           command = \"echo $TPOOLD_SCHEDULED >>@DIR@/due\"; });");
    rig_reload(rig);
    rig_close_gate(rig, "gate");
    rig_ctl_ok(rig, "submit", "--pool", "p", "flock", "-s", rig_path(rig, "gate"), "true");
    rig_ctl_ok(rig, "submit", "--pool", "p", "sh", "-c", "echo ran >>submitted");
    rig_ctl_ok(rig, "backup", "copy");
    rig_open_gate(rig, "gate");
    rig_wait_nth(rig, rig_count(rig, "event=finished task=a") + 2, "event=finished task=a");
    WAIT_UNTIL(*rig_read(rig, "submitted"));
    rig_stop(rig);

    assert_has(rig_ctl_ok(rig, "restore", "copy", "--state-dir", "state"), "resume --pool p");
    size_t before = rig_count(rig, "event=finished task=a");
    rig_start(rig);
    rig_wait_nth(rig, before + 1, "event=finished task=a");
    shell("test -z \"$(sort due | uniq -d)\"");
    ck_assert_str_eq(rig_read(rig, "submitted"), "ran\n");
    rig_ctl_ok(rig, "resume", "--pool", "p");
    WAIT_UNTIL(g_str_equal(rig_read(rig, "submitted"), "ran\nran\n"));
}

START_TEST(a_restore_can_be_undone)
{
    rig_ctl_ok(rig, "backup", "copy");
    rig_ctl_ok(rig, "submit", "--delay", "1h", "true");
    rig_kill(rig);
    assert_has(rig_ctl_ok(rig, "restore", "copy", "--state-dir", "state"), "state.db.old1");
    rig_ctl_ok(rig, "restore", "state/state.db.old1", "--state-dir", "state");
    rig_start(rig);
    ck_assert_uint_eq(unfinished(), 2);
}

START_TEST(a_bad_request_changes_nothing)
{
    rig_ctl_ok(rig, "backup", "copy");
    assert_has(rig_ctl(rig, "backup", "state/state.db")->err, "is the state itself");
    assert_has(rig_ctl(rig, "backup", "state")->err, "not a regular file");
    assert_has(rig_ctl(rig, "backup", "missing/copy")->err, "No such file");
    assert_has(rig_ctl(rig, "backup", "copy", "--state-dir", "missing")->err, "there is no state");
    assert_has(rig_ctl(rig, "restore", "copy")->err, "stop it first");
    rig_stop(rig);

    shell(": >empty; gzip <copy >packed; head -c 9000 copy >short");
    const char *const cases[][2] = { { "empty", "not a backup" },
                                     { "packed", "not a backup" },
                                     { "short", "malformed" },
                                     { "missing", "No such file" } };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct program *ctl = rig_ctl(rig, "restore", cases[i][0], "--state-dir", "state");
        ck_assert_int_eq(ctl->status, 1);
        assert_has(ctl->err, cases[i][1]);
    }
    shell("! ls state | grep -E 'new|old'");
    rig_start(rig);
    assert_state_is_back();
}

static void spoil_page(int64_t page)
{
    g_autofree char *junk = g_strnfill(TABLE_PAGE_BYTES, 'x');
    int fd = open(rig_path(rig, "state/state.db"), O_WRONLY | O_CLOEXEC);
    ck_assert(pwrite(fd, junk, TABLE_PAGE_BYTES, (page - 1) * TABLE_PAGE_BYTES) > 0);
    close(fd);
}

static void assert_start_is_refused(void)
{
    rig_launch(rig);
    ck_assert_int_ne(rig_wait_exit(rig), 0);
    rig_wait(rig, "message~'tpoolctl restore --salvage'");
}

START_TEST(a_damaged_state_is_salvaged)
{
    g_autoptr(GString) lines = g_string_new(NULL);
    for (int i = 0; i < 1000; i++)
        g_string_append_printf(lines, "echo line %d of a long batch\n", i);
    ck_assert_int_eq(
        rig_ctl_run(rig, lines->str, ARGV("submit", "--batch", "--delay", "1h"))->status, 0);
    rig_ctl_ok(rig, "history");
    rig_stop(rig);
    int64_t pages = ask("state/state.db", "PRAGMA page_count");
    if (_i) {
        ck_assert_int_eq(truncate(rig_path(rig, "state/state.db"), (pages - 1) * TABLE_PAGE_BYTES),
                         0);
    } else {
        spoil_page(pages - 5);
        spoil_page(pages - 12);
    }
    assert_start_is_refused();
    ck_assert_int_eq(rig_ctl(rig, "backup", "copy", "--state-dir", "state")->status, 1);

    rig_ctl_ok(rig, "restore", "--salvage", "--state-dir", "state");
    int64_t commands = ask("state/state.db", "SELECT count(*) FROM commands");
    ck_assert_msg(commands > 880 && commands < 1001, "%d are left", (int)commands);
    rig_start(rig);
    assert_state_is_back();
}

START_TEST(a_state_that_is_moved_away_starts_afresh)
{
    rig_stop(rig);
    spoil_page(1);
    assert_start_is_refused();
    shell("mv state state.old");
    rig_start(rig);
    ck_assert_uint_eq(unfinished(), 0);
    rig_ctl_ok(rig, "submit", "--wait", "true");
}

static const char *const removals[] = {
    "rm -r state",           "mv state elsewhere",
    "rm state/state.db",     "rm state/state.db-wal state/state.db-shm",
    "rm state/state.db-shm", "mv copy state/state.db",
};

/* Even numbers leave it to the daemon to notice, and odd ones submit at once. */
START_TEST(files_that_are_deleted_or_replaced_are_put_back)
{
    rig_ctl_ok(rig, "backup", "copy");
    rig_ctl_ok(rig, "submit", "--delay", "1h", "true");
    shell(removals[_i]);
    if (_i % 2)
        rig_ctl_ok(rig, "submit", "--delay", "1h", "true");
    rig_wait(rig, "event=trouble message~'has put it back'");
    assert_has(rig_ctl(rig, "restore", "--salvage")->err, "stop it first");
    rig_kill(rig);
    rig_start(rig);
    ck_assert_uint_eq(unfinished(), 2 + _i % 2);
    assert_state_is_back();
    if (g_str_has_prefix(removals[_i], "mv copy"))
        ck_assert_int_eq(ask("state/state.db.old1", "SELECT count(*) FROM commands"), 1);
}

START_TEST(a_socket_that_is_deleted_is_put_back)
{
    for (size_t round = 1; round <= 2; round++) {
        ck_assert_int_eq(unlink(rig->socket), 0);
        rig_wait_nth(rig, round, "event=trouble message~'socket was deleted'");
        assert_state_is_back();
    }
}

/* A submission's end brings one, and then none is due. */
static void await_checkpoint(void)
{
    rig_ctl_ok(rig, "submit", "--wait", "true");
    rig_ctl_ok(rig, "history");
    struct stat log;
    WAIT_UNTIL(stat(rig_path(rig, "state/state.db-wal"), &log) == 0 && log.st_size == 0);
}

START_TEST(files_that_are_overwritten_end_all_writing)
{
    rig_ctl_ok(rig, "backup", "copy");
    await_checkpoint();
    rig_ctl_ok(rig, "pause", "a");
    shell(_i ? "cp copy state/state.db" : ": >state/state.db-wal");
    assert_has(rig_ctl(rig, "submit", "true")->err, "was overwritten");
    assert_has(rig_ctl(rig, "resume", "a")->err, "not stored");
    assert_has(rig_ctl(rig, "run", "a")->err, "not stored");
    assert_has(rig_ctl(rig, "restart")->err, "not restarting");
    rig_stop(rig);
    rig_ctl_ok(rig, "restore", "copy", "--state-dir", "state");
    rig_start(rig);
    assert_state_is_back();
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("backup");
    TCase *tests = tcase_create("backup");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_busy_daemon_is_backed_up_in_private);
    tcase_add_loop_test(tests, a_backup_is_restored, 0, MISHAPS);
    tcase_add_test(tests, what_has_run_since_a_backup_does_not_run_again_by_itself);
    tcase_add_test(tests, a_restore_can_be_undone);
    tcase_add_test(tests, a_bad_request_changes_nothing);
    tcase_add_loop_test(tests, a_damaged_state_is_salvaged, 0, 2);
    tcase_add_test(tests, a_state_that_is_moved_away_starts_afresh);
    tcase_add_loop_test(tests, files_that_are_deleted_or_replaced_are_put_back, 0,
                        G_N_ELEMENTS(removals));
    tcase_add_test(tests, a_socket_that_is_deleted_is_put_back);
    tcase_add_loop_test(tests, files_that_are_overwritten_end_all_writing, 0, 2);
    suite_add_tcase(suite, tests);
    return suite;
}
