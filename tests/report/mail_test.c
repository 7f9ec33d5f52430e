#include "report/mail.h"
#include "report/samples.h"
#include "support/program.h"
#include "support/suite.h"

static char *compose(const struct task_conf *task, const char *output)
{
    struct event event = sample_finished(task->name, RESULT_FAILED);
    g_autoptr(GBytes) bytes = output ? g_bytes_new(output, strlen(output)) : NULL;
    g_autoptr(GBytes) mail = mail_compose(task, &event, bytes);
    return g_strndup(g_bytes_get_data(mail, NULL), g_bytes_get_size(mail));
}

START_TEST(mail_tells_what_ran_and_what_it_printed)
{
    struct task_conf task = {
        .name = "dump",
        .origin = "/etc/tpoold.conf:7",
        .command = "pg_dumpall",
        .env = ARGV("PASSWORD=secret"),
        .mail_to = ARGV("root", "ops@example.org"),
    };
    g_autofree char *mail = compose(&task, "one\r\n\n\033[1mtwo");
    g_autofree char *expected =
        g_strdup_printf("To: root,\n ops@example.org\n"
                        "Subject: tpoold on %s: dump: failed\n"
                        "MIME-Version: 1.0\n"
                        "Content-Type: text/plain; charset=UTF-8\n"
                        "Content-Transfer-Encoding: 8bit\n"
                        "Auto-Submitted: auto-generated\n\n"
                        "finished dump (run 812): failed after 3min, exit status 3\n\n"
                        "Task:        dump\n"
                        "Defined at:  /etc/tpoold.conf:7\n"
                        "Command:     pg_dumpall\n\n"
                        "Output:\none\n\ntwo\n",
                        g_get_host_name());
    ck_assert_str_eq(mail, expected);
}

START_TEST(an_imported_task_mails_as_its_job_did)
{
    struct task_conf task = {
        .name = "dump",
        .replaces = ARGV("etc/crontab/pg-dumpall-3f9a"),
        .command = "pg_dumpall",
        .env = ARGV("MAILFROM=db@example.org", "CONTENT_TYPE=text/html"),
        .mail_to = ARGV("root"),
        .mail_on = MAIL_ON_OUTPUT,
    };
    g_autofree char *mail = compose(&task, "<p>done\n");
    ck_assert(g_str_has_prefix(mail, "From: db@example.org\nTo: root\nSubject: Cron <root@"));
    ck_assert_ptr_nonnull(strstr(mail, "\nContent-Type: text/html\n"));
    ck_assert(g_str_has_suffix(mail, "\n\n<p>done\n"));
}

START_TEST(no_value_adds_a_header)
{
    struct task_conf task = { .name = "a\nBcc: x", .mail_to = ARGV("b\r\nBcc: y", "c\n\nbody") };
    g_autofree char *mail = compose(&task, NULL);
    ck_assert_ptr_null(strstr(mail, "\nBcc"));
    ck_assert_ptr_null(strchr(mail, '\r'));
    ck_assert(strstr(mail, "\n\n") > strstr(mail, "Auto-Submitted"));
}

START_TEST(a_subject_that_is_not_ascii_is_encoded)
{
    struct task_conf task = { .name = "毎晩のデータベースのバックアップと検証",
                              .mail_to = ARGV("root") };
    g_autofree char *mail = compose(&task, NULL);
    g_autoptr(GString) subject = g_string_new(NULL);
    for (char *word = mail; (word = strstr(word, "=?UTF-8?B?"));) {
        word += strlen("=?UTF-8?B?");
        g_autofree char *encoded = g_strndup(word, strcspn(word, "?"));
        size_t size;
        const char *decoded = (char *)g_base64_decode_inplace(encoded, &size);
        ck_assert(g_utf8_validate(decoded, size, NULL));
        g_string_append_len(subject, decoded, size);
    }
    ck_assert(g_str_has_suffix(subject->str, ": 毎晩のデータベースのバックアップと検証: failed"));
}

START_TEST(long_lines_are_broken_between_characters)
{
    g_autoptr(GString) output = g_string_new("x");
    for (int i = 0; i < 1000; i++)
        g_string_append(output, "é");
    g_autofree char *mail =
        compose(&(struct task_conf){ .name = "a", .mail_to = ARGV("root") }, output->str);
    ck_assert(g_utf8_validate(mail, -1, NULL));
    g_auto(GStrv) lines = g_strsplit(mail, "\n", -1);
    for (char **line = lines; *line; line++)
        ck_assert_uint_lt(strlen(*line), 998);
    g_autofree char *joined = g_strjoinv("", lines);
    ck_assert(g_str_has_suffix(joined, output->str));
}

Suite *test_suite(void)
{
    TCase *tests = tcase_create("mail");
    tcase_add_test(tests, mail_tells_what_ran_and_what_it_printed);
    tcase_add_test(tests, an_imported_task_mails_as_its_job_did);
    tcase_add_test(tests, no_value_adds_a_header);
    tcase_add_test(tests, a_subject_that_is_not_ascii_is_encoded);
    tcase_add_test(tests, long_lines_are_broken_between_characters);
    Suite *suite = suite_create("mail");
    suite_add_tcase(suite, tests);
    return suite;
}
