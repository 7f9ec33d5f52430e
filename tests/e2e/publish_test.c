/* What the daemon tells systemd, here a socket of the test's own, and metrics_file. */
#include "e2e/fixture.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static int manager;

static void start_under_manager(const char *watchdog)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    g_strlcpy(address.sun_path, rig_path(rig, "notify"), sizeof address.sun_path);
    manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    ck_assert_int_eq(bind(manager, (struct sockaddr *)&address, sizeof address), 0);

    g_autofree char *variable = g_strconcat("NOTIFY_SOCKET=", address.sun_path, NULL);
    rig->options.env = ARGV(variable, "WATCHDOG_PID", watchdog);
    rig_launch(rig);
    rig->options.env = NULL;
}

/* Reads on until a message starts so, and returns the rest of it. */
static const char *await_message(const char *start)
{
    static char message[4096];
    for (int64_t deadline = wait_deadline();;) {
        ssize_t length = recv(manager, message, sizeof message - 1, 0);
        message[MAX(length, 0)] = '\0';
        if (g_str_has_prefix(message, start))
            return message + strlen(start);
        ck_assert_msg(g_str_has_prefix(start, "STOPPING") || !strstr(message, "STOPPING"),
                      "STOPPING came while waiting for %s", start);
        ck_assert_msg(wait_more(deadline), "no message starts with %s", start);
    }
}

/* A manager that stops reading would hold the daemon up. */
static void stop_managing(void)
{
    close(manager);
}

START_TEST(ready_means_that_the_socket_answers_and_the_watchdog_is_fed)
{
    start_under_manager("WATCHDOG_USEC=100000");
    await_message("READY=1");
    rig_ctl_ok(rig, "status");
    for (int i = 0; i < 3; i++)
        await_message("WATCHDOG=1");
    stop_managing();
}
END_TEST

START_TEST(a_refused_reload_ends_with_ready_and_shows_in_the_status)
{
    rig_config(rig, "tasks = ({ name = \"a\"; delay = \"0\"; exec = [\"false\"]; });");
    start_under_manager(NULL);
    await_message("STATUS=Alerts: 1. Tasks: 1, 1 failing. Runs: 0 running, 1 failed.");

    rig_config(rig, "tasks = 3;");
    rig_signal(rig, SIGHUP);
    await_message("RELOADING=1\nMONOTONIC_USEC=");
    await_message("READY=1");
    rig_signal(rig, SIGHUP);
    await_message("STATUS=Config refused");
    stop_managing();
}
END_TEST

START_TEST(a_stop_asks_for_the_time_that_it_may_need)
{
    rig_config(rig, "stop_timeout = \"1h\"; tasks = ({ name = \"a\"; delay = \"0\"; " HELD " });");
    start_under_manager(NULL);
    rig_wait(rig, "event=started");
    rig_signal(rig, SIGTERM);
    await_message("STOPPING=1");
    ck_assert_int_gt(g_ascii_strtoll(await_message("EXTEND_TIMEOUT_USEC="), NULL, 10),
                     G_TIME_SPAN_HOUR + 10 * G_TIME_SPAN_SECOND);
    stop_managing();
    rig_open_gate(rig, "gate");
    ck_assert_int_eq(rig_wait_exit(rig), 0);
}
END_TEST

START_TEST(a_restart_looks_like_a_reload)
{
    start_under_manager(NULL);
    await_message("READY=1");
    rig_ctl_start(rig, NULL, ARGV("restart"));
    await_message("RELOADING=1");
    await_message("READY=1");
    rig_wait_nth(rig, 2, "event=ready");
    stop_managing();
}
END_TEST

static bool file_is_current(void)
{
    return g_str_equal(rig_read(rig, "out/metrics.prom"), rig_ctl_ok(rig, "metrics"));
}

START_TEST(metrics_file_follows_reloads_and_runs_and_tells_of_trouble_once)
{
    rig_start(rig);
    rig_config(rig, "metrics_file = \"@DIR@/out/metrics.prom\";"
                    "tasks = ({ name = \"job\"; exec = [\"true\"]; });");
    rig_reload(rig);
    rig_wait(rig, "event=trouble message~metrics.prom");

    ck_assert_int_eq(mkdir(rig_path(rig, "out"), 0755), 0);
    rig_ctl_ok(rig, "run", "job", "--wait");
    WAIT_UNTIL(file_is_current());
    assert_contains(rig_read(rig, "out/metrics.prom"), "task=\"job\"");
    rig_wait(rig, "event=notice message~'updated again'");
    ck_assert_uint_eq(rig_count(rig, "event=trouble"), 1);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("publish", &tests);
    tcase_add_test(tests, ready_means_that_the_socket_answers_and_the_watchdog_is_fed);
    tcase_add_test(tests, a_refused_reload_ends_with_ready_and_shows_in_the_status);
    tcase_add_test(tests, a_stop_asks_for_the_time_that_it_may_need);
    tcase_add_test(tests, a_restart_looks_like_a_reload);
    tcase_add_test(tests, metrics_file_follows_reloads_and_runs_and_tells_of_trouble_once);
    return suite;
}
