/* A real daemon on the state that 0.1.0 left. Its runs are listed in make-format-1. */
#include "store/fixture.h"
#include "support/rig.h"

static void assert_ended_once(struct rig *rig, int run, const char *result)
{
    rig_wait(rig, "event=finished run=%d result=%s", run, result);
    ck_assert_uint_eq(rig_count(rig, "event=finished run=%d", run), 1);
    ck_assert_uint_eq(rig_count(rig, "event=started run=%d", run), !g_str_equal(result, "lost"));
}

START_TEST(what_was_owed_runs_once_and_what_failed_can_be_retried)
{
    g_autoptr(Rig) rig = rig_new();
    g_autofree char *config = NULL;
    ck_assert(g_file_get_contents(SOURCE_DIR "/tests/store/format-1.conf", &config, NULL, NULL));
    g_auto(GStrv) halves = g_strsplit(config, "\"1h\"", 2); /* the wait for a retry */
    rig_config(rig, "%s\"1ms\"; retry_max_delay = \"1ms\"%s", halves[0], halves[1]);
    install_format_1(rig->state_dir);
    rig_start(rig);
    rig_wait(rig, "event=finished run=4 attempt=2");
    ck_assert_ptr_nonnull(strstr(rig_ctl_ok(rig, "logs", "2"), "from the parent"));
    ck_assert_str_eq(rig_values(rig, "run", "event=started"), "4");

    rig_stop(rig);
    rig_start(rig);
    rig_ctl_ok(rig, "resume", "--pool", "held");
    rig_ctl_ok(rig, "retry", "5");
    rig_ctl_ok(rig, "retry", "6");
    for (const int *run = (int[]){ 3, 4, 5, 8, 9, 10, 11, 14, 15, 16, 18, 0 }; *run; run++)
        assert_ended_once(rig, *run, "ok");
    assert_ended_once(rig, 1, "lost");
    assert_ended_once(rig, 17, "lost");
    ck_assert_uint_lt(rig_position(rig, rig_wait(rig, "event=finished run=10")),
                      rig_position(rig, rig_wait(rig, "event=started run=11")));

    json_t *left = rig_ctl_json(rig, "runs");
    ck_assert_uint_eq(json_array_size(left), 1);
    ck_assert_int_eq(field_number(json_array_get(left, 0), "run"), 12);
    rig_ctl_ok(rig, "resume", "paused");
    rig_wait(rig, "event=resumed task=paused");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("upgrade");
    TCase *tests = tcase_create("upgrade");
    tcase_add_test(tests, what_was_owed_runs_once_and_what_failed_can_be_retried);
    suite_add_tcase(suite, tests);
    return suite;
}
