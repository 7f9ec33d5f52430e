/* In the real daemon, a plugin's faults are its own. */
#include "support/rig.h"
#include "support/suite.h"

#define UNRULY "plugin = \"" BUILD_DIR "/tests/subjects/unruly.so\";"
#define NEIGHBOUR_PERIOD_USEC 100000

static const struct {
    const char *deed, *keys, *ending;
    int runs;
} faults[] = {
    { "crash", "", "result=failed message~Segmentation", 3 },
    { "exit", "", "result=failed message~exit(0)", 3 },
    { "hang", "timeout = \"100ms\"; kill_after = \"1h\";", "result=timeout", 3 },
    { "deaf", "timeout = \"50ms\"; kill_after = \"50ms\";", "result=timeout", 3 },
    { "leak", "", "result=ok", 12 },
    { "flood", "output_limit = \"1K\";", "result=ok", 2 },
};

/* The neighbour uses the same plugin, and so the same hosts. */
START_TEST(a_neighbour_misses_no_run)
{
    g_autoptr(Rig) rig = rig_new();
    rig_config(rig,
               "tasks = ("
               "{ name = \"bad\"; fixed_delay = \"60ms\"; %s" UNRULY "args = { do = \"%s\"; }; },"
               "{ name = \"good\"; fixed_rate = \"100ms\"; overlap = \"allow\";" UNRULY
               "  args = { do = \"nothing\"; }; });",
               faults[_i].keys, faults[_i].deed);
    rig_start(rig);
    rig_wait_nth(rig, faults[_i].runs, "event=finished task=bad %s", faults[_i].ending);
    size_t so_far = rig_count(rig, "event=finished task=good");
    rig_wait_nth(rig, so_far + 1, "event=finished task=good");
    rig_stop(rig);

    ck_assert_uint_eq(rig_count(rig, "event=finished task=good result=ok"),
                      rig_count(rig, "event=started task=good"));
    ck_assert_uint_eq(rig_count(rig, "event=skipped task=good reason=overlap"), 0);
    ck_assert_uint_eq(rig_count(rig, "event=rejected task=good reason=full"), 0);

    /* The machine may stall the whole daemon, which says so; nothing else excuses a gap. */
    json_t *starts = rig_find(rig, "event=started task=good");
    int64_t span =
        field_number(json_array_get(starts, json_array_size(starts) - 1), "scheduled_usec") -
        field_number(json_array_get(starts, 0), "scheduled_usec");
    size_t due = (span + NEIGHBOUR_PERIOD_USEC / 2) / NEIGHBOUR_PERIOD_USEC + 1;
    ck_assert_uint_ge(rig_count(rig, "event=started task=good") +
                          rig_count(rig, "event=skipped task=good reason=late"),
                      due);
}

START_TEST(a_hosted_run_outlives_a_killed_daemon)
{
    g_autoptr(Rig) rig = rig_new();
    rig_config(rig, "tasks = ({ name = \"t\"; delay = 0; kill_after = \"1ms\";" UNRULY
                    "args = { do = \"deaf\"; }; });");
    rig_start(rig);
    pid_t host = g_ascii_strtoll(field_text(rig_wait(rig, "event=output"), "line"), NULL, 10);
    rig_kill(rig);
    rig_config(rig, "# the task has gone meanwhile");
    rig_start(rig);
    ck_assert(process_is_alive(host));
    rig_ctl_ok(rig, "cancel", "1");
    rig_wait(rig, "event=finished run=1 result=cancelled signal=9");
    ck_assert(!process_is_alive(host));
}

static void install(struct rig *rig, const char *subject)
{
    g_autoptr(Program) copy = program_run(ARGV("cp", subject, rig_path(rig, "p.so")), NULL);
    ck_assert_int_eq(copy->status, 0);
}

START_TEST(a_reload_takes_a_good_rebuild_and_refuses_a_bad_one)
{
    g_autoptr(Rig) rig = rig_new();
    install(rig, BUILD_DIR "/tests/subjects/unruly.so");
    rig_config(rig,
               "tasks = ({ name = \"t\"; fixed_delay = \"60ms\"; plugin = \"./p.so\";"
               "in_process = %s; args = { do = \"listen\"; file = \"/\"; }; });",
               _i ? "true" : "false");
    rig_start(rig);
    rig_wait(rig, "line='edition 1'");

    install(rig, BUILD_DIR "/tests/subjects/future.so");
    rig_signal(rig, SIGHUP);
    rig_wait(rig, "event=config_error message~'ABI 99'");
    rig_wait_nth(rig, rig_count(rig, "line='edition 1'") + 1, "line='edition 1'");

    install(rig, BUILD_DIR "/tests/subjects/rebuilt.so");
    rig_reload(rig);
    rig_wait(rig, "line='edition 2'");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("plugin isolation");
    TCase *tests = tcase_create("isolation");
    tcase_add_loop_test(tests, a_neighbour_misses_no_run, 0, G_N_ELEMENTS(faults));
    tcase_add_test(tests, a_hosted_run_outlives_a_killed_daemon);
    tcase_add_loop_test(tests, a_reload_takes_a_good_rebuild_and_refuses_a_bad_one, 0, 2);
    suite_add_tcase(suite, tests);
    return suite;
}
