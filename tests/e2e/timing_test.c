/* Schedules on the real clock. Load can make a run late, but never early and never off its grid. */
#include "e2e/fixture.h"

#include "schedule/usec.h"

/* The wall clock may be slewed against the one that times intervals. */
#define SLEW (5 * USEC_MS)

static int64_t nth(size_t n, const char *event, const char *task, const char *field)
{
    return field_number(rig_wait_nth(rig, n, "event=%s task=%s", event, task), field);
}

START_TEST(r5_delay_fixed_rate_and_fixed_delay)
{
    rig_config(rig, "defaults = { exec = [\"sleep\", \"0.1\"]; }; tasks = ("
                    "{ name = \"once\"; delay = \"100ms\"; },"
                    "{ name = \"rate\"; initial_delay = \"100ms\"; fixed_rate = \"200ms\"; },"
                    "{ name = \"gap\"; initial_delay = \"100ms\"; fixed_delay = \"200ms\"; });");
    int64_t launched = g_get_real_time();
    rig_start(rig);

    int64_t first = nth(1, "started", "once", "scheduled_usec");
    ck_assert_int_ge(first, launched + 100 * USEC_MS - SLEW);
    for (size_t n = 1; n <= 3; n++) {
        int64_t due = nth(n, "started", "rate", "scheduled_usec");
        ck_assert_int_le((due - first + SLEW) % (200 * USEC_MS), 2 * SLEW);
        ck_assert_int_ge(due, first + (int64_t)(n - 1) * 200 * USEC_MS - SLEW);
        ck_assert_int_ge(nth(n, "started", "rate", "time_usec"), due - SLEW);
    }
    for (size_t n = 1; n <= 2; n++)
        ck_assert_int_ge(nth(n + 1, "started", "gap", "time_usec"),
                         nth(n, "finished", "gap", "time_usec") + 200 * USEC_MS - SLEW);
    ck_assert_uint_eq(rig_count(rig, "event=started task=once"), 1);
}
END_TEST

START_TEST(r5_a_task_slower_than_its_rate_never_runs_twice_at_once)
{
    rig_config(rig, "tasks = ({ name = \"slow\"; fixed_rate = \"75ms\";"
                    "command = \"echo in >>@DIR@/trace; sleep 0.15; echo out >>@DIR@/trace\"; });");
    rig_start(rig);
    rig_wait_nth(rig, 3, "event=finished result=ok");
    ck_assert(g_str_has_prefix(rig_read(rig, "trace"), "in\nout\nin\nout\nin\nout\n"));
}
END_TEST

#define FAILS_THE_THIRD_TIME                   \
    "name = \"job\"; fixed_rate = \"100ms\"; " \
    "command = \"echo >>@DIR@/runs; [ $(wc -l <@DIR@/runs) != 3 ]\";"

START_TEST(r6_a_schedule_goes_on_after_a_failure)
{
    rig_config(rig, "tasks = ({ " FAILS_THE_THIRD_TIME " });");
    rig_start(rig);
    rig_wait_nth(rig, 4, "event=finished");
    ck_assert(g_str_has_prefix(rig_values(rig, "result", "event=finished"), "ok ok failed ok"));
}
END_TEST

START_TEST(r6_stop_after_failures_is_javas_rule)
{
    rig_config(rig, "tasks = ({ stop_after_failures = 1; " FAILS_THE_THIRD_TIME " }, " TICK ");");
    rig_start(rig);
    rig_wait(rig, "event=paused task=job reason=failures");
    await_ticks(3);
    ck_assert_str_eq(rig_values(rig, "result", "event=finished task=job"), "ok ok failed");
    rig_ctl_ok(rig, "resume", "job");
    rig_wait_nth(rig, 3, "event=finished task=job result=ok");
}
END_TEST

START_TEST(a_frozen_daemon_runs_once_and_counts_the_rest)
{
    rig_config(rig, "tasks = (" TICK ");");
    rig_start(rig);
    await_ticks(1);
    rig_signal(rig, SIGSTOP);
    g_usleep(600 * USEC_MS);
    rig_signal(rig, SIGCONT);
    rig_wait_nth(rig, 3, "event=skipped task=tick reason=late");
    await_ticks(2);
}
END_TEST

START_TEST(a_run_that_waits_for_its_pool_logs_its_lateness)
{
    rig_config(rig, "pools = ({ name = \"p\"; type = \"single\"; });"
                    "defaults = { pool = \"p\"; delay = \"0\"; }; tasks = ("
                    "{ name = \"hog\"; exec = [\"sleep\", \"0.2\"]; },"
                    "{ name = \"late\"; exec = [\"true\"]; });");
    rig_start(rig);
    ck_assert_int_ge(nth(1, "started", "late", "late_usec"), 200 * USEC_MS - SLEW);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("timing", &tests);
    tcase_add_test(tests, r5_delay_fixed_rate_and_fixed_delay);
    tcase_add_test(tests, r5_a_task_slower_than_its_rate_never_runs_twice_at_once);
    tcase_add_test(tests, r6_a_schedule_goes_on_after_a_failure);
    tcase_add_test(tests, r6_stop_after_failures_is_javas_rule);
    tcase_add_test(tests, a_frozen_daemon_runs_once_and_counts_the_rest);
    tcase_add_test(tests, a_run_that_waits_for_its_pool_logs_its_lateness);
    return suite;
}
