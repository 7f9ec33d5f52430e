/* Plugin hosts: sharing, replacing and ending them. */
#include "lab.h"

#include "supervise/record.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

static pid_t host_of(size_t task)
{
    struct attempt *attempt = attempt_run(attempt_new(task));
    ck_assert_pstr_eq(attempt->job.outcome.error, NULL);
    return attempt_wait_for(attempt, "\n");
}

/* Task 0 is the one given, and task 1 prints its host's id. */
static void load_beside_a_witness(const char *keys)
{
    g_autofree char *tasks =
        g_strdup_printf("{ name = \"t\"; %s }, { name = \"w\";" UNRULY("pid", "") "}", keys);
    lab_load(tasks);
}

static const struct {
    const char *keys, *why;
    int signal, status;
} deaths[] = {
    { UNRULY("crash", ""), "the plugin died: Segmentation fault", SIGSEGV, -1 },
    { UNRULY("exit", "count = 0;"), "the plugin called exit(0)", 0, 1 },
    { UNRULY("exit", "count = 5;"), "the plugin called exit(5)", 0, 5 },
    { UNRULY("scribble", ""), "the plugin died", SIGKILL, -1 },
    { UNRULY("spin", "") "limits = { cpu_time = \"1s\"; };", "CPU time limit", SIGXCPU, -1 },
};

START_TEST(a_death_fails_that_run_alone)
{
    load_beside_a_witness(deaths[_i].keys);
    pid_t first = host_of(1);
    struct attempt *attempt = attempt_run(attempt_new(0));
    assert_fails(attempt, deaths[_i].why);
    ck_assert_int_eq(attempt->job.outcome.signal, deaths[_i].signal);
    ck_assert_int_eq(attempt->job.outcome.exit_status, deaths[_i].status);
    ck_assert_int_ne(host_of(1), first);
}

START_TEST(a_hang_is_ended_and_holds_nobody_up)
{
    load_beside_a_witness(_i ? UNRULY("deaf", "") : UNRULY("hang", ""));
    struct attempt *attempt = attempt_start(attempt_new(0));
    pid_t hung = attempt_wait_for(attempt, "\n");
    ck_assert_int_ne(host_of(1), hung);

    attempt_stop(attempt, STOP_TERM);
    if (_i)
        attempt_stop(attempt, STOP_KILL);
    ck_assert_int_eq(attempt_join(attempt)->job.outcome.signal, _i ? SIGKILL : SIGTERM);
    ck_assert(!process_is_alive(hung));
}

START_TEST(more_hung_runs_than_cpus_all_start)
{
    prepare(UNRULY("hang", ""));
    g_autoptr(GPtrArray) hung = g_ptr_array_new();
    for (guint i = 0; i < g_get_num_processors() + 3; i++)
        g_ptr_array_add(hung, attempt_start(attempt_new(0)));
    for (guint i = 0; i < hung->len; i++)
        attempt_wait_for(hung->pdata[i], "\n");
    for (guint i = 0; i < hung->len; i++) {
        attempt_stop(hung->pdata[i], STOP_KILL);
        assert_fails(attempt_join(hung->pdata[i]), "Killed");
    }
}

START_TEST(a_host_that_died_while_idle_fails_no_run)
{
    prepare(UNRULY("pid", ""));
    pid_t first = host_of(0);
    kill(first, SIGKILL);
    WAIT_UNTIL(!process_is_alive(first));
    ck_assert_int_ne(host_of(0), first);
}

static const struct {
    const char *kind;
    int most_runs;
} leaks[] = {
    { "memory", 12 }, { "addresses", 12 }, { "mappings", 12 }, { "high_descriptor", 40 },
    { "thread", 20 }, { "zombie", 20 },    { "process", 20 },  { "detached", 20 },
    { "timer", 20 },  { "alarm", 1 },
};

START_TEST(a_host_that_leaks_is_replaced_with_all_that_it_has_started)
{
    prepare(UNRULY("leak", "words = \"%s\"; file = \"@DIR@/children\";"), leaks[_i].kind);
    pid_t first = host_of(0);
    for (int runs = 1; host_of(0) == first; runs++)
        ck_assert_int_lt(runs, leaks[_i].most_runs);
    WAIT_UNTIL(kill(first, 0) < 0);
    if (lab_has("children"))
        WAIT_UNTIL(kill(lab_await_number("children"), 0) < 0);
}

/* The second run is the daemon's to end, and its supervisor never hears of it. */
START_TEST(what_is_printed_between_runs_is_logged_under_the_latest)
{
    lab_load("{ name = \"t\";" UNRULY(
        "leave_printer", "file = \"@DIR@/go\"; count = 5000;") "},"
                                                               "{ name = \"q\";" UNRULY("nothing",
                                                                                        "") "}");
    assert_prints(attempt_run(attempt_new(0)), "");
    if (_i)
        assert_prints(attempt_run(attempt_new(1)), "");
    lab_write("go", "", 0644);

    const char *run = _i ? "q 2" : "t 1";
    g_autoptr(GString) lines = g_string_new(NULL);
    for (int i = 1; i <= 5000; i++)
        g_string_append_printf(lines, "%s stray %d\n", run, i);
    WAIT_UNTIL(lab_heard(_i ? "q 2 end\n" : "t 1 end\n"));
    ck_assert(lab_heard(lines->str));

    assert_prints(attempt_run(attempt_new(1)), "");
    ck_assert(lab_heard(_i ? "q 2 unfinished\n" : "t 1 unfinished\n"));
}

START_TEST(a_host_is_replaced_after_ten_thousand_runs_for_what_no_gauge_shows)
{
    load_beside_a_witness(UNRULY("nothing", ""));
    pid_t first = host_of(1);
    for (int runs = 1; runs < 10000; runs++) {
        ck_assert(attempt_run(attempt_new(0))->job.outcome.ok);
        lab_store_ends();
    }
    ck_assert_int_ne(host_of(1), first);
}

START_TEST(a_host_that_leaks_memory_never_meets_its_limit)
{
#ifdef SANITIZED
    puts("SKIP a_host_that_leaks_memory_never_meets_its_limit: a sanitizer is past any limit");
#else
    prepare(UNRULY("leak", "") "limits = { memory = \"30M\"; };");
    for (int runs = 0; runs < 12; runs++)
        host_of(0);
#endif
}

START_TEST(a_host_that_leaks_descriptors_never_runs_out)
{
    prepare(UNRULY("leak_descriptor", "") "limits = { open_files = 32; };");
    for (int runs = 0; runs < 64; runs++)
        assert_prints(attempt_run(attempt_new(0)), "");
}

START_TEST(a_thousand_tasks_share_a_host)
{
    g_autoptr(GString) tasks = g_string_new(NULL);
    for (int i = 0; i < 1000; i++)
        g_string_append_printf(
            tasks, "%s{ name = \"t%d\"; env = [\"A=%d\"];" UNRULY("pid", "count = %d;") "}",
            i ? "," : "", i, i, i);
    lab_load(tasks->str);
    pid_t first = host_of(0);
    for (int i = 1; i < 1000; i++)
        ck_assert_int_eq(host_of(i), first);
}

START_TEST(other_limits_get_another_host)
{
    load_beside_a_witness(_i ? UNRULY("pid", "") "nice = 19;"
                             : UNRULY("pid", "") "limits = { open_files = 99; };");
    pid_t limited = host_of(0);
    ck_assert_int_ne(host_of(1), limited);
    ck_assert_int_eq(host_of(0), limited);
}

START_TEST(each_run_has_its_own_setting)
{
    lab_load("{ name = \"a\"; env = [\"A=a\"]; umask = \"077\"; directory = \"@DIR@\";" UNRULY(
        "setting", "") "}, { name = \"b\"; directory = \"/\";" UNRULY("setting", "") "}");
    struct attempt *first = attempt_run(attempt_new(0)), *second = attempt_run(attempt_new(1));
    assert_contains(first->out->str, lab_expand("umask=077 dir=@DIR@ A=a run=1\n"));
    assert_contains(second->out->str, "umask=022 dir=/ A=unset run=2\n");
    ck_assert_str_eq(second->err->str, "no newline");
    ck_assert_uint_gt(second->job.outcome.max_rss_kb, 0);

    assert_fails(run(UNRULY("pid", "") "directory = \"/none\";"), "cannot enter directory /none");
}

START_TEST(runs_as_its_user)
{
    NEEDS_ROOT;
    struct attempt *attempt = run(UNRULY("setting", "") "user = \"nobody\";");
    assert_contains(attempt->out->str, "uid=" NOBODY " umask=022 dir=/ ");
    assert_fails(run(UNRULY("pid", "") "user = \"no-such-user\";"), "does not exist");
}

START_TEST(works_on_after_the_host_program_is_replaced)
{
    lab_copy(BUILD_DIR "/tpoold-supervisor", "tpoold-supervisor");
    lab_copy(BUILD_DIR "/tpoold-host", "tpoold-host");
    lab_restart(lab.dir);
    ck_assert_int_eq(unlink(lab_expand("@DIR@/tpoold-host")), 0);
    assert_prints(run(UNRULY("count", "")), "t 1\n");

    lab_restart(lab.dir);
    const char *errors = lab_try_load("{ name = \"t\";" UNRULY("count", "") "}");
    assert_contains(errors, lab_expand("cannot run @DIR@/tpoold-host: No such file"));
}

static void (*tell_lab)(struct job *job);

/* As the engine does with a task that has left the config. */
static void drop_task_at_end(struct job *job)
{
    task_conf_unref((struct task_conf *)g_steal_pointer(&job->task));
    tell_lab(job);
}

/* The daemon may see an end in the record just before the supervisor's last message. Here the test
 * writes that end, and a line of output that makes the daemon look. */
START_TEST(a_plugin_may_be_dropped_before_its_supervisor_has_said_done)
{
    struct attempt *attempt = prepare(UNRULY("listen", "file = \"@DIR@/go\";"));
    tell_lab = attempt->job.ended;
    attempt->job.ended = drop_task_at_end;
    const char *first_line = "listening, run 1 of this state\n";
    attempt_wait_for(attempt_start(attempt), first_line);
    lab_load("{ name = \"other\"; command = \"true\"; }");

    int fd = open(lab_expand(RUNS_FOLDER "/" RECORDS_FILE), O_RDWR | O_CLOEXEC);
    struct record *records =
        mmap(NULL, 2 * sizeof *records, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    ck_assert(records != MAP_FAILED && record_state(&records[1]) == RECORD_TAKEN);
    pid_t supervisor = records[1].supervisor;
    records[1].printed = strlen(first_line);
    record_set_state(&records[1], RECORD_ENDED);

    g_autofree char *print = g_strdup_printf(
        "read host </proc/%d/task/%d/children; echo >/proc/$host/fd/1", supervisor, supervisor);
    program_free(program_run(ARGV("sh", "-c", print), NULL));
    attempt_join(attempt);

    lab_write("go", "", 0644);
    WAIT_UNTIL(!process_is_alive(supervisor));
    assert_prints(attempt_run(attempt_new(0)), "");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("host");
    TCase *tests = lab_case(suite, "host");
    tcase_add_checked_fixture(tests, lab_add_plugin, NULL);
    tcase_add_loop_test(tests, a_death_fails_that_run_alone, 0, G_N_ELEMENTS(deaths));
    tcase_add_loop_test(tests, a_hang_is_ended_and_holds_nobody_up, 0, 2);
    tcase_add_test(tests, more_hung_runs_than_cpus_all_start);
    tcase_add_test(tests, a_host_that_died_while_idle_fails_no_run);
    tcase_add_loop_test(tests, a_host_that_leaks_is_replaced_with_all_that_it_has_started, 0,
                        G_N_ELEMENTS(leaks));
    tcase_add_loop_test(tests, what_is_printed_between_runs_is_logged_under_the_latest, 0, 2);
    tcase_add_test(tests, a_host_is_replaced_after_ten_thousand_runs_for_what_no_gauge_shows);
    tcase_add_test(tests, a_host_that_leaks_memory_never_meets_its_limit);
    tcase_add_test(tests, a_host_that_leaks_descriptors_never_runs_out);
    tcase_add_test(tests, a_thousand_tasks_share_a_host);
    tcase_add_loop_test(tests, other_limits_get_another_host, 0, 2);
    tcase_add_test(tests, each_run_has_its_own_setting);
    tcase_add_test(tests, works_on_after_the_host_program_is_replaced);
    tcase_add_test(tests, runs_as_its_user);
    tcase_add_test(tests, a_plugin_may_be_dropped_before_its_supervisor_has_said_done);
    return suite;
}
