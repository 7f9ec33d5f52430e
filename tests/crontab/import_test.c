/* What a crontab turns into, as the daemon's own loader reads it. */
#include "ctl/crontab_write.h"
#include "support/suite.h"

#include <string.h>

#define SOURCE(...)            \
    (&(struct crontab_source){ \
        .dialect = DIALECT_IMPORT, .search_path = "/usr/bin:/bin", __VA_ARGS__ })
#define USER_CRONTAB SOURCE(.path = "tab", .user = "nobody", .is_restricted = true)
#define SYSTEM_CRONTAB SOURCE(.path = "/etc/cron.d/site")

typedef struct config Config;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_unref)

static char *messages(const struct crontab *crontab)
{
    GString *text = g_string_new("");
    for (unsigned i = 0; i < crontab->diagnostics->len; i++)
        g_string_append_printf(text, "%s\n",
                               ((struct diagnostic *)crontab->diagnostics->pdata[i])->text);
    return g_string_free(text, FALSE);
}

static char *import_text(const struct crontab_source *source, const char *text)
{
    g_autoptr(Crontab) crontab = import_read(source, text, strlen(text));
    ck_assert_msg(!crontab->errors, "%s", messages(crontab));
    return import_to_config(&(struct import){ .crontab = crontab });
}

static struct config *import(const struct crontab_source *source, const char *text)
{
    g_autofree char *written = import_text(source, text);
    g_autoptr(GPtrArray) diagnostics = NULL;
    struct config *config = config_load_text("imported.conf", written, strlen(written),
                                             &(struct load_options){ 0 }, &diagnostics);
    ck_assert_msg(config, "%s\n%s", ((struct diagnostic *)diagnostics->pdata[0])->text, written);
    return config;
}

static const char *variable(const struct task_conf *task, const char *name)
{
    return g_environ_getenv((char **)task->env, name);
}

static void assert_list(const char *const *list, const char *expected)
{
    g_autofree char *joined = list ? g_strjoinv("|", (char **)list) : NULL;
    ck_assert_pstr_eq(joined, expected);
}

START_TEST(a_job_behaves_as_under_cron)
{
    g_autoptr(Config) config = import(USER_CRONTAB, " 30\t2  * * mon-fri  echo hi # note\n");
    ck_assert_uint_eq(config->task_count, 1);
    const struct task_conf *task = config->tasks[0];
    ck_assert_str_eq(task->schedule.text, "30 2 * * mon-fri");
    assert_list(task->argv, "/bin/sh|-c|echo hi # note");
    ck_assert_str_eq(task->user, "nobody");
    ck_assert_int_eq(task->overlap, OVERLAP_ALLOW);
    ck_assert_int_eq(task->missed, MISSED_SKIP);
    assert_list(task->mail_to, "nobody");
    ck_assert_int_eq(task->mail_on, MAIL_ON_OUTPUT);
    ck_assert_pstr_eq(variable(task, "PATH"), "/usr/bin:/bin");
    ck_assert_pstr_eq(variable(task, "SHELL"), "/bin/sh");
}
END_TEST

/* As written; the command; its input. */
static const char *const commands[][3] = {
    { "date +\\%H:\\%M", "date +%H:%M", NULL },
    { "date +%H:%M", "date +", "H:\nM\n" },
    { "a%", "a", NULL },
    { "a%%", "a", "\n" },
    { "a%b%", "a", "b\n" },
    { "a\\\\%b", "a\\", "b\n" },
    { "a\\\\\\%b", "a\\%b", NULL },
    { "a%b\\%c\\\\d\\e\\\\%f\\", "a", "b%c\\\\d\\e\\%f\\\n" },
    { "a\\\\\\\\b\\c  ", "a\\\\b\\c", NULL },
    { "a\\  ", "a\\ ", NULL },
    { "a\\", "a\\", NULL },
    { "grep \"\\bx\\n\" '/*'\t\u00e9\x1b", "grep \"\\bx\\n\" '/*'\t\u00e9\x1b", NULL },
    { "A=b run", "A=b run", NULL },
};

START_TEST(translates_a_command)
{
    g_autofree char *text = g_strdup_printf("@daily %s\n", commands[_i][0]);
    g_autoptr(Config) config = import(USER_CRONTAB, text);
    ck_assert_str_eq(config->tasks[0]->command, commands[_i][1]);
    ck_assert_pstr_eq(config->tasks[0]->stdin_text, commands[_i][2]);
}
END_TEST

static const char *const values[][2] = {
    { "V=a b  ", "a b" },
    { "\tV = ' a'", " a" },
    { "V=\" a \"", " a" },
    { "V=\"'a'\"", "a" },
    { "\"V\"=a=b", "a=b" },
    { "V=\"\"", "" },
    { "V=", "" },
    { "V=a # b", "a # b" },
    { "V=$V:~/%\\", "$V:~/%\\" },
    { "V=a \"b\"", "a \"b\"" },
    { "V=1\nV=2", "2" },
};

START_TEST(reads_a_value)
{
    g_autofree char *text = g_strdup_printf("%s\n@daily run\n", values[_i][0]);
    g_autoptr(Config) config = import(USER_CRONTAB, text);
    ck_assert_pstr_eq(variable(config->tasks[0], "V"), values[_i][1]);
}
END_TEST

START_TEST(a_variable_affects_only_later_jobs)
{
    g_autoptr(Config) config =
        import(SYSTEM_CRONTAB, "A=1\nCRON_TZ=Asia/Tokyo\n@daily root first\n"
                               "A=2\nB=3\nSHELL=/bin/bash\nHOME=/srv\nLOGNAME=x\nRANDOM_DELAY=60\n"
                               "CRON_TZ=UTC\nMAILTO=a@example.org, b\n@daily nobody -n second\n"
                               "MAILTO=\"\"\nSHELL=/bin/sh\n@reboot root third\nC=4\n");
    const struct task_conf *first = config->tasks[0], *second = config->tasks[1];
    ck_assert_pstr_eq(variable(first, "A"), "1");
    ck_assert_pstr_eq(variable(first, "B"), NULL);
    ck_assert_str_eq(zone_name(first->schedule.zone), "Asia/Tokyo");
    ck_assert_int_eq(first->schedule.jitter, 0);
    ck_assert_ptr_null(first->directory);
    assert_list(first->mail_to, "root");

    ck_assert_pstr_eq(variable(second, "A"), "2");
    ck_assert_pstr_eq(variable(second, "LOGNAME"), NULL);
    ck_assert_str_eq(second->user, "nobody");
    ck_assert_str_eq(second->directory, "/srv");
    ck_assert_str_eq(zone_name(second->schedule.zone), "UTC");
    ck_assert_int_gt(second->schedule.jitter, 0);
    assert_list(second->argv, "/bin/bash|-c|second");
    assert_list(second->mail_to, "a@example.org|b");
    ck_assert_int_eq(second->mail_on, MAIL_ON_FAILURE);

    const struct task_conf *third = config->tasks[2];
    ck_assert_int_eq(third->schedule.kind, SCHEDULE_REBOOT);
    ck_assert_pstr_eq(variable(third, "B"), "3");
    ck_assert_pstr_eq(variable(third, "C"), NULL);
    assert_list(third->argv, "/bin/sh|-c|third");
    assert_list(third->mail_to, NULL);
}
END_TEST

static const char *const names[][2] = {
    { "/opt/bin/Rotate_Logs.sh >/dev/null 2>&1", "site-rotate-logs" },
    { "cd / && run-parts --report /etc/cron.hourly", "site-cron-hourly" },
    { "test -x /bin/x || ( sleep 5; A=1 nice -n 19 flock /run/a.lock php sync.php )", "site-sync" },
    { "$HOME/bin/site", "site" },
    { "report daily", "site-report-daily" },
    { "report weekly", "site-report-weekly" },
    { "report -p secret", "site-report" },
    { "report-2", "site-report-2" },
    { "report", "site-report-3" },
    { "\u65e5\u672c", "site-job" },
};

START_TEST(names_are_readable_and_unique)
{
    g_autoptr(GString) text = g_string_new("");
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        g_string_append_printf(text, "@daily root %s\n", names[i][0]);
    g_autoptr(Config) config = import(SYSTEM_CRONTAB, text->str);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        ck_assert_str_eq(config->tasks[i]->name, names[i][1]);
}
END_TEST

START_TEST(the_keys_of_a_comment_become_the_tasks)
{
    g_autoptr(Config) config =
        import(SYSTEM_CRONTAB, "# tpoold: name = \"dump\"; overlap = \"skip\"; retries = 2;\n"
                               "# tpoold: timeout = \"2h\"; limits = { open_files = 64; };\n"
                               "@daily root a\n@daily root b\n");
    const struct task_conf *task = config->tasks[0];
    ck_assert_str_eq(task->name, "dump");
    ck_assert_int_eq(task->overlap, OVERLAP_SKIP);
    ck_assert_int_eq(task->retries, 2);
    ck_assert_int_eq(task->timeout, 2 * USEC_HOUR);
    ck_assert_int_eq(task->limits.open_files, 64);
    ck_assert_int_eq(config->tasks[1]->overlap, OVERLAP_ALLOW);
}
END_TEST

/* As written, and what Debian's cron makes of it; NULL if that is never. */
static const char *const times[][2] = {
    { "0 0 31 2 *", NULL },
    { "0 22-5 * * *", NULL },
    { "0 22-5,7 * * *", "0 7 * * *" },
    { "0 0 * * fri-sun", NULL },
    { "0 0 13 * fri-sun", "0 0 13 * *" },
    { "0 0 20-10 * 1", "0 0 * * 1" },
    { "0 0 20-10 * */2", NULL },
    { "0 0 */2 * 6-1", NULL },
    { "0 0 20-10 * 6-1", NULL },
    { "0 0 9-2,*/2 * 1", "0 0 1,*/2 * 1" },
    { "0 0 * * 1#2", "0 0 * * 1" },
    { "*5 1.5 * * *", "* 1 * * *" },
    { "0 0 31 2 0", "0 0 31 2 0" },
    { "007 0 * JAN-Mar/2 7", "007 0 * JAN-Mar/2 7" },
};

START_TEST(times_mean_what_they_mean_to_cron)
{
    g_autofree char *text = g_strdup_printf("%s run\n", times[_i][0]);
    g_autoptr(Config) config = import(USER_CRONTAB, text);
    ck_assert_pstr_eq(config->tasks[0]->schedule.text, times[_i][1]);
}
END_TEST

START_TEST(keeps_comments_in_place)
{
    const char *text = "# top\nA=b\n\n# one \"/*\n@daily a\n  #two \xe9\n@daily b\n# end";
    g_autofree char *written = import_text(USER_CRONTAB, text);
    ck_assert(g_str_has_prefix(written, "# top\n\ndefaults"));
    ck_assert(strstr(written, "  # one \"/*\n  {\n    name = \"nobody-a\""));
    ck_assert(strstr(written, "  #two \ufffd\n  {\n    name = \"nobody-b\""));
    ck_assert(g_str_has_suffix(written, ");\n# end\n"));
    g_autoptr(Config) config = import(USER_CRONTAB, text);
    ck_assert_uint_eq(config->task_count, 2);
}
END_TEST

static const char *const untidy[] = {
    "# c\r\nA=b\r\n\r\n0 1 * * * run%in\r\n",
    "\ufeff# c\nA=b\n\n0 1 * * * run%in\n",
    "# c\nA=b\n\n0 1 * * * run%in",
    " # c \n\tA = b \n  \n 0\t1 * *  *\trun %in\n\n\n",
};

START_TEST(an_untidy_file_gives_the_same_config)
{
    g_autofree char *clean = import_text(USER_CRONTAB, "# c\nA=b\n\n0 1 * * * run%in\n");
    g_autofree char *written = import_text(USER_CRONTAB, untidy[_i]);
    ck_assert_str_eq(written, clean);
}
END_TEST

static const struct {
    bool is_system;
    const char *text, *message;
} notes[] = {
    { false, "\n78 * * * * a\n", "tab:2: minute 78" },
    { false, "0 0 30 2 * a\n", "tab:1: warning: these times never come" },
    { false, "0 19-7 * * * a\n", "tab:1: warning: these times never come" },
    { false, "0 0 * * run\n", "tab:1: bad day of week" },
    { false, "0 0 * * *\n", "tab:1: warning: the job has no command" },
    { false, "@daily %in\n", "tab:1: warning: the job has no command" },
    { false, "0 0 0 * * * a\n", "tab:1: day of month 0" },
    { false, "0 0 1 * * * a\n", "tab:1: one time field too many" },
    { false, "@daily a \\\n  --more\n", "tab:2: neither NAME=value nor a job" },
    { false, "~30 * * * * a\n", "tab:1: \"~\" picks a random time" },
    { false, "@daily root run\n", "tab:1: warning: the command starts with the name" },
    { false, "export A=b\n", "tab:1: a crontab sets a variable" },
    { false, "A=\"b\n", "tab:1: the value of A has no closing quote" },
    { false, "A=\"b\" # c\n", "tab:1: the value of A goes on" },
    { false, "=b\n", "tab:1: warning: \"\" is not a variable name" },
    { false, "SHELL=bash\n", "tab:1: warning: SHELL must be a full path" },
    { false, "MAILTO=a b\n", "tab:1: warning: MAILTO takes plain addresses" },
    { false, "CRON_TZ=Berlin\n", "tab:1: warning: unknown time zone" },
    { false, "RANDOM_DELAY=5m\n", "tab:1: warning: RANDOM_DELAY takes minutes" },
    { false, "# c\r@daily a\n", "tab:1: warning: a carriage return" },
    { false, "A=\xe9\n@daily a\n", "tab: a variable is not UTF-8" },
    { false, "x\n@daily a\ny\n", "tab:3: neither" },
    { true, "7 10 weekly.job run it\n", "an anacrontab line" },
    { true, "@monthly 15 tidy run\n", "an anacrontab line" },
    { true, "@daily /bin/run now\n", "site:1: expected a user and a command" },
    { true, "@daily root\n", "site:1: expected a user and a command" },

    { true, "@daily no-such-user run\n", "site:1: warning: this host has no user" },
    { false, "@daily nobody run\n", "tab:1: warning: the command starts with the name" },
    { false, "@daily date +%F\n", "tab:1: warning: cron ends the command at the first bare %" },
    { false, "@daily a\\\\b\n", "tab:1: warning: Debian's cron turns" },
    { false, "0 0 * * 1#2 a\n", "tab:1: warning: cron reads these times as \"0 0 * * 1\"" },
    { false, "5/15 * * * * a\n", "tab:1: warning: cron does not know" },
    { false, "0 0 * * sat-Sun a\n", "tab:1: warning: these times never come" },
    { false, "@daily -n a\n", "-n becomes" },
    { false, "-0 0 * * * a\n", "tab:1: warning: the leading" },
    { false, "A=\"b \"\n", "tab:1: warning: Debian's cron drops" },
    { false, "HOME=~\n", "tab:1: warning: HOME is not a full path" },
    { false, "@daily a\r\n", "tab:1: warning: lines end with CRLF" },
    { false, "# jobs\r@daily a\r", "tab: its lines end with a carriage return alone" },
    { false, "@daily rm\u00a0x\n", "tab:1: warning: the line holds U+00A0" },
    { false, "@daily a", "tab:1: warning: no final newline" },
    { false, "", "tab: warning: it has no jobs" },
};

START_TEST(says_what_is_wrong_or_differs)
{
    const char *text = notes[_i].text;
    g_autoptr(Crontab) crontab =
        import_read(notes[_i].is_system ? SYSTEM_CRONTAB : USER_CRONTAB, text, strlen(text));
    g_autofree char *said = messages(crontab);
    ck_assert_msg(strstr(said, notes[_i].message), "%s", said);
    ck_assert(!crontab->errors ==
              !g_regex_match_simple("^(?!.*warning).", said, G_REGEX_MULTILINE, 0));
}
END_TEST

START_TEST(an_ordinary_file_gets_no_message)
{
    const char *text =
        "PATH=\"/bin\"\nMAILTO=ops\n*/5 0-6,22 1 Jan-mar sun-fri/2 root date +\\%F\n";
    g_autoptr(Crontab) crontab = crontab_read(SYSTEM_CRONTAB, text, strlen(text));
    g_autofree char *said = messages(crontab);
    ck_assert_str_eq(said, "");
}
END_TEST

START_TEST(refuses_what_would_make_too_large_a_config)
{
    g_autofree char *value = g_strnfill(100000, 'v');
    g_autoptr(GString) text = g_string_new("@daily a\n");
    g_string_append_printf(text, "V=%s\n", value);
    for (int i = 0; i < 700; i++)
        g_string_append(text, "@daily a\n");
    g_autofree char *written = import_text(USER_CRONTAB, text->str);
    ck_assert_ptr_null(written);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("import");
    TCase *tcase = tcase_create("import");
    tcase_add_test(tcase, a_job_behaves_as_under_cron);
    tcase_add_loop_test(tcase, translates_a_command, 0, G_N_ELEMENTS(commands));
    tcase_add_loop_test(tcase, reads_a_value, 0, G_N_ELEMENTS(values));
    tcase_add_test(tcase, a_variable_affects_only_later_jobs);
    tcase_add_test(tcase, names_are_readable_and_unique);
    tcase_add_test(tcase, the_keys_of_a_comment_become_the_tasks);
    tcase_add_loop_test(tcase, times_mean_what_they_mean_to_cron, 0, G_N_ELEMENTS(times));
    tcase_add_test(tcase, keeps_comments_in_place);
    tcase_add_loop_test(tcase, an_untidy_file_gives_the_same_config, 0, G_N_ELEMENTS(untidy));
    tcase_add_loop_test(tcase, says_what_is_wrong_or_differs, 0, G_N_ELEMENTS(notes));
    tcase_add_test(tcase, an_ordinary_file_gets_no_message);
    tcase_add_test(tcase, refuses_what_would_make_too_large_a_config);
    suite_add_tcase(suite, tcase);
    return suite;
}
