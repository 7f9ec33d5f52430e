/* The daemon gets more of something than it should. */
#include "faults/fixture.h"

#include <sys/resource.h>
#include <unistd.h>

#define SUBJECT "plugin = \"" BUILD_DIR "/tests/subjects/unruly.so\"; args = { do = \"count\"; };"

/* Each round changes a pool's queue and size and a task's schedule, and has a task and a pool that
 * the next one lacks and the one after brings back. */
static void write_round(unsigned round)
{
    static const char *const queues[] = { "queue_size = 1;", "queue_size = 5;",
                                          "queue = \"priority\"; queue_size = 3;" };
    static const char *const policies[] = { "abort", "block", "discard_oldest", "caller_runs",
                                            "grow" };
    rig_config(
        rig,
        "defaults = { overlap = \"allow\"; };"
        "pools = ({ name = \"busy\"; max = %u; %s on_reject = \"%s\"; },"
        "         { name = \"pool-%u\"; type = \"single\"; });"
        "tasks = (" TICK ","
        "{ name = \"crowd\"; pool = \"busy\"; fixed_rate = \"10ms\"; exec = [\"sleep\", \"0.05\"]; "
        "},"
        "{ name = \"flaky\"; fixed_rate = \"50ms\"; retries = 1; retry_delay = \"15ms\";"
        "  exec = [\"false\"]; on_failure = \"task-%u\"; },"
        "{ name = \"task-%u\"; pool = \"pool-%u\"; delay = \"0\"; exec = [\"sleep\", \"0.02\"]; },"
        "{ name = \"plugin\"; fixed_delay = \"%ums\"; in_process = %s; " SUBJECT " });",
        1 + round % 2, queues[round % 3], policies[round % 5], round % 2, round % 2, round % 2,
        round % 2, 3 + round % 4, round % 2 ? "true" : "false");
}

START_TEST(a_reload_every_10_ms_under_load_loses_no_run)
{
    enum { RUNS = 200 };
    write_round(0);
    rig_start(rig);
    g_autoptr(GString) commands = g_string_new(NULL);
    for (int i = 0; i < RUNS; i++)
        g_string_append(commands, "true\n");
    struct program *batch =
        rig_ctl_start(rig, commands->str, ARGV("submit", "--batch", "--wait", "--pool", "busy"));

    for (unsigned round = 1; round <= 300; round++) {
        write_round(round);
        rig_signal(rig, SIGHUP);
        g_usleep(10 * G_TIME_SPAN_MILLISECOND);
    }
    rig_wait(rig, "event=reloaded");
    await_ticks(1);
    close_books();
    ck_assert_int_eq(program_wait(batch), 0);
    ck_assert_uint_eq(rig_count(rig, "event=started task=@submitted"), RUNS);
    ck_assert_uint_eq(rig_count(rig, "event=config_error") + rig_count(rig, "event=trouble"), 0);
    ck_assert_uint_eq(rig_count(rig, "event=finished task=plugin result=failed"), 0);
}

START_TEST(a_thousand_idle_clients_leave_the_tasks_their_descriptors)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
    rig_config(rig, "tasks = (" TICK ");");
    rig->program = rig_write_script(rig, "start", "ulimit -n 256; exec '" TPOOLD "' \"$@\"");
    rig_start(rig);

    int clients[1000];
    for (size_t i = 0; i < G_N_ELEMENTS(clients); i++)
        clients[i] = connect_client();
    close_books();
    ck_assert_uint_eq(rig_count(rig, "event=finished result=failed"), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(clients); i++)
        close(clients[i]);
}

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("pressure", &tests);
    tcase_add_test(tests, a_reload_every_10_ms_under_load_loses_no_run);
    tcase_add_test(tests, a_thousand_idle_clients_leave_the_tasks_their_descriptors);
    return suite;
}
