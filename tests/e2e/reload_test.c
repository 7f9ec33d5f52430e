/* Changing the config of a running daemon. */
#include "e2e/fixture.h"

#define LONG_RUN "{ name = \"long\"; delay = \"0\"; " HELD " }"

/* Every due time of TICK is on one grid, and is in the log once. */
static void assert_no_tick_was_lost(void)
{
    enum { PERIOD = 100000 };
    json_t *started = rig_find(rig, "event=started task=tick");
    int64_t first = field_number(json_array_get(started, 0), "scheduled_usec");
    int64_t last = first;
    for (size_t i = 1; i < json_array_size(started); i++) {
        int64_t due = field_number(json_array_get(started, i), "scheduled_usec");
        ck_assert_int_gt(due, last + PERIOD / 2);
        ck_assert_int_le((due - first + 5000) % PERIOD, 10000);
        last = due;
    }
    size_t due_times = (last - first + PERIOD / 2) / PERIOD + 1;
    ck_assert_uint_ge(json_array_size(started) + rig_count(rig, "event=skipped task=tick"),
                      due_times);
}

START_TEST(a_reload_disturbs_neither_a_running_task_nor_a_schedule)
{
    rig_config(rig, "tasks = (" LONG_RUN ", " TICK ");");
    rig_start(rig);
    rig_wait(rig, "event=started task=long");
    for (int i = 0; i < 3; i++) {
        rig_config(rig,
                   "tasks = ({ name = \"new%d\"; delay = \"0\"; exec = [\"true\"]; }, " TICK
                   ", " LONG_RUN ");",
                   i);
        rig_reload(rig);
        rig_wait(rig, "event=finished task=new%d", i);
        await_ticks(1);
    }

    rig_signal(rig, SIGTERM);
    rig_wait(rig, "event=stopping");
    rig_open_gate(rig, "gate");
    ck_assert_int_eq(rig_wait_exit(rig), 0);
    ck_assert_str_eq(rig_values(rig, "event", "task=long"), "started finished");
    rig_wait(rig, "event=finished task=long result=ok");
    assert_no_tick_was_lost();
}
END_TEST

static void install_zone(const char *name)
{
    g_autofree char *path = g_build_filename("/usr/share/zoneinfo", name, NULL), *rules = NULL;
    size_t size;
    ck_assert(g_file_get_contents(path, &rules, &size, NULL));
    ck_assert(g_file_set_contents(rig_path(rig, "zones/Here"), rules, (gssize)size, NULL));
}

static int64_t next_due_hour(void)
{
    return field_number(rig_ctl_json(rig, "show", "a"), "next_usec") / 3600000000 % 24;
}

START_TEST(new_rules_for_a_zone_are_followed_but_not_an_edited_config)
{
    g_autofree char *folder = g_strconcat("TZDIR=", rig_path(rig, "zones"), NULL);
    ck_assert_int_eq(g_mkdir_with_parents(rig_path(rig, "zones"), 0755), 0);
    install_zone("Etc/GMT-1");
    rig->options.env = ARGV(folder);
    rig_config(rig,
               "tasks = ({ name = \"a\"; cron = \"0 12 * * *\"; timezone = \"Here\";" HELD " });");
    rig_start(rig);
    ck_assert_int_eq(next_due_hour(), 11);

    rig_config(rig, "tasks = ();");
    install_zone("Etc/GMT-3");
    rig_wait(rig, "event=reloaded");
    WAIT_UNTIL(next_due_hour() == 9);
}
END_TEST

START_TEST(a_bad_config_is_refused_and_a_fixed_one_then_loads)
{
    static const char config[] =
        "tasks = (" TICK ",\n{ name = \"a\"; cron = \"%d 5 * * *\"; exec = [\"true\"]; });";
    rig_config(rig, "tasks = (" TICK ");");
    rig_start(rig);

    rig_config(rig, config, 78);
    rig_signal(rig, SIGHUP);
    rig_wait(rig, "event=config_error message~tpoold.conf:2: message~78");
    struct program *refused = rig_ctl(rig, "reload");
    ck_assert_int_eq(refused->status, 1);
    assert_contains(refused->err, "tpoold.conf:2: ");
    await_ticks(2);
    ck_assert_uint_eq(rig_count(rig, "event=reloaded"), 0);

    rig_config(rig, config, 18);
    rig_ctl_ok(rig, "reload");
    rig_ctl_ok(rig, "show", "a");
}
END_TEST

START_TEST(a_dry_run_changes_and_logs_nothing)
{
    rig_start(rig);
    rig_config(rig, "tasks = (" TICK ");");
    assert_contains(rig_ctl_ok(rig, "reload", "--dry-run"), "tick");
    ck_assert_int_eq(rig_ctl(rig, "show", "tick")->status, 1);
    rig_config(rig, "tasks = 3;");
    ck_assert_int_eq(rig_ctl(rig, "reload", "--dry-run")->status, 1);
    rig_stop(rig);
    ck_assert_uint_eq(rig_count(rig, "event=reloaded") + rig_count(rig, "event=config_error"), 0);
}
END_TEST

START_TEST(moving_a_time_that_has_passed_runs_nothing_today)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    for (int hours_ago = 5; hours_ago >= 4; hours_ago--) {
        rig_config(rig,
                   "tasks = ({ name = \"daily\"; cron = \"35 %d * * *\"; timezone = \"UTC\";"
                   "missed = \"run_once\"; exec = [\"true\"]; }, " TICK ");",
                   (g_date_time_get_hour(now) + 24 - hours_ago) % 24);
        (rig->daemon ? rig_reload : rig_start)(rig);
    }
    await_ticks(2);
    ck_assert_uint_eq(rig_count(rig, "task=daily scheduled_usec~''"), 0);
}
END_TEST

START_TEST(a_removed_pool_finishes_its_runs_and_terminates)
{
    rig_config(rig, "pools = ({ name = \"p\"; type = \"single\"; });"
                    "defaults = { pool = \"p\"; delay = \"0\"; };"
                    "tasks = ({ name = \"a\"; " HELD " }, { name = \"b\"; " HELD " });");
    rig_start(rig);
    rig_wait(rig, "event=started task=a");
    rig_write(rig, "tpoold.conf", "");
    rig_reload(rig);
    rig_open_gate(rig, "gate");
    json_t *terminated = rig_wait(rig, "event=pool_terminated pool=p");
    assert_before(rig_wait(rig, "event=finished task=a result=ok"), terminated);
    assert_before(rig_wait(rig, "event=finished task=b result=ok"), terminated);
}
END_TEST

START_TEST(a_pool_grows_in_place_for_its_queued_runs)
{
    static const char config[] =
        "pools = ({ name = \"p\"; core = %d; });"
        "defaults = { pool = \"p\"; delay = \"0\"; };"
        "tasks = ({ name = \"a\"; " HELD " }, { name = \"b\"; " HELD " });";
    rig_config(rig, config, 1);
    rig_start(rig);
    rig_wait(rig, "event=started task=a");
    rig_config(rig, config, 2);
    assert_contains(rig_ctl_ok(rig, "reload"), "core");
    rig_wait(rig, "event=started task=b thread=p-2");
    ck_assert_uint_eq(rig_count(rig, "event=finished"), 0);
}
END_TEST

START_TEST(every_request_in_a_burst_sees_the_files_as_they_were_by_then)
{
    enum { CLIENTS = 8 };
    rig_start(rig);
    struct program *clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        rig_config(rig, "tasks = ({ name = \"t%d\"; exec = [\"true\"]; });", i);
        rig_signal(rig, SIGHUP);
        clients[i] = rig_ctl_start(rig, NULL, i % 2 ? ARGV("reload") : ARGV("reload", "--dry-run"));
    }
    for (int i = 0; i < CLIENTS; i++)
        ck_assert_int_eq(program_wait(clients[i]), 0);
    rig_ctl_ok(rig, "show", "t7");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("reload", &tests);
    tcase_add_test(tests, a_reload_disturbs_neither_a_running_task_nor_a_schedule);
    tcase_add_test(tests, new_rules_for_a_zone_are_followed_but_not_an_edited_config);
    tcase_add_test(tests, a_bad_config_is_refused_and_a_fixed_one_then_loads);
    tcase_add_test(tests, a_dry_run_changes_and_logs_nothing);
    tcase_add_test(tests, moving_a_time_that_has_passed_runs_nothing_today);
    tcase_add_test(tests, a_removed_pool_finishes_its_runs_and_terminates);
    tcase_add_test(tests, a_pool_grows_in_place_for_its_queued_runs);
    tcase_add_test(tests, every_request_in_a_burst_sees_the_files_as_they_were_by_then);
    return suite;
}
