/* crontabs = true: the daemon as the host's cron. */
#include "crontab/fixture.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <utime.h>

#define QUIET "MAILTO=\"\"\n"

/* Writes a system crontab, and waits until the daemon has taken it. */
static void edit(struct rig *rig, const char *name, const char *text)
{
    size_t reloads = rig_count(rig, "event=reloaded");
    write_file(rig, name, 0644, text);
    rig_wait_nth(rig, reloads + 1, "event=reloaded");
}

START_TEST(reads_all_three_places)
{
    g_autoptr(Rig) rig = cron_rig_new();
    g_autofree char *own = g_strconcat(SPOOL, g_get_user_name(), NULL);
    write_file(rig, "etc/crontab", 0644, QUIET "A=1\n@daily @ME@ echo $A $PATH $LOGNAME; cat%in\n");
    write_file(rig, "etc/cron.d/site", 0644, QUIET "HOME=@DIR@\n@daily @ME@ echo [$A] >&2; pwd\n");
    write_file(rig, own, 0600, QUIET "0 0 31 2 * echo parked\n");
    rig_start(rig);

    g_autofree char *first = g_strdup_printf("1 /usr/bin:/bin %s\nin\n", g_get_user_name());
    g_autofree char *second = g_strdup_printf("[]\n%s\n", rig->dir);
    ck_assert_str_eq(output_of(rig, "etc/crontab/echo-"), first);
    ck_assert_str_eq(output_of(rig, "cron.d/site/echo-"), second);
    ck_assert_str_eq(output_of(rig, own + strlen(SPOOL)), "parked\n");
    assert_has(rig_ctl_ok(rig, "simulate", "-c", rig->config, "--json"), "cron.d/site/echo-");
}
END_TEST

START_TEST(follows_every_kind_of_change)
{
    g_autoptr(Rig) rig = cron_rig_new();
    ck_assert_int_eq(rmdir(rig_path(rig, "etc/cron.d")), 0);
    rig_start(rig);
    ck_assert_int_eq(mkdir(rig_path(rig, "etc/cron.d"), 0755), 0);
    edit(rig, "etc/cron.d/a", "@daily @ME@ one\n");
    edit(rig, "etc/crontab", "@daily @ME@ two\n");

    ck_assert_int_eq(chmod(rig_path(rig, "etc/cron.d/a"), 0666), 0);
    rig_wait(rig, "event=reloaded 'message~removed task cron.d/a/one-'");
    ck_assert_int_eq(chmod(rig_path(rig, "etc/cron.d/a"), 0644), 0);
    rig_wait_nth(rig, 2, "event=reloaded 'message~added task cron.d/a/one-'");

    ck_assert_int_eq(mkdir(rig_path(rig, "app"), 0755), 0);
    ck_assert_int_eq(symlink("../../app/jobs", rig_path(rig, "etc/cron.d/link")), 0);
    rig_wait(rig, "event=config_error 'message~leads nowhere'");
    write_file(rig, "app/jobs", 0644, "@daily @ME@ three\n");
    rig_wait(rig, "event=reloaded 'message~added task cron.d/link/three-'");
    edit(rig, "app/jobs", "@daily @ME@ four\n");
    task_named(rig, "cron.d/link/four-");

    ck_assert_int_eq(rename(rig_path(rig, "etc/cron.d"), rig_path(rig, "etc/away")), 0);
    rig_wait(rig, "event=reloaded 'message~removed task cron.d/link/four-'");
    ck_assert_int_eq(unlink(rig_path(rig, "etc/crontab")), 0);
    rig_wait(rig, "event=reloaded 'message~removed task etc/crontab/two-'");
    ck_assert_str_eq(task_names(rig), "");
}
END_TEST

START_TEST(refuses_what_cron_refuses_and_nothing_else)
{
    g_autoptr(Rig) rig = cron_rig_new();
    const char *job = "@daily @ME@ refused\n";
    g_autofree char *own = g_strconcat(SPOOL, g_get_user_name(), NULL);
    write_file(rig, "etc/cron.d/group", 0664, job);
    write_file(rig, "etc/cron.d/old.dpkg-old", 0644, job);
    write_file(rig, own, 0640, "@daily refused\n");
    write_file(rig, SPOOL "no-such-user", 0600, "@daily refused\n");
    ck_assert_int_eq(link(write_file(rig, "twice", 0644, job), rig_path(rig, "etc/cron.d/twice")),
                     0);
    ck_assert_int_eq(mkfifo(rig_path(rig, "etc/cron.d/fifo"), 0644), 0);
    if (geteuid() == 0)
        ck_assert_int_eq(chown(write_file(rig, "etc/cron.d/owned", 0644, job), 1, 1), 0);
    write_file(rig, "etc/cron.d/mixed", 0644,
               "61 * * * * @ME@ refused\n5/15 * * * * @ME@ refused\n@daily @ME@ sound\n"
               "@daily @ME@ refused for want of a newline");
    rig_start(rig);

    assert_lacks(task_names(rig), "refused");
    task_named(rig, "cron.d/mixed/sound-");
    ck_assert_uint_eq(rig_count(rig, "event=config_error message~cron.d/mixed:"), 3);
    ck_assert_uint_eq(rig_count(rig, "event=config_error 'message~none of its jobs'"),
                      5 + (geteuid() == 0));
    rig_ctl_ok(rig, "reload");
    rig_restart(rig);
}
END_TEST

START_TEST(an_owner_is_told_of_errors_once)
{
    g_autoptr(Rig) rig = cron_rig_new();
    write_file(rig, "etc/cron.d/a", 0644, "nonsense\n");
    rig_start(rig);
    rig_wait(rig, "event=started task=@mail attempt=1");
    rig_reload(rig);
    rig_restart(rig);
    edit(rig, "etc/cron.d/a", "\nnonsense\n");
    rig_wait_nth(rig, 2, "event=started task=@mail attempt=1");
    rig_stop(rig);
    ck_assert_uint_eq(rig_count(rig, "event=started task=@mail attempt=1"), 2);
}
END_TEST

static const char *schedule_of(struct rig *rig, const char *name)
{
    return field_text(json_object_get(rig_ctl_json(rig, "show", name), "config"), "cron");
}

START_TEST(a_job_keeps_its_name_and_history)
{
    g_autoptr(Rig) rig = cron_rig_new();
    write_file(rig, "etc/crontab", 0644, QUIET "0 1 1 1 * @ME@ echo a\n");
    rig_start(rig);
    const char *name = task_named(rig, "etc/crontab/echo-");
    output_of(rig, name);
    rig_ctl_ok(rig, "pause", name);

    edit(rig, "etc/crontab", "B=c\n@yearly @ME@ echo b\n0 2 1 1 * @ME@ echo a\n");
    ck_assert_str_eq(schedule_of(rig, name), "0 2 1 1 *");
    ck_assert_str_eq(field_text(rig_ctl_json(rig, "show", name), "state"), "paused");
    ck_assert_str_eq(rig_ctl_ok(rig, "logs", name), "a\n");

    g_autofree char *twin = g_strconcat(name, "-2", NULL);
    edit(rig, "etc/crontab", "0 3 1 1 * @ME@ echo a\n0 2 1 1 * @ME@ echo a\n");
    ck_assert_str_eq(schedule_of(rig, name), "0 2 1 1 *");
    edit(rig, "etc/crontab", "0 4 1 1 * @ME@ echo a\n0 2 1 1 * @ME@ echo a\n");
    ck_assert_str_eq(schedule_of(rig, twin), "0 4 1 1 *");
    edit(rig, "etc/crontab", "0 4 1 1 * @ME@ echo a\n");
    rig_restart(rig);
    ck_assert_str_eq(task_named(rig, "etc/"), twin);
}
END_TEST

START_TEST(a_comment_sets_keys)
{
    g_autoptr(Rig) rig = cron_rig_new();
    rig_config(rig, "crontabs = true; pools = ({ name = \"backups\"; });"
                    "tasks = ({ name = \"next\"; command = \"true\"; });");
    write_file(rig, "etc/crontab", 0644,
               QUIET "# tpoold: name = \"dump\"; pool = \"backups\"; timeout = \"2h\";\n"
                     "#tpoold: on_success = [\"next\"]\n#Ansible: dump\n@yearly @ME@ true\n"
                     "# tpoold: name = \"next\";\n@yearly @ME@ clash\n"
                     "# tpoold: pool = \"none\";\n@yearly @ME@ lost\n"
                     "# tpoold: timeot = 5;\n@yearly @ME@ typo\n"
                     "# tpoold: name = \"parked\";\n#@yearly @ME@ parked\n@yearly @ME@ last\n");
    rig_start(rig);
    json_t *dump = json_object_get(rig_ctl_json(rig, "show", "dump"), "config");
    ck_assert_str_eq(field_text(dump, "timeout"), "2h");
    ck_assert_str_eq(field_text(dump, "cron"), "@yearly");
    assert_has(field_text(dump, "origin"), "etc/crontab:5");
    rig_ctl_ok(rig, "run", "dump");
    rig_wait(rig, "event=finished task=dump pool=backups result=ok");
    rig_wait(rig, "event=finished task=next");

    for (const char *const *job = ARGV("/clash-", "/lost-", "/typo-", "/last-"); *job; job++)
        assert_has(task_names(rig), *job);
    ck_assert_uint_eq(rig_count(rig, "event=config_error"), 3);
    rig_wait(rig, "event=config_error 'message~did you mean \"timeout\"'");
}
END_TEST

START_TEST(waits_for_another_cron_and_repeats_none_of_its_work)
{
    g_autoptr(Rig) rig = cron_rig_new();
    int lock = open(rig_write(rig, "run/crond.pid", "123\n"), O_RDWR | O_CLOEXEC);
    ck_assert_int_eq(flock(lock, LOCK_EX), 0);
    rig_write(rig, "run/crond.reboot", "");
    write_file(rig, "etc/crontab", 0644, "@reboot @ME@ true\n");
    rig_start(rig);
    rig_wait(rig, "event=config_warning 'message~another cron is running'");
    ck_assert_str_eq(task_names(rig), "");

    close(lock);
    rig_wait(rig, "event=reloaded 'message~added task etc/crontab/'");
    lock = open(rig_path(rig, "run/crond.pid"), O_RDWR | O_CLOEXEC);
    ck_assert_int_ne(flock(lock, LOCK_EX | LOCK_NB), 0);
    rig_config(rig, "# no crontabs");
    rig_ctl_ok(rig, "reload");
    ck_assert_int_eq(flock(lock, LOCK_EX | LOCK_NB), 0);
    close(lock);

    rig_stop(rig);
    rig_config(
        rig, "crontabs = true; tasks = ({ name = \"a\"; delay = \"50ms\"; command = \"true\"; });");
    rig_start(rig);
    rig_wait(rig, "event=finished task=a");
    ck_assert_uint_eq(rig_count(rig, "event=started task~etc/"), 0);
}
END_TEST

START_TEST(runs_what_fell_due_since_the_other_cron_ended)
{
    g_autoptr(Rig) rig = cron_rig_new();
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autoptr(GDateTime) before = g_date_time_add_minutes(now, -1);
    /* A minute that is nearly over may count as missed by the time that the daemon starts. */
    const char *job = "# tpoold: missed = \"run_once\";\n%M %H * * * @ME@ true %M\n";
    g_autofree char *this_minute = g_date_time_format(now, job);
    g_autofree char *last_minute = g_date_time_format(before, job);
    g_autofree char *jobs = g_strconcat(last_minute, this_minute, NULL);
    write_file(rig, "etc/crontab", 0644, jobs);
    g_autofree char *end =
        g_strdup_printf("ended %" G_GINT64_FORMAT "\n", g_date_time_to_unix(now) / 60 * 60 - 1);
    rig_write(rig, "run/crond.pid", end);
    rig_start(rig);
    rig_wait(rig, "event=finished result=ok origin~crontab:4");

    /* A job that comes later is owed nothing. */
    edit(rig, "etc/cron.d/later", this_minute);
    rig_stop(rig);
    ck_assert_uint_eq(rig_count(rig, "event=started"), 1);
}
END_TEST

static const char *import_file(struct rig *rig, const char *name)
{
    return rig_ctl_ok(rig, "import-crontab", "--system", rig_path(rig, name));
}

START_TEST(leaves_out_a_job_that_was_imported_however_its_task_is_edited)
{
    g_autoptr(Rig) rig = cron_rig_new();
    const char *jobs = "5 4 * * sun @ME@ cat%in\n6 4 * * sun @ME@ cat%in\n"
                       "# tpoold: name = \"named\";\n@reboot @ME@ true\n";
    write_file(rig, "etc/crontab", 0644, jobs);
    write_file(rig, "etc/cron.d/site", 0644, "@daily @ME@ true site\n");
    write_file(rig, "etc/cron.d/copied", 0644, "@daily @ME@ true copied\n");
    write_file(rig, "copy", 0644, "@daily @ME@ true copied\n");
    write_file(rig, SPOOL "root", 0600, "@daily true own\n");
    write_file(rig, "etc/cron.d/other", 0644, "5 4 * * sun @ME@ cat%in\n");

    g_autoptr(GString) edited = g_string_new(import_file(rig, "etc/crontab"));
    ck_assert_uint_eq(g_string_replace(edited, " 4 * * sun", " 9 * * mon", 0), 2);
    ck_assert_uint_eq(g_string_replace(edited, "command = \"true\"", "exec = [\"true\"]", 0), 1);
    rig_config(rig, "crontabs = true;\n%s", edited->str);
    ck_assert_int_eq(mkdir(rig_path(rig, "tpoold.d"), 0755), 0);
    rig_write(rig, "tpoold.d/site.conf", import_file(rig, "etc/cron.d/site"));
    rig_write(rig, "tpoold.d/copy.conf", import_file(rig, "copy"));
    rig_write(
        rig, "tpoold.d/root.conf",
        rig_ctl_run(rig, "@daily true own\n", ARGV("import-crontab", "--user=root", "-"))->out);
    rig_start(rig);

    ck_assert_uint_eq(rig_count(rig, "event=config_warning 'message~replaces it'"),
                      geteuid() == 0 ? 6 : 5);
    assert_has(task_named(rig, "cron.d/"), "cron.d/other/");
    assert_lacks(task_names(rig), "etc/crontab/");
    assert_lacks(task_names(rig), "root/");
}
END_TEST

START_TEST(leaves_out_a_job_that_a_task_repeats_exactly)
{
    g_autoptr(Rig) rig = cron_rig_new();
    write_file(rig, "etc/crontab", 0644, "A=1\n5 4 * * sun @ME@ cat%in\n");
    write_file(rig, "etc/cron.d/other", 0644,
               "A=1\n6 4 * * sun @ME@ cat%in\n5 4 * * sun @ME@ cat%more\n"
               "A=2\n5 4 * * sun @ME@ cat%in\n");
    rig_config(rig,
               "crontabs = true; tasks = ({ name = \"a\"; user = \"%s\"; cron = \"5 4 * * 0\";"
               "command = \"cat\"; stdin = \"in\\n\"; env = [\"SHELL=/bin/sh\", \"A=1\"]; });",
               g_get_user_name());
    rig_start(rig);

    ck_assert_uint_eq(rig_count(rig, "event=config_warning 'message~this job is left out'"), 1);
    assert_lacks(task_names(rig), "etc/crontab/");
}
END_TEST

/* Whether a start runs it, where cron has run its @reboot jobs before or after its file's last
 * write. */
static bool runs_imported_reboot_task(bool cron_was_first, bool is_known)
{
    g_autoptr(Rig) rig = cron_rig_new();
    const char *booted = rig_write(rig, "run/crond.reboot", "");
    write_file(rig, "copy", 0644, "@reboot @ME@ id\n");
    rig_config(rig, "tasks = ({ name = \"later\"; delay = \"50ms\"; command = \"true\"; });");
    ck_assert_int_eq(mkdir(rig_path(rig, "tpoold.d"), 0755), 0);
    if (is_known) { /* as after an earlier boot: the state has the task, but not this boot */
        rig_write(rig, "tpoold.d/copy.conf",
                  "tasks = ({ name = \"copy-id\"; at = \"2099-01-01\"; command = \"id\"; });");
        rig_start(rig);
        rig_wait(rig, "event=finished task=later");
        rig_stop(rig);
    }
    const char *imported = rig_write(rig, "tpoold.d/copy.conf", import_file(rig, "copy"));
    ck_assert_int_eq(utime(cron_was_first ? booted : imported, &(struct utimbuf){ 1, 1 }), 0);

    rig_start(rig);
    rig_wait_nth(rig, 1 + is_known, "event=finished task=later");
    rig_stop(rig);
    return rig_count(rig, "event=started task=copy-id") > 0;
}

START_TEST(an_import_does_not_repeat_a_reboot_job)
{
    ck_assert(!runs_imported_reboot_task(true, false));
    ck_assert(runs_imported_reboot_task(false, false));
    ck_assert(runs_imported_reboot_task(true, true));
}
END_TEST

START_TEST(reboot_jobs_run_once_and_say_so_to_other_crons)
{
    g_autoptr(Rig) rig = cron_rig_new();
    write_file(rig, "etc/crontab", 0644, "@reboot @ME@ true\n");
    rig_start(rig);
    rig_wait(rig, "event=finished result=ok");
    edit(rig, "etc/crontab", "@reboot @ME@ true\n@reboot @ME@ true again\n");
    rig_stop(rig);
    ck_assert_int_eq(access(rig_path(rig, "run/crond.reboot"), F_OK), 0);

    write_file(rig, "etc/cron.d/later", 0644, "@reboot @ME@ true\n");
    rig_config(
        rig, "crontabs = true; tasks = ({ name = \"a\"; delay = \"50ms\"; command = \"true\"; });");
    rig_start(rig);
    rig_wait(rig, "event=finished task=a");
    ck_assert_uint_eq(rig_count(rig, "event=started"), 2);
}
END_TEST

START_TEST(a_job_passes_pam)
{
    g_autoptr(Rig) rig = cron_rig_new();
    rig_write(rig, "limits.conf", "nobody hard nofile 77\n");
    rig_write(rig, "environment", "FROM_PAM=yes\nA=pam\n");
    rig_write(rig, "etc/pam.d/cron",
              "auth required pam_permit.so\n"
              "account required pam_succeed_if.so quiet user != daemon\n"
              "session required pam_limits.so conf=@DIR@/limits.conf\n"
              "session required pam_env.so conffile=/dev/null envfile=@DIR@/environment\n"
              "session required pam_exec.so quiet log=@DIR@/sessions /usr/bin/printenv PAM_TYPE\n");
    write_file(
        rig, "etc/crontab", 0644,
        QUIET
        "A=own\n@yearly nobody echo $(id -un) $(ulimit -Hn) $FROM_PAM $A\n"
        "@yearly daemon refused\n@yearly nobody kill -USR1 $$\n"
        "# tpoold: limits = { open_files = 33; };\n@yearly nobody ls /proc/self/fd; ulimit -n\n"
        "SHELL=/no/shell\n@yearly nobody missing\n");
    rig_start(rig);
    ck_assert_str_eq(output_of(rig, "etc/crontab/echo-"), "nobody 77 yes own\n");
    assert_has(rig_read(rig, "sessions"), "close_session");
    ck_assert_str_eq(output_of(rig, "etc/crontab/ls-"), "0\n1\n2\n3\n33\n");

    for (const char *const *job = ARGV("etc/crontab/ref", "etc/crontab/kill", "etc/crontab/mis");
         *job; job++)
        rig_ctl_ok(rig, "run", task_named(rig, *job));
    rig_wait(rig, "event=finished result=failed 'error~PAM refuses the account of daemon'");
    rig_wait(rig, "event=finished task~kill signal=%d", SIGUSR1);
    rig_wait(rig, "event=finished exit_status=127 'error~cannot run /no/shell'");
    ck_assert_uint_eq(rig_count(rig, "event=output task~refused"), 0);
}
END_TEST

START_TEST(a_session_outlives_the_daemon_and_is_closed_after_a_cancel)
{
    g_autoptr(Rig) rig = cron_rig_new();
    rig_write(rig, "etc/pam.d/cron",
              "auth required pam_permit.so\naccount required pam_permit.so\n"
              "session required pam_exec.so quiet log=@DIR@/sessions /usr/bin/printenv PAM_TYPE\n");
    write_file(rig, "etc/crontab", 0644, QUIET "@reboot nobody echo up; exec sleep 600\n");
    rig_start(rig);
    g_autofree char *run =
        g_strdup_printf("%d", (int)field_number(rig_wait(rig, "event=output line=up"), "run"));
    rig_kill(rig);
    rig_start(rig);
    assert_lacks(rig_read(rig, "sessions"), "close_session");
    rig_ctl_ok(rig, "cancel", run);
    rig_wait(rig, "event=finished result=cancelled signal=%d", SIGTERM);
    assert_has(rig_read(rig, "sessions"), "close_session");
}
END_TEST

START_TEST(what_a_job_leaves_in_the_background_outlives_its_session)
{
    g_autoptr(Rig) rig = cron_rig_new();
    write_file(rig, "etc/crontab", 0644,
               QUIET "@reboot nobody (while [ -e /proc/$PPID ]; do sleep 0.01; done; echo on) &\n");
    rig_start(rig);
    rig_wait(rig, "event=output line=on");
}
END_TEST

Suite *test_suite(void)
{
    bool is_root = geteuid() == 0;
    return SUITE_OF(
        "host", reads_all_three_places, follows_every_kind_of_change,
        refuses_what_cron_refuses_and_nothing_else, an_owner_is_told_of_errors_once,
        a_job_keeps_its_name_and_history, a_comment_sets_keys,
        waits_for_another_cron_and_repeats_none_of_its_work,
        runs_what_fell_due_since_the_other_cron_ended,
        leaves_out_a_job_that_was_imported_however_its_task_is_edited,
        leaves_out_a_job_that_a_task_repeats_exactly, an_import_does_not_repeat_a_reboot_job,
        reboot_jobs_run_once_and_say_so_to_other_crons, is_root ? a_job_passes_pam : NULL,
        a_session_outlives_the_daemon_and_is_closed_after_a_cancel,
        what_a_job_leaves_in_the_background_outlives_its_session);
}
