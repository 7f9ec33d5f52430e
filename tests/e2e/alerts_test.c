/* Alerts from the real daemon, to a web server and a sendmail of the test's own. */
#include "e2e/fixture.h"
#include "support/receiver.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define SECRET "s3cret-path"
#define FAILS_UNTIL_MENDED "{ name = \"a\"; command = \"echo private; test -e @DIR@/mended\"; }"

static void configure(struct receiver *receiver, const char *alert_keys, const char *tasks)
{
    rig_config(rig, "alerts = { webhook = \"%s/" SECRET "\"; %s }; tasks = (%s);",
               receiver_url(receiver), alert_keys, tasks);
}

static json_t *expect(struct receiver *receiver, size_t nth, const char *state, const char *task,
                      const char *reason)
{
    json_t *message = rig_parse(rig, receiver_body(receiver, nth));
    ck_assert_str_eq(field_text(message, "state"), state);
    ck_assert_str_eq(field_text(message, "task"), task);
    ck_assert_str_eq(field_text(message, "reason"), reason);
    return message;
}

/* Puts a sendmail first in the PATH, for this test's processes alone. It needs root. */
static bool fake_sendmail(const char *commands)
{
    ck_assert_int_eq(mkdir(rig_path(rig, "sbin"), 0755), 0);
    rig_write_script(rig, "sbin/sendmail", commands);
    if (unshare(CLONE_NEWNS) < 0) {
        puts("SKIPPED (needs a mount namespace): mail");
        return false;
    }
    ck_assert_int_eq(mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL), 0);
    ck_assert_int_eq(mount(rig_path(rig, "sbin"), "/usr/local/sbin", "none", MS_BIND, NULL), 0);
    return true;
}

START_TEST(a_failure_and_its_end_are_posted_and_listed)
{
    g_autoptr(Receiver) receiver = receiver_new();
    receiver_open(receiver);
    configure(receiver, "", FAILS_UNTIL_MENDED);
    rig_start(rig);
    assert_contains(rig_ctl_ok(rig, "alerts"), "Nothing is wrong.");
    ck_assert_int_eq(rig_ctl(rig, "run", "a", "--wait")->status, 1);

    json_t *message = expect(receiver, 1, "failing", "a", "failed");
    assert_contains(receiver_request(receiver, 1), "POST /" SECRET " ");
    assert_contains(receiver_request(receiver, 1), "Content-Type: application/json\r\n");
    ck_assert_str_eq(field_text(message, "host"), g_get_host_name());
    ck_assert_int_eq(field_number(message, "run"), 1);
    assert_contains(field_text(message, "text"), "exit status 1");
    ck_assert_ptr_null(strstr(receiver_body(receiver, 1), "private"));

    assert_contains(rig_ctl_ok(rig, "alerts"), "finished a (run 1): failed");
    assert_contains(rig_ctl_ok(rig, "status"), "finished a (run 1): failed");
    assert_contains(rig_ctl_ok(rig, "top", "--json"), "\"reason\": \"failed\"");
    assert_contains(rig_ctl_ok(rig, "metrics"),
                    "_since_time_seconds{task=\"a\",reason=\"failed\"}");
    g_autofree char *maps = NULL;
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", rig->daemon->pid);
    ck_assert(g_file_get_contents(path, &maps, NULL, NULL));
    ck_assert_ptr_null(strstr(maps, "libcurl"));

    rig_ctl_ok(rig, "alerts", "--clear", "a");
    assert_contains(field_text(expect(receiver, 2, "recovered", "a", "failed"), "text"), "cleared");
    assert_contains(rig_ctl_ok(rig, "metrics"), "tpoold_alerts 0\n");
    ck_assert_int_eq(rig_ctl(rig, "alerts", "--clear", "a")->status, 1);
}

START_TEST(nothing_is_lost_while_the_receiver_is_down_and_the_daemon_is_killed)
{
    g_autoptr(Receiver) receiver = receiver_new();
    configure(receiver, "", FAILS_UNTIL_MENDED);
    rig_start(rig);
    rig_ctl_ok(rig, "run", "a");
    rig_wait(rig, "event=finished task=@webhook error~'Connection refused'");
    rig_write(rig, "mended", "");
    rig_ctl_ok(rig, "run", "a", "--wait");
    rig_kill(rig);

    rig_start(rig);
    receiver_open(receiver);
    expect(receiver, 1, "failing", "a", "failed");
    expect(receiver, 2, "recovered", "a", "failed");

    const char *const views[] = {
        rig_ctl_ok(rig, "show", "@webhook"),       rig_ctl_ok(rig, "show", "@webhook", "--json"),
        rig_ctl_ok(rig, "history", "--json"),      rig_ctl_ok(rig, "tasks", "--json"),
        rig_read(rig, strrchr(rig->log, '/') + 1),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++)
        ck_assert_msg(*views[i] && !strstr(views[i], SECRET) && !strstr(views[i], "127.0.0.1"),
                      "%.1000s", views[i]);
}

START_TEST(a_message_that_the_receiver_refuses_gives_way_to_the_next)
{
    g_autoptr(Receiver) receiver = receiver_new();
    receiver_open(receiver);
    receiver_answer(receiver, 413);
    configure(receiver, "", FAILS_UNTIL_MENDED);
    rig_start(rig);
    rig_ctl_ok(rig, "run", "a");
    rig_wait(rig, "event=finished task=@webhook error~'status 413' message~retrying");
    rig_write(rig, "mended", "");
    rig_ctl_ok(rig, "run", "a", "--wait");
    rig_wait(rig, "event=started task=@webhook origin='a: recovered'");
}

START_TEST(a_mail_that_sendmail_puts_off_is_tried_again)
{
    if (!fake_sendmail("mkdir @DIR@/tried 2>/dev/null && exit 75; cat >>@DIR@/mail"))
        return;
    rig_config(rig,
               "tasks = ({ name = \"a\"; delay = 0; mail_to = \"me\"; exec = [\"false\"]; });");
    rig_start(rig);
    rig_wait(rig, "event=finished task=@mail attempt=2 result=ok");
    assert_contains(rig_read(rig, "mail"), "To: me\n");
}

START_TEST(a_long_mail_has_the_start_and_the_end_and_names_the_rest)
{
    if (!fake_sendmail("cat >>@DIR@/mail"))
        return;
    rig_config(rig, "tasks = ({ name = \"a\"; delay = 0; mail_to = \"me\"; output_limit = 0; "
                    "command = \"seq -f %%099g 30000; echo cause; seq -f %%099g 400; false\"; });");
    rig_start(rig);
    rig_wait(rig, "event=finished task=@mail result=ok");
    const char *mail = rig_read(rig, "mail");
    ck_assert(strstr(mail, "000000001\n") && strstr(mail, "\ncause\n"));
    ck_assert(strstr(mail, "bytes left out here; see tpoolctl logs 1]\n"));
}

START_TEST(hostile_text_stays_text)
{
    bool has_mail = fake_sendmail("cat >>@DIR@/mail");
    g_autoptr(Receiver) receiver = receiver_new();
    receiver_open(receiver);
    rig_write(rig, "said", "\033[2J\xff```<!here> @all\r\n.\nBcc: x\n");
    configure(receiver, "output = true; mail_to = \"me\"; task = \"page\";",
              "{ name = \"<!channel> \\\"$(id)\\\" [x](y)\"; delay = 0; "
              "  command = \"cat @DIR@/said; false\"; },"
              "{ name = \"page\"; command = \"cat >@DIR@/paged\"; }");
    rig_start(rig);

    json_t *message = expect(receiver, 1, "failing", "<!channel> \"$(id)\" [x](y)", "failed");
    const char *text = field_text(message, "text");
    assert_contains(text, "&lt;!channel&gt;");
    assert_contains(text, "\\xff`");
    ck_assert(!strpbrk(text, "<>\033\r") && !strstr(text, "@all") && !strstr(text, "]("));
    ck_assert_ptr_null(strstr(text, "xff```"));
    rig_wait(rig, "event=finished task=page result=ok");
    ck_assert_str_eq(rig_read(rig, "paged"), receiver_body(receiver, 1));
    if (!has_mail)
        return;
    rig_wait(rig, "event=finished task=@mail result=ok");
    const char *mail = rig_read(rig, "mail");
    ck_assert(!strpbrk(mail, "\033\r\xff") && strstr(mail, "Bcc: x") > strstr(mail, "\n\n"));
}

START_TEST(a_test_reports_each_route_and_is_not_tried_again)
{
    g_autoptr(Receiver) receiver = receiver_new();
    receiver_open(receiver);
    configure(receiver, "task = \"page\";", "{ name = \"page\"; exec = [\"true\"]; }");
    rig_start(rig);
    ck_assert_uint_eq(json_array_size(rig_ctl_json(rig, "alerts", "--test")), 2);
    expect(receiver, 1, "failing", "@test", "test");

    receiver_answer(receiver, 404);
    const struct program *test = rig_ctl(rig, "alerts", "--test");
    ck_assert_int_eq(test->status, 1);
    assert_contains(test->out, "status 404");
    assert_contains(test->out, "sent");

    rig_config(rig, "# none");
    rig_reload(rig);
    assert_contains(rig_ctl(rig, "alerts", "--test")->err, "has no `alerts`");
}

START_TEST(the_daemons_own_trouble_and_a_refused_reload_are_told)
{
    g_autoptr(Receiver) receiver = receiver_new();
    receiver_open(receiver);
    rig_config(rig, "alerts = { webhook = \"%s\"; }; metrics_file = \"@DIR@/none/m\";",
               receiver_url(receiver));
    rig_start(rig);
    expect(receiver, 1, "failing", "@metrics", "trouble");
    ck_assert_int_eq(mkdir(rig_path(rig, "none"), 0755), 0);
    expect(receiver, 2, "recovered", "@metrics", "trouble");

    configure(receiver, "", "3");
    ck_assert_int_eq(rig_ctl(rig, "reload")->status, 1);
    expect(receiver, 3, "failing", "@config", "config");
    assert_contains(rig_ctl_ok(rig, "status"), "was refused");
    configure(receiver, "", "");
    rig_reload(rig);
    expect(receiver, 4, "recovered", "@config", "config");
}

START_TEST(a_crontabs_job_goes_by_the_hosts_routes)
{
    g_autoptr(Receiver) receiver = receiver_new();
    receiver_open(receiver);
    configure(receiver, "", "");
    const char *tab = rig_write(rig, "tab", "# tpoold: name = \"job\";\n@reboot false\n");
    g_autoptr(Program) daemon =
        program_start(ARGV(rig->program, "-c", rig->config, "--crontab", tab, "--socket",
                           rig->socket, "--state-dir", rig->state_dir),
                      NULL);
    expect(receiver, 1, "failing", "job", "failed");
    rig_write(rig, "tab", "# tpoold: name = \"next\";\n@daily true\n");
    expect(receiver, 2, "recovered", "job", "failed");
    kill(daemon->pid, SIGTERM);
    ck_assert_int_eq(program_wait(daemon), 0);
    assert_contains(daemon->err, "added task next; removed task job");
}

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("e2e: alerts", &tests);
    tcase_add_test(tests, a_failure_and_its_end_are_posted_and_listed);
    tcase_add_test(tests, nothing_is_lost_while_the_receiver_is_down_and_the_daemon_is_killed);
    tcase_add_test(tests, a_message_that_the_receiver_refuses_gives_way_to_the_next);
    tcase_add_test(tests, a_mail_that_sendmail_puts_off_is_tried_again);
    tcase_add_test(tests, a_long_mail_has_the_start_and_the_end_and_names_the_rest);
    tcase_add_test(tests, hostile_text_stays_text);
    tcase_add_test(tests, a_test_reports_each_route_and_is_not_tried_again);
    tcase_add_test(tests, the_daemons_own_trouble_and_a_refused_reload_are_told);
    tcase_add_test(tests, a_crontabs_job_goes_by_the_hosts_routes);
    return suite;
}
