/* Limits where no cgroup keeps them, and what a cgroup's files are taken to mean.
 * tests/vm/limits has the real ones. */
#include "lab.h"

#include "cgroup/cgroup.h"

#include <fcntl.h>
#include <signal.h>
#include <systemd/sd-daemon.h>

#define SHOW_LIMITS \
    "command = \"ulimit -d; nproc; awk '/processes/ { print $3 }' /proc/self/limits\";"

START_TEST(the_nearest_limits_stand_in)
{
    assert_prints(
        run(SHOW_LIMITS "limits = { memory = \"64M\"; cpu = \"50%%\"; processes = 9999; };"),
        "65536\n1\n9999\n");
}

/* To a 32-bit kernel, so much is no limit. */
START_TEST(a_memory_limit_may_need_over_32_bits)
{
    assert_prints(
        run("limits = { memory = \"4G\"; };"
            "command = \"grep -cE 'data size +(4294967296|unlimited) ' /proc/self/limits\";"),
        "1\n");
}
END_TEST

START_TEST(the_tighter_of_a_pools_and_a_tasks_holds)
{
    lab.pool.limits = (struct tree_limits){ .memory = 32 << 20, .cpu = 100, .processes = 9999 };
    assert_prints(run(SHOW_LIMITS "limits = { memory = \"64M\"; processes = 8888; };"),
                  "32768\n1\n8888\n");
}

START_TEST(sets_the_io_class)
{
    assert_prints(run("exec = [\"ionice\"]; io_class = \"idle\";"), "idle\n");
}

START_TEST(a_stop_sends_the_kill_signal)
{
    struct attempt *attempt =
        start("command = \"echo up; exec sleep 999\"; kill_signal = \"hup\";");
    attempt_wait_for(attempt, "up");
    attempt_stop(attempt, STOP_TERM);
    ck_assert_int_eq(attempt_join(attempt)->job.outcome.signal, SIGHUP);
}

START_TEST(names_the_limit_on_processor_time)
{
    struct attempt *attempt =
        run("command = \"while :; do :; done\"; limits = { cpu_time = \"1s\"; };");
    ck_assert_int_eq(attempt->job.outcome.limit, MET_CPU_TIME);
}

START_TEST(a_sandboxed_task_never_runs_bare)
{
    struct attempt *attempt =
        run("command = \"touch @DIR@/bare\"; systemd = { PrivateTmp = true; };");
    ck_assert(!attempt->job.outcome.ok && !lab_has("bare"));
    ck_assert_pstr_eq(attempt->job.outcome.error,
                      "this task needs systemd, which does not run this host");
}

static const struct {
    const char *files[3][2]; /* the run's, and the pool's with ../ */
    bool has_failed;
    enum limit_met limit;
} accounts[] = {
    { { { "memory.events", "max 90\noom 0\noom_kill 0\n" } }, true, MET_NONE },
    { { { "memory.events", "oom 1\noom_kill 6\noom_group_kill 1\n" } }, false, MET_MEMORY },
    { { { "memory.events", "oom 0\noom_kill 1\n" }, { "../memory.events.local", "oom 1\n" } },
      true,
      MET_POOL_MEMORY },
    { { { "memory.events", "oom 0\noom_kill 1\n" } }, true, MET_HOST_MEMORY },
    { { { "pids.events", "max 3\n" }, { "pids.peak", "20\n" } }, false, MET_PROCESSES },
    { { { "pids.events", "max 3\n" }, { "pids.peak", "7\n" }, { "../pids.max", "9\n" } },
      false,
      MET_POOL_PROCESSES },
    { { { "../pids.events.local", "max 3\n" } }, true, MET_POOL_PROCESSES },
    { { { "../pids.events.local", "max 3\n" } }, false, MET_NONE },
    { { { "cpu.stat", "usage_usec 5\nnr_throttled 2\n" } }, false, MET_CPU },
};

START_TEST(tells_whose_limit_was_met)
{
    g_mkdir_with_parents(lab_expand("@DIR@/pool/run"), 0755);
    lab_write("pool/run/io.stat", "8:0 rbytes=1 wbytes=20 rios=1\n8:16 rbytes=2 wbytes=30\n", 0644);
    for (int i = 0; i < 3 && accounts[_i].files[i][0]; i++) {
        g_autofree char *name = g_strconcat("pool/run/", accounts[_i].files[i][0], NULL);
        lab_write(name, accounts[_i].files[i][1], 0644);
    }
    struct run_cgroup cgroup = {
        .budget = open(lab_expand("@DIR@/pool"), O_RDONLY | O_CLOEXEC),
        .own = open(lab_expand("@DIR@/pool/run"), O_RDONLY | O_CLOEXEC),
        .limits = { .memory = 1 << 20, .cpu = 50, .processes = 20 },
    };
    struct run_usage usage = run_cgroup_usage(&cgroup, accounts[_i].has_failed);
    ck_assert_int_eq(usage.limit, accounts[_i].limit);
    ck_assert(usage.read_bytes == 3 && usage.written_bytes == 50);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("limits");
    TCase *tests = lab_case(suite, "limits");
    tcase_add_test(tests, the_nearest_limits_stand_in);
    tcase_add_test(tests, a_memory_limit_may_need_over_32_bits);
    tcase_add_test(tests, the_tighter_of_a_pools_and_a_tasks_holds);
    tcase_add_test(tests, sets_the_io_class);
    tcase_add_test(tests, a_stop_sends_the_kill_signal);
    tcase_add_test(tests, names_the_limit_on_processor_time);
    if (sd_booted() <= 0)
        tcase_add_test(tests, a_sandboxed_task_never_runs_bare);
    tcase_add_loop_test(tests, tells_whose_limit_was_met, 0, G_N_ELEMENTS(accounts));
    return suite;
}
