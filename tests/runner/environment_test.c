#include "lab.h"

#include "supervise/env_file.h"

#include <pwd.h>
#include <sys/stat.h>

#define RUN_VARIABLES                                                      \
    "TPOOLD_TASK=t\nTPOOLD_POOL=default\nTPOOLD_RUN=1\nTPOOLD_ATTEMPT=1\n" \
    "TPOOLD_SCHEDULED=1970-01-01T09:00:00+09:00\nTPOOLD_SOCKET=@DIR@/socket\n"
#define PRINT_ENVIRONMENT "exec = [\"/usr/bin/env\"]; timezone = \"Asia/Tokyo\";"

static void give_daemon_an_environment(void)
{
    setenv("LANG", "xx_XX", true);
    setenv("NOTIFY_SOCKET", "/none", true);
    for (const char *const *name = ARGV("A", "B", "C", "HOME"); *name; name++)
        setenv(*name, "inherited", true);
    lab_restart(BUILD_DIR);
}

START_TEST(is_exactly_as_documented)
{
    give_daemon_an_environment();
    const struct passwd *user = getpwuid(geteuid());
    g_autofree char *expected =
        g_strdup_printf("PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n"
                        "HOME=%s\nUSER=%s\nLOGNAME=%s\nSHELL=/bin/sh\nLANG=xx_XX\n" RUN_VARIABLES,
                        user->pw_dir, user->pw_name, user->pw_name);
    assert_prints(run(PRINT_ENVIRONMENT), expected);
}

START_TEST(stronger_sources_win)
{
    give_daemon_an_environment();
    lab_write("env", "B=file\nC=file\nUSER=file\n", 0600);
    struct attempt *attempt = run(PRINT_ENVIRONMENT "inherit_env = true; env_file = \"@DIR@/env\";"
                                                    "env = [\"C=own\"];");
    g_auto(GStrv) entries = g_strsplit(attempt->out->str, "\n", 0);
    ck_assert_pstr_eq(g_environ_getenv(entries, "A"), "inherited");
    ck_assert_pstr_eq(g_environ_getenv(entries, "HOME"), getpwuid(geteuid())->pw_dir);
    ck_assert_pstr_eq(g_environ_getenv(entries, "B"), "file");
    ck_assert_pstr_eq(g_environ_getenv(entries, "USER"), "file");
    ck_assert_pstr_eq(g_environ_getenv(entries, "C"), "own");
    ck_assert_pstr_eq(g_environ_getenv(entries, "NOTIFY_SOCKET"), NULL);
}

START_TEST(inherits_only_the_names_listed)
{
    give_daemon_an_environment();
    assert_prints(run("command = \"echo $A,$B,${Z-unset}\"; inherit_env = [\"A\", \"Z\"];"),
                  "inherited,,unset\n");
}

START_TEST(a_chained_run_knows_its_parent)
{
    struct attempt *attempt = prepare("command = \"env | grep PARENT | sort\";");
    attempt->spec.parent_task = g_strdup("dump");
    attempt->spec.parent_run = 41;
    attempt->spec.parent_result = RESULT_TIMEOUT;
    assert_prints(attempt_run(attempt),
                  "TPOOLD_PARENT_RESULT=timeout\nTPOOLD_PARENT_RUN=41\nTPOOLD_PARENT_TASK=dump\n");
}

static struct attempt *submit(const char *const *argv)
{
    struct attempt *attempt = prepare(PRINT_ENVIRONMENT);
    struct submission *submission = attempt->spec.submission = submission_new();
    submission->directory = g_strdup(lab.dir);
    submission->umask = 027;
    submission->env = g_strdupv((char **)ARGV("A=\xff", "TPOOLD_RUN=9", "TPOOLD_PARENT_RUN=8"));
    attempt->spec.argv = g_strdupv((char **)argv);
    return attempt_run(attempt);
}

START_TEST(a_submitted_run_has_its_callers_setting)
{
    assert_prints(submit(ARGV("env")), "A=\xff\n" RUN_VARIABLES);
    assert_prints(submit(ARGV("sh", "-c", "pwd; umask; echo $0", "\xfe")), "@DIR@\n0027\n\xfe\n");
}

START_TEST(the_env_file_is_read_at_each_run)
{
    lab_write("env", "A=1\n", 0600);
    assert_prints(run("command = \"echo $A\"; env_file = \"@DIR@/env\";"), "1\n");

    lab_write("env", "A=2\nthe secret\n", 0600);
    struct attempt *attempt = attempt_run(attempt_new(0));
    assert_prints(attempt, "2\n");
    assert_contains(attempt->err->str, "/env:2 is not NAME=value");
    ck_assert_ptr_null(strstr(attempt->err->str, "secret"));

    lab_write("env", "B=#fff\nC='a #b'\nA=3 # three\n", 0600);
    attempt = attempt_run(attempt_new(0));
    assert_prints(attempt, "3 # three\n");
    assert_contains(attempt->err->str, "/env:3 has a # that is part of the value");
}

/* Gives the variables joined by |, or the error. */
static char *read_env_file(const char *path)
{
    struct env_file file;
    char *error;
    if (!env_file_read(&file, lab_expand(path), NULL, &error))
        return error;
    g_autoptr(GPtrArray) variables = file.variables;
    g_ptr_array_add(variables, NULL);
    return g_strjoinv("|", (char **)variables->pdata);
}

START_TEST(env_files_are_read_as_systemd_reads_them)
{
    static const char *const cases[][2] = {
        { "", "" },
        { "# A=1\n  ; B=2\n\nC=3", "C=3" },
        { "  A = b  c \t\nB=\n", "A=b  c|B=" },
        { "A=b # not a comment\nB=$A", "A=b # not a comment|B=$A" },
        { "A=it's \"so\"", "A=it's \"so\"" },
        { "A=a\\\nb\\ \nB=\\\\\\n", "A=ab |B=\\n" },
        { "A=' a\\n\n# b '  \n", "A= a\\n\n# b " },
        { "A=\"\\\"\\$\\\\\\n\\\nb\"", "A=\"$\\\\nb" },
        { "A='a' \"b\" c", "A=abc" },
        { "A=b=c\n1A=x\nA-B=y\n=z\nstray\n", "A=b=c" },
        { "export A=1\nexport=2", "A=1|export=2" },
        { "\357\273\277A=\303\251\r\nB='1\r\n2'\rC=a\\\r\nb", "A=\303\251|B=1\n2|C=ab" },
        { "A=1\nB=\"2\nC=3\n", "env_file @DIR@/env:2: this value's quote is never closed" },
        { "A='", "env_file @DIR@/env:1: this value's quote is never closed" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        lab_write("env", cases[i][0], 0600);
        g_autofree char *result = read_env_file("@DIR@/env");
        ck_assert_str_eq(result, lab_expand(cases[i][1]));
    }
}

START_TEST(odd_env_files_are_refused)
{
    ck_assert_int_eq(mkfifo(lab_expand("@DIR@/pipe"), 0600), 0);
    g_autofree char *long_text = g_strnfill(1100000, '#');
    lab_write("large", long_text, 0600);
    lab_copy("/bin/true", "binary");

    g_autofree char *pipe = read_env_file("@DIR@/pipe");
    g_autofree char *large = read_env_file("@DIR@/large");
    g_autofree char *binary = read_env_file("@DIR@/binary");
    assert_contains(pipe, "not a regular file");
    assert_contains(large, "larger than 1 MB");
    assert_contains(binary, "NUL byte");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("environment");
    TCase *tests = lab_case(suite, "environment");
    tcase_add_test(tests, is_exactly_as_documented);
    tcase_add_test(tests, stronger_sources_win);
    tcase_add_test(tests, inherits_only_the_names_listed);
    tcase_add_test(tests, a_chained_run_knows_its_parent);
    tcase_add_test(tests, a_submitted_run_has_its_callers_setting);
    tcase_add_test(tests, the_env_file_is_read_at_each_run);
    tcase_add_test(tests, env_files_are_read_as_systemd_reads_them);
    tcase_add_test(tests, odd_env_files_are_refused);
    return suite;
}
