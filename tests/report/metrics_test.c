#include "report/metrics.h"
#include "support/program.h"
#include "support/suite.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define ALERTS SOURCE_DIR "/conf/prometheus-alerts.yml"

static char *sample_text(void)
{
    struct pool_view pool = { .name = (char *)"io", .max = 5, .queued = 3, .rejected = 7 };
    struct task_view views[] = {
        {
            .conf = &(struct task_conf){ .name = "dump" },
            .counts = { .started = 6, .finished = { 4, 1, 1 }, .late_sum = 1500 },
            .health = { .paused = PAUSE_FAILURES, .last_success = INT64_C(1800000000250000) },
        },
        { .conf = &(struct task_conf){ .name = "a\"b\\c\nd\xff" } },
    };
    g_autoptr(GArray) pools = g_array_new(FALSE, FALSE, sizeof pool);
    g_autoptr(GArray) tasks = g_array_new(FALSE, FALSE, sizeof *views);
    g_array_append_val(pools, pool);
    g_array_append_vals(tasks, views, G_N_ELEMENTS(views));
    g_autoptr(GArray) alerts = g_array_new(FALSE, FALSE, sizeof(struct alert_record));
    g_array_append_val(alerts, ((struct alert_record){ .name = (char *)"a\"b", .since = 1 }));
    return metrics_text(&(struct status_view){ .task_count = 2 }, pools, tasks, alerts);
}

static const char *const samples[] = {
    "\ntpoold_tasks 2\n",
    "\ntpoold_pool_max_threads{pool=\"io\"} 5\n",
    "\ntpoold_pool_queued_runs{pool=\"io\"} 3\n",
    "\ntpoold_pool_rejected_total{pool=\"io\"} 7\n",
    "\ntpoold_task_finished_total{task=\"dump\",result=\"ok\"} 4\n",
    "\ntpoold_task_finished_total{task=\"dump\",result=\"lost\"} 0\n",
    "\ntpoold_task_lateness_seconds_sum{task=\"dump\"} 0.001500\n",
    "\ntpoold_task_duration_seconds_count{task=\"dump\"} 6\n",
    "\ntpoold_task_last_success_time_seconds{task=\"dump\"} 1800000000.250000\n# HELP",
    "\ntpoold_task_paused{task=\"dump\"} 1\n",
    "\ntpoold_task_paused{task=\"a\\\"b\\\\c\\nd\xef\xbf\xbd\"} 0\n",
};

START_TEST(values_come_from_the_views)
{
    g_autofree char *text = sample_text();
    for (size_t i = 0; i < G_N_ELEMENTS(samples); i++)
        ck_assert_msg(strstr(text, samples[i]), "missing: %s", samples[i]);
}

static void assert_names_are_in(const char *source, const char *pattern, const char *target)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    ck_assert(g_regex_match(regex, source, 0, &match));
    do {
        g_autofree char *name = g_match_info_fetch(match, 1);
        ck_assert_msg(strstr(target, name), "%s is missing", name);
    } while (g_match_info_next(match, NULL));
}

START_TEST(alerts_and_manual_agree_with_the_metrics)
{
    g_autofree char *text = sample_text(), *alerts = NULL, *manual = NULL;
    ck_assert(g_file_get_contents(ALERTS, &alerts, NULL, NULL));
    ck_assert(g_file_get_contents(SOURCE_DIR "/docs/events.md", &manual, NULL, NULL));
    assert_names_are_in(alerts, "(tpoold_\\w+)", text);
    assert_names_are_in(text, "# TYPE tpoold_(\\w+)", manual);
}

START_TEST(the_file_is_replaced_whole_and_readable)
{
    g_autofree char *folder = g_dir_make_tmp("tpoold-metrics-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "tpoold.prom", NULL);
    g_autofree char *error = NULL, *text = NULL;
    umask(077);
    struct stat old, new;
    ck_assert(metrics_write_file(path, "old and long\n", &error) && stat(path, &old) == 0);
    ck_assert(metrics_write_file(path, "new\n", &error) && stat(path, &new) == 0);
    ck_assert_uint_ne(old.st_ino, new.st_ino);
    ck_assert_uint_eq(new.st_mode & 0777, 0644);
    ck_assert(g_file_get_contents(path, &text, NULL, NULL));
    ck_assert_str_eq(text, "new\n");

    ck_assert(unlink(path) == 0 && rmdir(folder) == 0);
    ck_assert(!metrics_write_file(path, "", &error));
    ck_assert_ptr_nonnull(strstr(error, "tpoold.prom: No such file"));
}

START_TEST(promtool_accepts_metrics_and_rules)
{
    g_autofree char *text = sample_text();
    g_autoptr(Program) metrics = program_run(ARGV("promtool", "check", "metrics"),
                                             &(struct program_options){ .input = text });
    ck_assert_msg(metrics->status == 0, "%s", metrics->err);
    const char *alerts = ALERTS;
    g_autoptr(Program) rules = program_run(ARGV("promtool", "check", "rules", alerts), NULL);
    ck_assert_msg(rules->status == 0, "%s", rules->err);
}

Suite *test_suite(void)
{
    TCase *tests = tcase_create("metrics");
    tcase_add_test(tests, values_come_from_the_views);
    tcase_add_test(tests, alerts_and_manual_agree_with_the_metrics);
    tcase_add_test(tests, the_file_is_replaced_whole_and_readable);
    g_autofree char *promtool = g_find_program_in_path("promtool");
    if (promtool)
        tcase_add_test(tests, promtool_accepts_metrics_and_rules);
    else
        fputs("SKIPPED: the check of metrics and alert rules, as promtool is not installed\n",
              stderr);
    Suite *suite = suite_create("metrics");
    suite_add_tcase(suite, tests);
    return suite;
}
