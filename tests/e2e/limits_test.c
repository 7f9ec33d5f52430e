/* A daemon that has no cgroups says what became of its limits. */
#include "e2e/fixture.h"

START_TEST(a_weaker_limit_is_never_a_secret)
{
    rig_config(rig,
               "pools = ({ name = \"p\"; limits = { cpu = \"50%%\"; }; });"
               "tasks = ({ name = \"capped\"; exec = [\"true\"]; limits = { memory = \"1G\"; }; },"
               "{ name = \"pooled\"; pool = \"p\"; exec = [\"true\"]; },"
               "{ name = \"free\"; exec = [\"true\"]; });");
    rig_start(rig);
    ck_assert_uint_eq(rig_count(rig, "event=config_warning"), 2);
    const char *status = rig_ctl_ok(rig, "status");
    ck_assert(strstr(status, "memory bounds each process") && strstr(status, "?/50% CPU"));
    ck_assert(strstr(rig_ctl_ok(rig, "show", "capped"), "memory bounds each process"));
    ck_assert(strstr(rig_ctl_ok(rig, "show", "pooled"), "cpu is rounded up"));
    ck_assert(!strstr(rig_ctl_ok(rig, "show", "free"), "Limits"));
}
END_TEST

START_TEST(history_keeps_the_limit_that_was_met)
{
    rig_config(rig, "tasks = ({ name = \"spin\"; delay = \"0\"; command = \"while :; do :; done\";"
                    "limits = { cpu_time = \"1s\"; }; });");
    rig_start(rig);
    rig_wait(rig, "event=finished task=spin limit=cpu_time");
    ck_assert(strstr(rig_ctl_ok(rig, "history"), "reached limits.cpu_time"));
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("limits", &tests);
    tcase_add_test(tests, a_weaker_limit_is_never_a_secret);
    tcase_add_test(tests, history_keeps_the_limit_that_was_met);
    return suite;
}
