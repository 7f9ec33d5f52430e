/* tpoolctl next and tpoolctl import-crontab, as a user runs them. */
#include "crontab/fixture.h"

#include <string.h>
#include <unistd.h>

START_TEST(next_prints_times_without_a_daemon)
{
    g_autoptr(Rig) rig = rig_new();
    ck_assert_str_eq(rig_ctl_ok(rig, "next", "--cron", "30 2 * * *", "--zone", "America/New_York",
                                "--from", "2026-03-07 02:30", "-n", "2"),
                     "2026-03-08T03:00:00-04:00\n2026-03-09T02:30:00-04:00\n");

    json_t *rows = rig_ctl_json(rig, "next", "--cron", "@daily", "--zone=UTC", "--from=1970-01-01");
    ck_assert_uint_eq(json_array_size(rows), 5);
    ck_assert_str_eq(field_text(json_array_get(rows, 0), "time"), "1970-01-02T00:00:00+00:00");
    ck_assert_int_eq(field_number(json_array_get(rows, 0), "time_usec"), INT64_C(86400000000));
}
END_TEST

START_TEST(next_asks_the_daemon_about_a_task)
{
    g_autoptr(Rig) rig = rig_new();
    rig_config(rig, "tasks = ({ name = \"a\"; cron = \"0 9 1 1 *\"; timezone = \"Asia/Tokyo\";"
                    " command = \"true\"; }, { name = \"by-hand\"; command = \"true\"; });");
    rig_start(rig);
    ck_assert_str_eq(rig_ctl_ok(rig, "next", "a", "--from", "2090-06-01", "-n", "1"),
                     "2091-01-01T09:00:00+09:00\n");
    ck_assert_int_eq(rig_ctl(rig, "next", "by-hand")->status, 1);
}
END_TEST

static const struct {
    const char *arguments[6];
    int status;
    const char *message;
} refusals[] = {
    { { "next" }, 2, "give one task" },
    { { "next", "--cron", "0", "2" }, 2, "needs quotes" },
    { { "next", "--cron", "@daily", "-n", "0" }, 2, "-n takes" },
    { { "next", "--cron", "@daily", "--from", "03/01/2027" }, 2, "ambiguous" },
    { { "next", "--cron", "@daily", "--zone", "Mars" }, 1, "unknown time zone" },
    { { "next", "--cron", "0 0 31 4 *" }, 1, "never matches" },
    { { "next", "--cron", "* 2 * 3 0#2", "--zone=America/New_York", "--from=2030-01-01" },
      1,
      "no next time" },
    { { "import-crontab", "--system", "--user", "a", "-" }, 2, "not both" },
    { { "import-crontab", "--user", "", "-" }, 2, "user's name" },
    { { "import-crontab", "--system", "missing" }, 1, "No such file" },
    { { "import-crontab", "--system", "." }, 1, "Is a directory" },
    { { "import-crontab", "--system", "/dev/zero" }, 1, "larger than 16 MB" },
};

START_TEST(refuses_with_a_reason)
{
    g_autoptr(Rig) rig = rig_new();
    struct program *ctl = rig_ctl_run(rig, NULL, refusals[_i].arguments);
    ck_assert_msg(strstr(ctl->err, refusals[_i].message), "%s", ctl->err);
    ck_assert_int_eq(ctl->status, refusals[_i].status);
    ck_assert_str_eq(ctl->out, "");
}
END_TEST

START_TEST(a_bad_line_is_left_out)
{
    g_autoptr(Rig) rig = rig_new();
    struct program *ctl = rig_ctl_run(rig, "@daily root a\n61 * * * * root b\n",
                                      ARGV("import-crontab", "--system", "-"));
    ck_assert_int_eq(ctl->status, 1);
    ck_assert(strstr(ctl->out, "command = \"a\""));
    ck_assert(strstr(ctl->out, "# NOT IMPORTED: 61 * * * * root b\n"));
    ck_assert(strstr(ctl->err, "stdin:2: minute 61"));
}
END_TEST

START_TEST(only_root_must_name_the_user)
{
    g_autoptr(Rig) rig = rig_new();
    struct program *ctl = rig_ctl_run(rig, "@daily a%b\n", ARGV("import-crontab", "--json", "-"));
    ck_assert_int_eq(ctl->status, geteuid() == 0 ? 2 : 0);
    if (geteuid() == 0)
        ctl =
            rig_ctl_run(rig, "@daily a%b\n", ARGV("import-crontab", "--json", "--user=root", "-"));
    json_t *task = json_array_get(rig_parse(rig, ctl->out), 0);
    ck_assert_str_eq(field_text(task, "user"), g_get_user_name());
    ck_assert_str_eq(field_text(task, "stdin"), "b\n");
}
END_TEST

START_TEST(an_imported_job_runs)
{
    g_autoptr(Rig) rig = cron_rig_new();
    rig_write(rig, "tab",
              "MAILTO=''\nA = b c\n@reboot echo \"$A\" 5\\% $(cat)%in%put\n"
              "@reboot (printf -- '-\xe9\\\\n'; cat) | od -An -tx1%\xfc\n");
    rig_config(rig, "%s", rig_ctl_ok(rig, "import-crontab", "--user", g_get_user_name(), "tab"));
    rig_start(rig);
    rig_wait(rig, "event=output 'line=b c 5%% in put'");
    rig_wait(rig, "event=output 'line= 2d e9 0a fc 0a'");
}
END_TEST

START_TEST(a_file_that_cron_distrusts_is_not_imported)
{
    g_autoptr(Rig) rig = cron_rig_new();
    const char *path = write_file(rig, "etc/cron.d/site", 0664, "@daily root a\n");
    ck_assert(strstr(rig_ctl(rig, "import-crontab", "--system", path)->err, "may write to it"));
    path = write_file(rig, "etc/cron.d/site.dpkg-old", 0644, "@daily root a\n");
    ck_assert_int_eq(rig_ctl(rig, "import-crontab", "--system", path)->status, 1);
    path = write_file(rig, "copy", 0666, "@daily root a\n");
    ck_assert_str_eq(rig_ctl(rig, "import-crontab", "--system", path)->out, "");
}
END_TEST

START_TEST(on_ubuntu_jobs_get_the_hosts_path)
{
    g_autoptr(Rig) rig = cron_rig_new();
    write_file(rig, "etc/os-release", 0644, "NAME=\"Linux Mint\"\nID_LIKE=\"ubuntu debian\"\n");
    write_file(rig, "etc/environment", 0644, "PATH=\"/usr/sbin:/snap/bin\"\n");
    rig_write(rig, "tab", "@daily root a\n");
    ck_assert(strstr(rig_ctl_ok(rig, "import-crontab", "--system", "tab"),
                     "\"PATH=/usr/sbin:/snap/bin\""));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("commands");
    TCase *tcase = tcase_create("commands");
    tcase_add_test(tcase, next_prints_times_without_a_daemon);
    tcase_add_test(tcase, next_asks_the_daemon_about_a_task);
    tcase_add_loop_test(tcase, refuses_with_a_reason, 0, G_N_ELEMENTS(refusals));
    tcase_add_test(tcase, a_bad_line_is_left_out);
    tcase_add_test(tcase, only_root_must_name_the_user);
    tcase_add_test(tcase, an_imported_job_runs);
    tcase_add_test(tcase, a_file_that_cron_distrusts_is_not_imported);
    tcase_add_test(tcase, on_ubuntu_jobs_get_the_hosts_path);
    suite_add_tcase(suite, tcase);
    return suite;
}
