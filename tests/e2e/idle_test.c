/* A daemon with nothing to do is never woken. */
#include "e2e/fixture.h"

#include <stdio.h>

/* Longer than any interval at which the daemon looks at something while it is busy. */
#define QUIET_TIME (6 * G_TIME_SPAN_SECOND)

static int64_t count_wake_ups(void)
{
    g_autofree char *threads = g_strdup_printf("/proc/%d/task", rig->daemon->pid);
    g_autoptr(GDir) dir = g_dir_open(threads, 0, NULL);
    int64_t total = 0;
    for (const char *thread; (thread = g_dir_read_name(dir));) {
        g_autofree char *status = g_build_filename(threads, thread, "status", NULL);
        total += proc_number(status, "\nvoluntary_ctxt_switches:");
    }
    return total;
}

START_TEST(a_daily_task_causes_no_wake_ups)
{
#ifdef UNDER_TSAN
    puts("SKIP idle wake-ups: ThreadSanitizer has a thread that polls");
    return;
#endif
    rig_config(rig, "metrics_file = \"@DIR@/metrics.prom\"; tasks = ("
                    "{ name = \"daily\"; fixed_rate = \"1 day\"; initial_delay = \"1 day\";"
                    "exec = [\"true\"]; },"
                    "{ name = \"leap\"; cron = \"0 0 29 2 *\"; exec = [\"true\"]; });");
    rig_start(rig);

    int64_t seen = -1, quiet_since = 0;
    for (int64_t deadline = wait_deadline();; g_usleep(100000)) {
        int64_t wake_ups = count_wake_ups(), now = g_get_monotonic_time();
        if (wake_ups != seen)
            quiet_since = now;
        seen = wake_ups;
        if (now - quiet_since >= QUIET_TIME)
            break;
        ck_assert_msg(now < deadline, "it keeps waking: %" PRId64 " times so far", wake_ups);
    }
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("idle", &tests);
    tcase_add_test(tests, a_daily_task_causes_no_wake_ups);
    return suite;
}
