/* What a process starts with, and how a failure to start is told. */
#include "lab.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

START_TEST(reports_status_and_signal)
{
    struct job_outcome *outcome = &run("command = \"exit 3\";")->job.outcome;
    ck_assert(!outcome->ok && outcome->exit_status == 3 && !outcome->signal && !outcome->error);

    outcome = &run("command = \"kill -USR1 $$\";")->job.outcome;
    ck_assert(!outcome->ok && outcome->exit_status == -1 && outcome->signal == SIGUSR1);
}

START_TEST(reports_cpu_and_memory)
{
    long megabytes = 60;
    struct job_outcome *outcome =
        &run("command = \"dd if=/dev/zero of=/dev/null bs=%ldM count=1\";", megabytes)->job.outcome;
    ck_assert_int_gt(outcome->cpu, 0);
    ck_assert_uint_ge(outcome->max_rss_kb, megabytes * 1024);
}

START_TEST(does_not_report_the_daemons_memory_as_the_tasks)
{
    char *ballast = g_strnfill(64 << 20, 'x');
    ck_assert_uint_lt(run("exec = [\"true\"];")->job.outcome.max_rss_kb, 32 << 10);
    g_free(ballast);
}

START_TEST(exec_expands_nothing)
{
    assert_prints(run("exec = [\"printf\", \"%%s|\", \"$HOME *\", \"\"];"), "$HOME *||");
}

static const struct {
    const char *keys, *why;
    int status;
} failures[] = {
    { "exec = [\"no-such-program\"];", "cannot run no-such-program: No such file", 127 },
    { "exec = [\"/no/such/program\"];", "cannot run /no/such/program: No such file", 127 },
    { "exec = [\"@DIR@/plain\"];", "cannot run @DIR@/plain: Permission denied", 126 },
    { "exec = [\"plain\"]; env = [\"PATH=/none:@DIR@\"];", "plain: Permission denied", 126 },
    { "exec = [\"@DIR@/crlf\"];", "its interpreter is missing", 127 },
    { "exec = [\"@DIR@/foreign\"];", "Exec format error", 126 },
    { "exec = [\"true\"]; directory = \"/none\";", "cannot enter directory /none: No such", -1 },
    { "exec = [\"true\"]; env_file = \"/none\";", "cannot read env_file /none: No such", -1 },
    { "exec = [\"true\"]; user = \"no-such-user\";", "user \"no-such-user\" does not exist", -1 },
    { "exec = [\"true\"]; group = \"no-group\";", "group \"no-group\" does not exist", -1 },
};

START_TEST(names_why_it_cannot_start)
{
    lab_write("plain", "true\n", 0644);
    lab_write("crlf", "#!/bin/sh\r\ntrue\r\n", 0755);
    lab_write("foreign", "", 0755);
    ck_assert_int_eq(truncate(lab_expand("@DIR@/foreign"), 512), 0);

    struct attempt *attempt = run("%s", failures[_i].keys);
    assert_fails(attempt, failures[_i].why);
    ck_assert_int_eq(attempt->job.outcome.exit_status, failures[_i].status);
}

START_TEST(the_shell_names_a_missing_program)
{
    struct attempt *attempt = run("command = \"no-such-program\";");
    ck_assert_int_eq(attempt->job.outcome.exit_status, 127);
    assert_contains(attempt->err->str, "no-such-program");
}

START_TEST(runs_a_script_without_a_first_line_from_the_tasks_path)
{
    lab_write("script", "echo \"$0 $1\"\n", 0755);
    assert_prints(run("exec = [\"script\", \"a b\"]; env = [\"PATH=/none:@DIR@\"];"),
                  "@DIR@/script a b\n");
}

START_TEST(passes_on_no_signal_state_and_no_descriptor)
{
    if (_i)
        NEEDS_ROOT;
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    ck_assert_int_ge(open("/dev/zero", O_RDONLY), 0);
    lab_restart(BUILD_DIR);

    const char *user = _i ? "user = \"nobody\";" : "";
    assert_prints(run("exec = [\"grep\", \"^Sig[BI]\", \"/proc/self/status\"]; %s", user),
                  "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
    assert_prints(run("command = \"ls /proc/$$/fd\"; %s", user), "0\n1\n2\n");
}

START_TEST(works_when_the_daemon_has_no_standard_descriptors)
{
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    lab_restart(BUILD_DIR);
    assert_prints(run("command = \"cat\"; stdin = \"text\";"), "text");
}

START_TEST(gives_back_the_original_descriptor_limit)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = 200;
    lab_leave();
    setrlimit(RLIMIT_NOFILE, &limit);
    lab_restart(BUILD_DIR);
    lab_restart(BUILD_DIR);

    getrlimit(RLIMIT_NOFILE, &limit);
    ck_assert_uint_eq(limit.rlim_cur, limit.rlim_max);
    assert_prints(run("command = \"ulimit -Sn\";"), "200\n");
}

START_TEST(applies_umask_nice_directory_and_limits)
{
    umask(0);
    assert_prints(run("command = \"umask\";"), "0022\n");
    assert_prints(run("command = \"umask; nice; pwd; ulimit -n; ulimit -t; ulimit -d\";"
                      "umask = \"077\"; nice = 19; directory = \"@DIR@\";"
                      "limits = { open_files = 64; cpu_time = \"1500ms\"; memory = \"64M\"; };"),
                  "0077\n19\n@DIR@\n64\n2\n65536\n");
    ck_assert_int_eq(umask(0), 0);
}

START_TEST(the_memory_limit_holds)
{
    const char *keys = "limits = { memory = \"32M\"; }; command = \"dd if=/dev/zero of=/dev/null";
    ck_assert(run("%s count=1 bs=8M\";", keys)->job.outcome.ok);
    ck_assert(!run("%s count=1 bs=64M\";", keys)->job.outcome.ok);
}

START_TEST(feeds_standard_input)
{
    assert_prints(run("command = \"cat\";"), "");
    assert_prints(run("command = \"cat /dev/stdin\"; stdin = \"a\\nb\";"), "a\nb");

    struct attempt *attempt = prepare("command = \"wc -c\";");
    attempt->spec.input = g_bytes_new_take(g_malloc0(1000000), 1000000);
    assert_prints(attempt_run(attempt), "1000000\n");

    attempt = prepare("command = \"cat\"; stdin = \"its own\";");
    attempt->spec.input = g_bytes_new_static("its parent's", strlen("its parent's"));
    assert_prints(attempt_run(attempt), "its own");
}

START_TEST(a_pools_cpus_and_nice_reach_its_runs)
{
    cpu_set_t one;
    int cpu = sched_getcpu();
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    lab.pool = (struct pool_conf){ .name = "p", .cpus = &one, .has_nice = true, .nice = 18 };
    g_autofree char *expected = g_strdup_printf("18\nCpus_allowed_list:\t%d\n", cpu);
    assert_prints(run("command = \"nice; grep Cpus_allowed_list /proc/$$/status\";"), expected);
    assert_prints(run("command = \"nice\"; nice = 19;"), "19\n");

    CPU_ZERO(&one);
    CPU_SET(CPU_SETSIZE - 1, &one);
    assert_prints(run("exec = [\"true\"];"), "");
    ck_assert(lab_heard("pool p: cannot set cpus"));
}

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 100; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

/* A long input takes a descriptor of its own. */
START_TEST(fails_cleanly_at_every_shortage_of_descriptors)
{
    struct rlimit plenty, few;
    getrlimit(RLIMIT_NOFILE, &plenty);
    prepare("command = \"test $(wc -c) = 100000\";");
    int before = count_descriptors(), refusals = 0;

    struct attempt *attempt;
    for (few = (struct rlimit){ 3, plenty.rlim_max };; few.rlim_cur++, refusals++) {
        attempt = attempt_new(0);
        attempt->spec.input = g_bytes_new_take(g_malloc0(100000), 100000);
        setrlimit(RLIMIT_NOFILE, &few);
        attempt_run(attempt);
        setrlimit(RLIMIT_NOFILE, &plenty);
        if (attempt->job.outcome.ok)
            break;
        assert_fails(attempt, "too many open files");
    }
    ck_assert_int_ge(refusals, 5);
    WAIT_UNTIL(count_descriptors() == before + 1); /* the supervisor's socket */
}

static void limit_processes(pid_t pid, rlim_t soft)
{
    struct rlimit limit;
    ck_assert_int_eq(prlimit(pid, RLIMIT_NPROC, NULL, &limit), 0);
    limit.rlim_cur = MIN(soft, limit.rlim_max);
    ck_assert_int_eq(prlimit(pid, RLIMIT_NPROC, &limit, NULL), 0);
}

/* First no supervisor can be forked, and then no child. */
START_TEST(fails_cleanly_without_processes)
{
    lab_become_ordinary();
    struct attempt *attempt = prepare("command = \"echo $PPID\";");
    limit_processes(lab_parent(), 0);
    assert_fails(attempt_run(attempt), "too many processes");
    limit_processes(lab_parent(), RLIM_INFINITY);

    pid_t supervisor = attempt_wait_for(attempt_run(attempt_new(0)), "\n");
    limit_processes(supervisor, 0);
    assert_fails(attempt_run(attempt_new(0)), "too many processes");
    limit_processes(supervisor, RLIM_INFINITY);
    ck_assert_int_eq(attempt_wait_for(attempt_run(attempt_new(0)), "\n"), supervisor);
}

START_TEST(a_supervisor_is_small)
{
#ifdef SANITIZED
    puts("SKIP a_supervisor_is_small: a sanitizer has memory of its own");
#else
    struct attempt *attempt =
        run("command = \"head -c 900K /dev/zero >&2; "
            "awk '/^Private_Dirty/ { print $2 }' /proc/$PPID/smaps_rollup\";");
    int kilobytes = attempt_wait_for(attempt, "\n");
    ck_assert_int_gt(kilobytes, 0);
    ck_assert_int_lt(kilobytes, 128);
#endif
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("spawn");
    TCase *tests = lab_case(suite, "spawn");
    tcase_add_test(tests, reports_status_and_signal);
    tcase_add_test(tests, reports_cpu_and_memory);
    tcase_add_test(tests, does_not_report_the_daemons_memory_as_the_tasks);
    tcase_add_test(tests, exec_expands_nothing);
    tcase_add_loop_test(tests, names_why_it_cannot_start, 0, G_N_ELEMENTS(failures));
    tcase_add_test(tests, the_shell_names_a_missing_program);
    tcase_add_test(tests, runs_a_script_without_a_first_line_from_the_tasks_path);
    tcase_add_loop_test(tests, passes_on_no_signal_state_and_no_descriptor, 0, 2);
    tcase_add_test(tests, works_when_the_daemon_has_no_standard_descriptors);
    tcase_add_test(tests, gives_back_the_original_descriptor_limit);
    tcase_add_test(tests, applies_umask_nice_directory_and_limits);
    tcase_add_test(tests, a_pools_cpus_and_nice_reach_its_runs);
    tcase_add_test(tests, a_supervisor_is_small);
    tcase_add_test(tests, the_memory_limit_holds);
    tcase_add_test(tests, feeds_standard_input);
    tcase_add_test(tests, fails_cleanly_at_every_shortage_of_descriptors);
    tcase_add_test(tests, fails_cleanly_without_processes);
    return suite;
}
