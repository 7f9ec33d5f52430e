/* tpoolctl simulate as its user sees it. */
#include "config/load.h"
#include "ctl/simulate/forecast.h"
#include "ctl/simulate/remedy.h"
#include "ctl/style.h"
#include "support/rig.h"
#include "support/suite.h"

#include <sys/stat.h>
#include <unistd.h>

static struct rig *rig;

static void set_up(void)
{
    rig = rig_new();
    g_setenv("TZ", "UTC", TRUE);
}

static void tear_down(void)
{
    rig_free(rig);
}

#define simulate(...)                                                                    \
    rig_ctl(rig, "simulate", "-c", rig->config, "--state-dir", rig->state_dir, "--from", \
            "2027-03-01 00:00", __VA_ARGS__)

/* Whatever the wrapping and the columns' widths. */
static bool says(const char *text, const char *part)
{
    g_autoptr(GRegex) blanks = g_regex_new("[ \n]+", G_REGEX_RAW, 0, NULL);
    g_autofree char *flat = g_regex_replace_literal(blanks, text, -1, 0, " ", 0, NULL);
    return strstr(flat, part) != NULL;
}

#define assert_says(text, part) ck_assert_msg(says(text, part), "no \"%s\" in %.3000s", part, text)

#define NIGHT                                                                         \
    "tasks = ("                                                                       \
    "{ name = \"a\"; pool = \"p\"; cron = \"0 1 * * *\"; command = \"touch ran\"; }," \
    "{ name = \"b\"; pool = \"p\"; cron = \"10 1 * * *\"; command = \"true\"; },"     \
    "{ name = \"c\"; pool = \"p\"; cron = \"20 1 * * *\"; command = \"true\"; },"     \
    "{ name = \"d\"; pool = \"p\"; cron = \"20 1 * * *\"; command = \"true\"; },"     \
    "{ name = \"e\"; pool = \"p\"; cron = \"30 1 * * *\"; command = \"true\"; });"

static void configure_night(const char *pool)
{
    rig_config(rig, "pools = ({ name = \"p\"; %s }); " NIGHT, pool);
}

START_TEST(a_task_with_nothing_to_run_is_due_and_takes_no_time)
{
    rig_config(rig, "tasks = ({ name = \"first\"; cron = \"30 2 * * *\"; },"
                    "{ name = \"step\"; after = [\"first\"]; command = \"true\"; });");
    const char *report = simulate("--for", "1d")->out;
    assert_says(report, "Guessed durations: step 1min.");
    ck_assert(!says(report, "Not due"));
}
END_TEST

START_TEST(a_drop_is_reported_with_its_holders_and_its_remedies)
{
    configure_night("core = 1; max = 2; queue_size = 1;");
    struct program *run = simulate("--duration", "*=1h");
    ck_assert_int_eq(run->status, 1);
    assert_says(run->out, "p 3 2/2 1/1 50min 2 0");
    assert_says(run->out, "2027-03-01 01:20:00 rejected d (run 4) from pool p: abort "
                          "pool held by a (run 1, for 20min), c (run 3) 2027");
    assert_says(run->out, "core = 1; max = 4; # the smallest; longest wait 50min");
    assert_says(run->out, "queue_size = 3; # the smallest; longest wait 1h 40min");
    ck_assert(g_str_has_suffix(run->out, "\n2 runs would be dropped.\n"));
    ck_assert(!g_file_test(rig_path(rig, "ran"), G_FILE_TEST_EXISTS));
    ck_assert(!g_file_test(rig->state_dir, G_FILE_TEST_EXISTS));
}
END_TEST

START_TEST(runs_that_are_kept_do_not_fail_the_command_or_hold_the_pool)
{
    configure_night("threads = 1; queue_size = 1; on_reject = \"caller_runs\";");
    struct program *run = simulate("--duration", "*=1h");
    ck_assert_int_eq(run->status, 0);
    assert_says(run->out, "Rejected, but kept: 3");
    assert_says(run->out,
                "e (run 5) from pool p: caller_runs pool held by a (run 1, for 30min) Pool");
}
END_TEST

static Scenario *random_scenario(guint32 seed, const char *keys)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "pools = ({ name = \"p\"; %s }); tasks = (", keys);
    for (int i = 0; i < 12; i++)
        g_string_append_printf(
            text, "{ name = \"t%d\"; pool = \"p\"; %s = \"%dmin\"; command = \"true\"; %s },", i,
            i % 3 ? "fixed_rate" : "fixed_delay", g_rand_int_range(random, 3, 40),
            i % 4 ? "" : "overlap = \"allow\";");
    g_string_append(text, ");");

    g_autoptr(GPtrArray) diagnostics = NULL;
    struct config *config =
        config_load_text("random", text->str, text->len, &(struct load_options){ 0 }, &diagnostics);
    ck_assert_msg(config, "%s", ((struct diagnostic *)diagnostics->pdata[0])->text);
    Scenario *scenario = scenario_new(config, 20000 * USEC_DAY, 3 * USEC_HOUR);
    for (size_t i = 0; i < config->task_count; i++)
        scenario->behaviours[i].duration = g_rand_int_range(random, 1, 15) * USEC_MIN;
    return scenario;
}

static uint64_t rejections(guint32 seed, const char *keys)
{
    g_autoptr(Scenario) scenario = random_scenario(seed, keys);
    g_autofree char *error = NULL;
    g_autoptr(Forecast) forecast = forecast_make(scenario, &(struct forecast_options){ 0 }, &error);
    return forecast->totals.rejected;
}

/* Each value is written into a config as the report words it, and loaded afresh. */
START_TEST(a_remedy_works_and_no_smaller_one_does)
{
    static const struct {
        const char *threads, *queue, *rest;
    } pools[] = {
        { "core = 1; max = 3;", "queue_size = 2;", "" },
        { "max = 2;", "queue_size = 1;", "on_reject = \"discard_oldest\";" },
        { "core = 0; max = 2;", "queue_size = 3;", "grow_first = true; on_reject = \"block\";" },
        { "core = 1; max = 2;", "queue = \"direct\";", "" },
        { "threads = 2;", "queue_size = 2;", "type = \"work_stealing\";" },
        { "core = 1; max = 1;", "queue_size = 1;", "on_reject = \"grow\";" },
    };
    size_t kind = _i % G_N_ELEMENTS(pools);
    g_autofree char *keys =
        g_strconcat(pools[kind].threads, pools[kind].queue, pools[kind].rest, NULL);
    g_autoptr(Scenario) scenario = random_scenario(_i, keys);
    const struct pool_conf *pool = &scenario->config->pools[0];

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        struct remedy remedy = remedy_find(scenario, 0, setting);
        unsigned present = setting == SETTING_THREADS ? pool->max : MAX(pool->queue_size, 1);
        ck_assert(remedy.is_smallest && remedy.value > present);
        for (unsigned value = present; value <= remedy.value; value++) {
            g_autofree char *changed = remedy_keys(pool, setting, value);
            g_autofree char *all = g_strconcat(
                changed, setting == SETTING_THREADS ? pools[kind].queue : pools[kind].threads,
                pools[kind].rest, NULL);
            ck_assert_msg((rejections(_i, all) == 0) == (value == remedy.value), "%s", all);
        }
    }
}
END_TEST

START_TEST(chains_retries_timeouts_and_runs_by_hand)
{
    rig_config(rig, "tasks = ("
                    "{ name = \"dump\"; cron = \"0 0 * * *\"; timeout = \"1h\"; retries = 1;"
                    "  on_success = [\"upload\"]; on_failure = [\"alert\"]; command = \"true\"; },"
                    "{ name = \"upload\"; command = \"true\"; },"
                    "{ name = \"alert\"; command = \"true\"; },"
                    "{ name = \"manual\"; command = \"true\"; },"
                    "{ name = \"yearly\"; cron = \"@yearly\"; command = \"true\"; });");
    const char *out = simulate("--duration", "dump=10min")->out;
    assert_says(out, ": 2 starts.");
    assert_says(out, "Guessed durations: upload 1min.");
    assert_says(out, "Not due in this time: yearly.");
    assert_says(out, "calls for them: alert, manual.");
    assert_says(out, "No run would be dropped. This rests on 1 guessed duration.");

    out = simulate("--duration", "dump=2h", "--duration", "*=1s", "--run", "manual=00:30")->out;
    assert_says(out, ": 4 starts.");
    assert_says(out, "2027-03-01 01:00:00 finished dump (run 1): timeout after 1h");
    assert_says(out, "calls for them: upload.");
    ck_assert(!says(out, "uess"));

    assert_says(simulate("--fail", "dump=1")->out, "calls for them: alert, manual.");
    assert_says(simulate("--fail", "dump")->out, "calls for them: upload, manual.");
}
END_TEST

START_TEST(skips_are_counted_and_a_starved_run_has_its_wait)
{
    rig_config(rig, "pools = ({ name = \"p\"; type = \"single\"; }); tasks = ("
                    "{ name = \"hog\"; pool = \"p\"; delay = 0; command = \"true\"; },"
                    "{ name = \"tick\"; pool = \"p\"; cron = \"@hourly\"; overlap = \"skip\";"
                    "  command = \"true\"; });");
    struct program *run = simulate("--duration", "hog=2d", "--for", "8h");
    ck_assert_int_eq(run->status, 0);
    assert_says(run->out, "p 1 1/1 1/1024 8h 0 7");
    assert_says(run->out,
                "01:00:00 skipped tick: its last run is unfinished (run 2) pool held by hog");
    assert_says(run->out, "... and 2 more");
    assert_says(run->out, "1 run would still be waiting at the end.");
    assert_says(simulate("--duration", "hog=2d", "--for", "8h", "--all")->out, "07:00:00 skipped");
}
END_TEST

START_TEST(history_gives_durations_unless_it_cannot_be_read)
{
    rig_config(rig, "tasks = ({ name = \"job\"; cron = \"0 0 1 3 *\"; command = \"true\"; });");
    rig_start(rig);
    rig_ctl_ok(rig, "run", "job", "--wait");
    rig_stop(rig);
    assert_says(simulate("--all")->out, "Durations from history: job ");
    ck_assert(!says(simulate("--duration", "job=1s")->out, "history"));

    const char *copy = rig_path(rig, "tpoolctl");
    program_free(program_run(ARGV("cp", TPOOLCTL, copy), NULL));
    ck_assert(chmod(rig->dir, 0755) == 0 && chmod(copy, 0755) == 0 &&
              chmod(rig->state_dir, 0) == 0);
    const char *const *argv =
        ARGV("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", copy, "simulate", "-c",
             rig->config, "--state-dir", rig->state_dir, "--from", "2027-03-01");
    g_autoptr(Program) run = program_run(argv + (geteuid() == 0 ? 0 : 4), NULL);
    ck_assert_int_eq(chmod(rig->state_dir, 0700), 0);
    ck_assert_int_eq(run->status, 0);
    assert_says(run->err, "going on without history");
    assert_says(run->out, "Guessed durations: job 1min.");
}
END_TEST

START_TEST(no_plugin_is_loaded)
{
    rig_write(rig, "broken.so", "not a library");
    rig_config(rig, "tasks = ({ name = \"a\"; delay = 0; plugin = \"@DIR@/broken.so\"; "
                    "in_process = true; });");
    g_autoptr(Program) check = program_run(ARGV(TPOOLD, "--check", "-c", rig->config), NULL);
    ck_assert_int_eq(check->status, 78);
    assert_says(simulate("--all")->out, ": 1 start.");
}
END_TEST

START_TEST(json_is_the_log_and_nothing_else)
{
    rig_config(rig, "tasks = ({ name = \"a\"; delay = 0; command = \"true\"; });");
    struct program *run = simulate("--json");
    assert_says(run->err, "guessed durations: a 1min");
    g_auto(GStrv) lines = g_strsplit(g_strchomp(run->out), "\n", -1);
    ck_assert_uint_eq(g_strv_length(lines), 2);

    rig_start(rig);
    for (size_t i = 0; i < 2; i++) {
        json_t *predicted = rig_parse(rig, lines[i]);
        json_t *real = rig_wait(rig, "event=%s", field_text(predicted, "event")), *value;
        ck_assert_uint_eq(json_object_size(predicted), json_object_size(real));
        const char *key;
        json_object_foreach(real, key, value)
            ck_assert_msg(json_object_get(predicted, key), "no %s", key);
    }
}
END_TEST

static void collect_text(G_GNUC_UNUSED GMarkupParseContext *parser, const char *text, gsize length,
                         void *all, G_GNUC_UNUSED GError **error)
{
    g_string_append_len(all, text, length);
}

static char *text_of_svg(const char *name)
{
    GString *all = g_string_new(NULL);
    GMarkupParser parser = { .text = collect_text };
    g_autoptr(GMarkupParseContext) context = g_markup_parse_context_new(&parser, 0, all, NULL);
    ck_assert(g_markup_parse_context_parse(context, rig_read(rig, name), -1, NULL));
    ck_assert(g_markup_parse_context_end_parse(context, NULL));
    return g_string_free(all, FALSE);
}

/* Returns how many there are. */
static size_t check_lines_fit(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++)
        ck_assert_msg(style_width(*line) <= 80, "too wide: %s", *line);
    return g_strv_length(lines);
}

START_TEST(names_stay_text_and_keep_the_lanes_straight)
{
    rig_config(rig,
               "pools = ({ name = \"<p>&'\"; }); defaults = { pool = \"<p>&'\"; }; tasks = ("
               "{ name = \"</text><script>%%s\"; delay = 0; command = \"true\"; },"
               "{ name = \"夜間のデータベースのバックアップ\"; delay = 0; command = \"true\"; });");
    const char *out = simulate("--svg", "a.svg", "--duration", "*=1d")->out;
    check_lines_fit(out);
    ck_assert(strstr(out, "\n  </text><script>%s ███"));
    ck_assert(strstr(out, "\n  夜間のデータベー… ███"));

    g_autofree char *text = text_of_svg("a.svg");
    assert_says(text, "</text><script>%s");
    assert_says(text, "Pool <p>&'");
    ck_assert(!strstr(rig_read(rig, "a.svg"), "<script"));
}
END_TEST

static void configure_crowd(void)
{
    g_autoptr(GString) text = g_string_new("pools = (");
    for (int i = 0; i < 20; i++)
        g_string_append_printf(text, "{ name = \"p%d\"; threads = 50; },", i);
    g_string_append(text, "); tasks = (");
    for (int i = 0; i < 1000; i++)
        g_string_append_printf(text,
                               "{ name = \"t%d\"; pool = \"p%d\"; cron = \"*/5 * * * *\"; "
                               "timeout = \"2min\"; command = \"true\"; },",
                               i, i % 20);
    rig_config(rig, "%s);", text->str);
}

START_TEST(a_thousand_tasks_fit_a_page_that_shows_the_troubled_one)
{
    configure_crowd();
    const char *out = simulate("--for", "1h", "--duration", "t777=3min", "--svg", "a.svg")->out;
    ck_assert_uint_lt(check_lines_fit(out), 110);
    assert_says(out, ": 12000 starts.");
    assert_says(out, "t777 ██!");
    assert_says(out, "20 of 1000 tasks, in 6 of 20 pools");
    g_autofree char *text = text_of_svg("a.svg");
    assert_says(text, "t777: 12 started");
    ck_assert_uint_lt(strlen(rig_read(rig, "a.svg")), 200000);
}
END_TEST

START_TEST(the_axis_follows_a_change_of_the_clocks)
{
    rig_config(rig, "tasks = ({ name = \"a\"; cron = \"30 2 * * *\"; command = \"true\"; });");
    g_setenv("TZ", "Europe/Berlin", TRUE);
    const char *out = simulate("--from", "2027-03-28", "--for", "6h")->out;
    assert_says(out, "Mar 28 01:00 03:00 04:00 05:00 06:00");
    assert_says(out, "? a ┊ ┊ ▪ ┊");
}
END_TEST

START_TEST(bad_input_is_named)
{
    static const char *const cases[][3] = {
        { "--duration", "nope=1s", "no such task" },
        { "--duration", "a", "backup=20min" },
        { "--duration", "a=5", "--duration a=5" },
        { "--fail", "a=0", "numbered from 1" },
        { "--run", "a=2028-01-01", "outside" },
        { "--for", "0", "--for takes" },
        { "--from", "soon", "--from" },
    };
    configure_night("");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct program *run = simulate(cases[i][0], cases[i][1]);
        ck_assert_int_eq(run->status, 2);
        assert_says(run->err, cases[i][2]);
    }
    struct program *run = simulate("--svg", "missing/a.svg");
    ck_assert_int_eq(run->status, 1);
    assert_says(run->err, "cannot write missing/a.svg");

    configure_night("max = 0;");
    run = simulate("--all");
    ck_assert_int_eq(run->status, 1);
    assert_says(run->err, "tpoold.conf:1:");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("simulate");
    TCase *tests = tcase_create("report");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_drop_is_reported_with_its_holders_and_its_remedies);
    tcase_add_test(tests, a_task_with_nothing_to_run_is_due_and_takes_no_time);
    tcase_add_test(tests, runs_that_are_kept_do_not_fail_the_command_or_hold_the_pool);
    tcase_add_loop_test(tests, a_remedy_works_and_no_smaller_one_does, 0, 18);
    tcase_add_test(tests, chains_retries_timeouts_and_runs_by_hand);
    tcase_add_test(tests, skips_are_counted_and_a_starved_run_has_its_wait);
    tcase_add_test(tests, history_gives_durations_unless_it_cannot_be_read);
    tcase_add_test(tests, no_plugin_is_loaded);
    tcase_add_test(tests, json_is_the_log_and_nothing_else);
    tcase_add_test(tests, names_stay_text_and_keep_the_lanes_straight);
    tcase_add_test(tests, a_thousand_tasks_fit_a_page_that_shows_the_troubled_one);
    tcase_add_test(tests, the_axis_follows_a_change_of_the_clocks);
    tcase_add_test(tests, bad_input_is_named);
    suite_add_tcase(suite, tests);
    return suite;
}
