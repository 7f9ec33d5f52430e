/* pause, resume, resize, reload, edit and restart. */
#include "fixture.h"

#include <sys/stat.h>

#define TASK(name) "tasks = ({ name = \"" name "\"; fixed_rate = \"1h\"; exec = [\"true\"]; });\n"

static const char config[] = "pools = ({ name = \"io\"; core = 1; max = 2; });\n" TASK("old");

START_TEST(a_task_or_a_pool_can_be_paused)
{
    g_autoptr(Rig) rig = started(config);
    ck_assert_str_eq(rig_ctl_ok(rig, "pause", "old"), "Paused task old.\n");
    ck_assert(wire_flag(named(rig_ctl_json(rig, "tasks"), "old"), "paused"));
    WAIT_UNTIL(strstr(rig_ctl_ok(rig, "show", "old"), "tpoolctl resume old"));
    ck_assert(json_is_false(json_object_get(rig_ctl_json(rig, "resume", "old"), "paused")));
    rig_wait(rig, "event=resumed task=old origin~pid");

    rig_ctl_ok(rig, "pause", "--pool", "io");
    const char *id = submitted(rig, "--pool", "io", "true");
    assert_matches(rig_ctl_ok(rig, "pools"), "^io +paused .* 1/1024 ");
    rig_ctl_ok(rig, "resume", "--pool", "io");
    rig_ctl_ok(rig, "wait", id);
    assert_fails(rig, 1, "no task named", "pause", "io");
}
END_TEST

START_TEST(all_of_many_tasks_can_be_paused)
{
    g_autoptr(Rig) rig = started_with_tasks(1100);
    ck_assert_str_eq(rig_ctl_ok(rig, "pause", "--all"), "Paused 1100 tasks.\n");
    rig_kill(rig);
    rig_start(rig);
    ck_assert_int_eq(field_number(rig_ctl_json(rig, "status"), "paused_tasks"), 1100);
    assert_has(rig_ctl_ok(rig, "resume", "--all"), "Resumed 1100 tasks.");
}
END_TEST

START_TEST(resize_shows_the_new_size)
{
    g_autoptr(Rig) rig = started(config);
    assert_has(rig_ctl_ok(rig, "resize", "io", "--core", "0", "--max", "9"), "(0-9)");
    ck_assert_int_eq(field_number(rig_ctl_json(rig, "resize", "io", "--max", "4"), "max"), 4);
    assert_fails(rig, 1, "at least core", "resize", "io", "--core", "5", "--max", "2");
    assert_fails(rig, 1, "no pool named", "resize", "nope", "--max", "2");
}
END_TEST

START_TEST(reload_tells_of_changes_and_errors)
{
    g_autoptr(Rig) rig = started(TASK("old"));
    rig_config(rig, TASK("new"));
    const char *preview = rig_ctl_ok(rig, "reload", "--dry-run");
    assert_has(preview, "new");
    assert_has(preview, "would make 2 changes");
    ck_assert_str_eq(rig_ctl_ok(rig, "tasks", "--names"), "old\n");
    ck_assert_uint_eq(json_array_size(json_object_get(rig_ctl_json(rig, "reload"), "changes")), 2);

    rig_config(rig, "\ntasks = ({ name = \"x\"; cron = \"78 * * * *\"; exec = [\"true\"]; });");
    assert_fails(rig, 1, ".conf:2: ", "reload");
    assert_fails(rig, 1, "not restarting", "restart");
    ck_assert_str_eq(rig_ctl_ok(rig, "tasks", "--names"), "new\n");
}
END_TEST

START_TEST(edit_installs_a_good_copy_and_keeps_the_mode)
{
    g_autoptr(Rig) rig = started(config);
    ck_assert_int_eq(chmod(rig->config, 0640), 0);
    ck_assert_str_eq(shell(rig, "EDITOR=true tpoolctl edit")->out, "Nothing changed.\n");
    assert_has(shell(rig, "EDITOR='sed -i s/\\\"old/\\\"new/' tpoolctl edit")->out, "Reloaded");
    ck_assert_str_eq(rig_ctl_ok(rig, "tasks", "--names"), "new\n");
    struct stat status;
    ck_assert_int_eq(stat(rig->config, &status), 0);
    ck_assert_int_eq(status.st_mode & 0777, 0640);

    rig_write(rig, "extra", TASK("extra"));
    assert_ended(shell(rig, "EDITOR='cp extra' tpoolctl edit --drop-in more"), 0, "");
    assert_ended(shell(rig, "EDITOR='sed -i s/extra/moved/' tpoolctl edit extra"), 0, "");
    ck_assert_str_eq(rig_ctl_ok(rig, "tasks", "--names"), "new\nmoved\n");
    ck_assert_str_eq(shell(rig, "ls | grep tpoold-")->out, "");
}
END_TEST

START_TEST(edit_loses_neither_the_config_nor_the_users_work)
{
    g_autoptr(Rig) rig = started(config);
    struct program *edit = shell(rig, "EDITOR='sed -i s/1h/1x/' tpoolctl edit");
    assert_ended(edit, 1, ".conf:2: ");
    assert_has(edit->err, "your version is in");
    assert_has(shell(rig, "cat tpoold-*.conf")->out, "1x");
    assert_ended(shell(rig, "EDITOR=false tpoolctl edit"), 1, "the editor failed");
    ck_assert_str_eq(shell(rig, "cat tpoold.conf")->out, config);

    assert_ended(shell(rig, "EDITOR='echo >>tpoold.conf; sed -i s/1h/2h/' tpoolctl edit"), 1,
                 "changed while you were editing");
    rig_stop(rig);
    assert_has(shell(rig, "EDITOR='sed -i s/1h/2h/' tpoolctl edit -c tpoold.conf")->out, "Saved");
}
END_TEST

START_TEST(a_waiter_outlasts_a_restart)
{
    g_autoptr(Rig) rig = started(config);
    rig_ctl_ok(rig, "pause", "--pool", "io");
    struct program *waiter = rig_ctl_start(rig, NULL, ARGV("submit", "-wp", "io", "echo", "later"));
    const char *held = submitted(rig, "flock", "-s", "gate", "true");
    rig_wait(rig, "event=started run=%s", held);
    WAIT_UNTIL(field_number(rig_ctl_json(rig, "status"), "waiting") == 1);

    assert_has(rig_ctl_ok(rig, "restart"), "Restarted");
    rig_open_gate(rig, "gate");
    rig_wait_nth(rig, 2, "event=ready");
    rig_ctl_ok(rig, "wait", held);
    rig_ctl_ok(rig, "resume", "--pool", "io");
    ck_assert_int_eq(program_wait(waiter), 0);
    ck_assert_str_eq(waiter->out, "later\n");
    assert_has(rig_ctl_ok(rig, "restart", "--wait"), "Restarted");
}
END_TEST

START_TEST(a_stop_gives_each_waiter_an_answer)
{
    g_autoptr(Rig) rig = started(config);
    struct program *running =
        rig_ctl_start(rig, NULL, ARGV("submit", "-w", "sh", "-c", "flock -s gate true; exit 5"));
    struct program *owed = rig_ctl_start(rig, NULL, ARGV("submit", "-w", "--delay=1h", "true"));
    rig_wait(rig, "event=started task=@submitted");
    WAIT_UNTIL(field_number(rig_ctl_json(rig, "status"), "waiting") == 1);
    rig_signal(rig, SIGTERM);
    rig_wait(rig, "event=stopping");
    rig_open_gate(rig, "gate");
    assert_ended(running, 5, "");
    assert_ended(owed, 69, "once it is back");
    ck_assert_int_eq(rig_wait_exit(rig), 0);
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("steering", a_task_or_a_pool_can_be_paused, all_of_many_tasks_can_be_paused,
                    resize_shows_the_new_size, reload_tells_of_changes_and_errors,
                    edit_installs_a_good_copy_and_keeps_the_mode,
                    edit_loses_neither_the_config_nor_the_users_work, a_waiter_outlasts_a_restart,
                    a_stop_gives_each_waiter_an_answer);
}
