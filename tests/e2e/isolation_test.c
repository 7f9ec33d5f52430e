/* Trouble in one place never holds up another pool's timers. */
#include "e2e/fixture.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const char *const policies[] = { "caller_runs", "block", "abort" };

START_TEST(a_pool_full_of_hung_tasks_delays_no_other)
{
    rig_config(rig,
               "pools = ({ name = \"p\"; max = 1; queue_size = 1; on_reject = \"%s\"; });"
               "tasks = ({ name = \"hung\"; pool = \"p\"; fixed_rate = \"20ms\";"
               "overlap = \"allow\"; " HELD " }, " TICK ");",
               policies[_i]);
    rig_start(rig);
    rig_wait(rig, "event=rejected task=hung policy=%s", policies[_i]);
    await_ticks(3);
    rig_ctl_ok(rig, "status");
    ck_assert_uint_eq(rig_count(rig, "event=finished task=hung"), 0);
}
END_TEST

static size_t ticks_on_file(void)
{
    return count_lines(rig_read(rig, "ticks"));
}

static int bytes_waiting(int fd)
{
    int bytes;
    ck_assert_int_eq(ioctl(fd, FIONREAD, &bytes), 0);
    return bytes;
}

/* Starts a daemon that logs far more than its pipe holds, and returns the end that nobody reads. */
static int start_with_stalled_log(void)
{
    rig_config(rig,
               "tasks = ({ name = \"noisy\"; delay = \"0\"; command = \"seq 50000; echo "
               ">@DIR@/printed\"; },"
               "{ name = \"tick\"; fixed_rate = \"20ms\"; command = \"echo >>@DIR@/ticks\"; });");
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    rig->options.err_fd = ends[1];
    rig_launch(rig);
    close(ends[1]);
    WAIT_UNTIL(*rig_read(rig, "printed") && bytes_waiting(ends[0]) > 0);

    size_t ticks = ticks_on_file();
    WAIT_UNTIL(ticks_on_file() >= ticks + 10);
    rig_ctl_ok(rig, "status");
    rig_ctl_ok(rig, "reload");
    return ends[0];
}

START_TEST(a_stalled_log_delays_nothing_and_later_accounts_for_every_run)
{
    int stalled = start_with_stalled_log();
    rig_signal(rig, SIGTERM);

    int log = open(rig->log, O_WRONLY | O_CLOEXEC);
    while (splice(stalled, NULL, log, NULL, 1 << 20, 0) > 0)
        continue;
    close(log);
    close(stalled);
    ck_assert_int_eq(rig_wait_exit(rig), 0);
    ck_assert_uint_eq(rig_count(rig, "event=finished task=tick"), ticks_on_file());
}
END_TEST

START_TEST(a_log_whose_reader_has_left_delays_nothing)
{
    close(start_with_stalled_log());
    size_t ticks = ticks_on_file();
    WAIT_UNTIL(ticks_on_file() >= ticks + 5);
    rig_stop(rig);
}
END_TEST

START_TEST(a_stalled_log_does_not_prevent_a_stop)
{
    int stalled = start_with_stalled_log();
    rig_stop(rig);
    close(stalled);
}
END_TEST

static bool is_full(int pipe)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", pipe);
    struct pollfd writer = { .fd = open(path, O_WRONLY | O_CLOEXEC), .events = POLLOUT };
    bool has_room = poll(&writer, 1, 0) != 0;
    close(writer.fd);
    return !has_room;
}

static bool log_comes_to(int fd, GString *text, const char *wanted)
{
    char bytes[4096];
    for (ssize_t length; bytes_waiting(fd) > 0 && (length = read(fd, bytes, sizeof bytes)) > 0;)
        g_string_append_len(text, bytes, length);
    return strstr(text->str, wanted);
}

START_TEST(a_stalled_log_does_not_prevent_a_restart_which_counts_the_loss)
{
    int stalled = start_with_stalled_log();
    WAIT_UNTIL(is_full(stalled));
    size_t ticks = ticks_on_file();
    WAIT_UNTIL(ticks_on_file() >= ticks + 30); /* more than the pipe's last page holds */
    rig_ctl_ok(rig, "restart", "--wait");
    ticks = ticks_on_file();
    WAIT_UNTIL(ticks_on_file() >= ticks + 5);
    g_autoptr(GString) text = g_string_new(NULL);
    WAIT_UNTIL(log_comes_to(stalled, text, "the log was stalled at the restart, and lacks"));
    close(stalled);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("isolation", &tests);
    tcase_add_loop_test(tests, a_pool_full_of_hung_tasks_delays_no_other, 0,
                        G_N_ELEMENTS(policies));
    tcase_add_test(tests, a_stalled_log_delays_nothing_and_later_accounts_for_every_run);
    tcase_add_test(tests, a_log_whose_reader_has_left_delays_nothing);
    tcase_add_test(tests, a_stalled_log_does_not_prevent_a_stop);
    tcase_add_test(tests, a_stalled_log_does_not_prevent_a_restart_which_counts_the_loss);
    return suite;
}
