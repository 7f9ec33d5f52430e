/* tpoolctl top, in a tmux server of the test's own. */
#include "base/text.h"
#include "ctl/style.h"
#include "support/rig.h"
#include "support/suite.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define HELD "exec = [\"flock\", \"-s\", \"@DIR@/gate\", \"true\"];"

/* One run each is running, queued and rejected, and one task fails. */
#define BUSY                                                             \
    "pools = ({ name = \"io\"; threads = 1; queue_size = 1; });"         \
    "tasks = ({ name = \"first\"; pool = \"io\"; delay = 0; " HELD " }," \
    "{ name = \"second\"; pool = \"io\"; delay = 0; " HELD " },"         \
    "{ name = \"third\"; pool = \"io\"; delay = 0; " HELD " },"          \
    "{ name = \"broken\"; fixed_rate = \"2h\"; command = \"echo no disk; exit 3\"; });"

static struct rig *rig;
static struct program *server;
static char *screen;

static char *tmux_output(const char *const *arguments)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    add_strings(builder, STRING_LIST("tmux", "-u", "-N", "-S", rig_path(rig, "tmux")));
    add_strings(builder, arguments);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    g_autoptr(Program) client = program_run((const char *const *)argv, NULL);
    return client->status == 0 ? g_strdup(client->out) : NULL;
}

static bool tmux_works(const char *const *arguments)
{
    g_autofree char *output = tmux_output(arguments);
    return output != NULL;
}

#define tmux(...) ck_assert(tmux_works(ARGV(__VA_ARGS__)))
#define press(...) tmux("send-keys", __VA_ARGS__)

static bool shows(const char *pattern)
{
    g_free(screen);
    screen = tmux_output(ARGV("capture-pane", "-p"));
    ck_assert_msg(screen, "top has ended: %.2000s", rig_read(rig, "errors"));
    return g_regex_match_simple(pattern, screen, G_REGEX_MULTILINE, 0);
}

#define expect(pattern)                                        \
    for (int64_t deadline = wait_deadline(); !shows(pattern);) \
    ck_assert_msg(wait_more(deadline), "never shown: %s\n%.3500s", pattern, screen)

static void set_up(void)
{
    rig = rig_new();
    rig_close_gate(rig, "gate");
    const char *settings = rig_write(rig, "tmux.conf", "set -g status off\n");
    server = program_start(ARGV("tmux", "-u", "-D", "-f", settings, "-S", rig_path(rig, "tmux")),
                           &(struct program_options){ .env = ARGV("TMUX", "NO_COLOR") });
    WAIT_UNTIL(tmux_works(ARGV("list-commands", "kill-server")));
}

static void open_top(const char *program)
{
    g_autofree char *command = g_strdup_printf(
        "trap : INT; %s top -d 50ms --socket @DIR@/control 2>@DIR@/errors; echo $? >@DIR@/status",
        program);
    tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", rig_write_script(rig, "top", command));
    expect("^  POOLS ");
}

static void start(const char *config)
{
    rig_config(rig, "%s", config);
    rig_start(rig);
    open_top("'" TPOOLCTL "'");
}

static void quit_by(const char *key)
{
    press(key);
    WAIT_UNTIL(*rig_read(rig, "status"));
    ck_assert_str_eq(rig_read(rig, "errors"), "");
    ck_assert_str_eq(rig_read(rig, "status"), "0\n");
}

static void tear_down(void)
{
    program_free(server);
    g_free(screen);
    rig_free(rig);
}

static void find(const char *name)
{
    g_autofree char *pattern = g_strdup_printf("NEXT DUE.*\\n. %s .*\\n+  FAIL", name);
    press("/", name, "Enter");
    expect(pattern);
}

START_TEST(everything_fits_80_by_24)
{
    start(BUSY);
    expect("^tpoold running for .* 1 running, 1 waiting +\\d\\d:\\d\\d:\\d\\d$");
    expect("^Tasks: 4, 2 failing +Ended: 1 failed, 1 dropped$");
    expect("^> io +running +■{8} 1/1 +■{8} 1/1 +1, (just now|.* ago)$");
    expect("^  first +running .* io +1\\n  second +queued .* io +2$");
    expect("NEXT DUE.*\\n  broken +idle +in (2h|1h 5\\dmin) +failed +every 2h$");
    expect("^  third +rejected .* pool io full: abort$");
    expect("^  broken +failed .* status 3");
    expect("r run  c cancel  p pause  o output  / find  \\? help  q quit$");

    rig_open_gate(rig, "gate");
    expect("Nothing is running or waiting");
    press("?");
    expect("Pause or resume the task or the pool");
    press("q");
    expect("^> io +idle +·{8} 0/1");
    quit_by("q");
}
END_TEST

START_TEST(a_budget_has_a_line_below_its_pool)
{
    start("pools = ({ name = \"io\"; limits = { memory = \"2G\"; cpu = \"150%\"; }; });");
    expect("^> io +idle .*\\n    budget +\\?/2G, \\?/150% CPU$");
    quit_by("q");
}
END_TEST

START_TEST(keys_cancel_run_and_pause)
{
    start(BUSY);
    expect("second +queued");
    press("Tab", "Down", "c");
    expect("^Cancel run 2 of second\\?");
    press("n", "Up", "c");
    expect("^Cancel run 1 of first\\?");
    press("y");
    rig_wait(rig, "event=finished task=first result=cancelled");
    rig_wait(rig, "event=started task=second");

    /* The chosen run is gone, and the key must not fall on the one in its place. */
    expect("RUNS.*\\n  second +running");
    press("c");
    expect("^Choose a row first");

    press("Home", "p");
    expect("^> io +paused");
    press("p");
    rig_wait(rig, "event=resumed pool=io");

    find("broken");
    press("Home", "Tab", "p");
    expect("^> broken +paused");
    press("p");
    rig_wait(rig, "event=resumed task=broken");
    press("r");
    expect("^Run broken now\\?");
    press("y");
    rig_wait_nth(rig, 2, "event=finished task=broken");

    press("Escape");
    expect("^  second +running");
    ck_assert_uint_eq(rig_count(rig, "result=cancelled"), 1);
    quit_by("C-c");
}
END_TEST

START_TEST(output_is_followed_scrolled_and_kept_harmless)
{
    start("tasks = ({ name = \"talk\"; delay = 0; command = \"seq 100; flock -s @DIR@/gate "
          "printf 'a\\\\tb \\\\033[2J \\\\377 日本\\\\n'; exit 1\"; });");
    expect("talk +running .* default");
    press("Tab", "o");
    expect("Output of run 1: talk");
    expect("^100$");
    rig_open_gate(rig, "gate");
    expect("^a {7}b \\\\x1b\\[2J \\\\xff 日本$");
    press("Home");
    expect("^1\\n2\\n3$");
    press("NPage");
    expect("^30$");
    press("End");
    expect("finished talk \\(run 1\\): failed");
    press("q");
    expect("^  talk +failed");
    press("End", "Enter");
    expect("^100$");
    press("Escape");
    expect("POOLS");
    quit_by("q");
}
END_TEST

START_TEST(long_output_names_the_command_for_the_rest)
{
    start("tasks = ({ name = \"talk\"; delay = 0; command = \"seq 2000; flock -s @DIR@/gate "
          "true\"; });");
    expect("talk +running .* default");
    press("Tab", "o");
    expect("^2000$");
    press("Home");
    expect("came before this; for all of it: tpoolctl logs 1\\n1501$");
    press("q");
    expect("POOLS");
    quit_by("q");
}
END_TEST

static size_t column_of(const char *line_start, const char *word)
{
    const char *line = strstr(screen, line_start);
    g_autofree char *before = g_strndup(line, strstr(line, word) - line);
    return style_width(before);
}

START_TEST(wide_names_keep_the_columns_at_any_size)
{
    start("tasks = ({ name = \"夜間のデータベースのバックアップ\"; command = \"true\"; },"
          "{ name = \"plain\"; command = \"true\"; });");
    expect("^  夜間のデータベ… +idle");
    ck_assert_uint_eq(column_of("  夜間", "idle"), column_of("  plain", "idle"));

    tmux("resize-window", "-x", "130", "-y", "40");
    expect("^  夜間のデータベースのバックアップ  idle.*\\n  plain +idle(.*\\n){15,}.*q quit$");
    ck_assert_uint_eq(column_of("  夜間", "idle"), column_of("  plain", "idle"));
    tmux("resize-window", "-x", "20", "-y", "3");
    expect("^Window too small");
    tmux("resize-window", "-x", "41", "-y", "11");
    expect("POOLS.*\\n.*\\n  RUNS.*\\n.*\\n  NEXT DUE.*\\n.*\\n  FAILURES.*\\n.*\\n↑↓ choose");

    tmux("resize-window", "-x", "80", "-y", "24");
    press("/", "夜間x", "BSpace", "Enter");
    expect("NEXT DUE.*\\n  夜間.*\\n+  FAILURES");
    quit_by("q");
}
END_TEST

START_TEST(it_outlives_a_restart_and_a_frozen_daemon)
{
    start("tasks = ({ name = \"old\"; command = \"true\"; });");
    rig_stop(rig);
    expect("^tpoold unreachable.*\\ntpoold is not running");
    rig_config(rig, "tasks = ({ name = \"new\"; command = \"true\"; });");
    rig_start(rig);
    expect("^tpoold running(.*\\n)+  new +idle");

    rig_signal(rig, SIGSTOP);
    expect("^tpoold is not answering");
    quit_by("q");
    rig_signal(rig, SIGCONT);
}
END_TEST

START_TEST(of_many_tasks_it_gets_the_soonest_and_finds_the_rest)
{
    g_autoptr(GString) config = g_string_new("tasks = (");
    for (int i = 0; i < 2000; i++)
        g_string_append_printf(config, "{ name = \"t%d\"; delay = \"%dh\"; command = \"true\"; },",
                               i, 2000 - i);
    start(g_string_append(config, ");")->str);
    expect("NEXT DUE .* 1-\\d+ of 2000\\n  t1999 .*\\n  t1998 ");
    press("Tab", "NPage", "j", "k", "End");
    expect("^> t1800 ");
    press("BTab");
    expect("^> default ");
    find("t1234");

    json_t *snapshot = rig_ctl_json(rig, "top");
    ck_assert_uint_eq(json_array_size(json_object_get(snapshot, "tasks")), 200);
    ck_assert_int_eq(field_number(json_object_get(snapshot, "status"), "tasks"), 2000);
    quit_by("q");
}
END_TEST

static void start_as_nobody(const char *config)
{
    rig_config(rig, "%s", config);
    rig_start(rig);
    program_free(program_run(ARGV("install", "-m755", TPOOLCTL, rig->dir), NULL));
    ck_assert_int_eq(chmod(rig->dir, 0755), 0);
    open_top("setpriv --reuid=nobody --regid=nogroup --clear-groups @DIR@/tpoolctl");
}

START_TEST(a_member_of_the_control_group_can_look)
{
    start_as_nobody("control_group = \"nogroup\"; defaults = { operators = [\"games\"]; }; " BUSY);
    expect("^> io +running +■{8} 1/1");
    expect("BUSY TASKS.*\\n  first +running +1 running +io\\n  second +waiting +1 waiting +io$");
    expect("^  third +rejected .* 1 in a row$");
    expect("read-only$");
    press("p");
    expect("may only look");
    quit_by("q");
}
END_TEST

START_TEST(a_user_sees_and_steers_only_their_own)
{
    start_as_nobody(
        "tasks = ({ name = \"secret\"; delay = 0; command = \"false\"; },"
        "{ name = \"ours\"; operators = [\"nobody\"]; command = \"echo oops; false\"; });");
    rig_wait(rig, "event=finished task=secret");
    expect("^> ours +idle");
    press("r", "y");
    expect("ALERTS.*\\n  ours +failed .* finished ours");
    expect("^Tasks: 1, 1 failing +Ended: 1 failed$");
    ck_assert(!strstr(screen, "secret") && !strstr(screen, "default"));
    press("p");
    expect("^> ours +paused");
    press("o");
    expect("^oops$");
    quit_by("C-c");
}
END_TEST

START_TEST(it_needs_a_terminal_and_a_daemon)
{
    struct program *piped = rig_ctl(rig, "top");
    ck_assert_int_eq(piped->status, 2);
    ck_assert(strstr(piped->err, "needs a terminal"));
    ck_assert_int_eq(rig_ctl(rig, "top", "--json")->status, 69);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("top");
    TCase *tests = tcase_create("screen");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, everything_fits_80_by_24);
    tcase_add_test(tests, a_budget_has_a_line_below_its_pool);
    tcase_add_test(tests, keys_cancel_run_and_pause);
    tcase_add_test(tests, output_is_followed_scrolled_and_kept_harmless);
    tcase_add_test(tests, long_output_names_the_command_for_the_rest);
    tcase_add_test(tests, wide_names_keep_the_columns_at_any_size);
    tcase_add_test(tests, it_outlives_a_restart_and_a_frozen_daemon);
    tcase_add_test(tests, of_many_tasks_it_gets_the_soonest_and_finds_the_rest);
    tcase_add_test(tests, it_needs_a_terminal_and_a_daemon);
    if (geteuid() == 0) { /* only root can be another user */
        tcase_add_test(tests, a_member_of_the_control_group_can_look);
        tcase_add_test(tests, a_user_sees_and_steers_only_their_own);
    }
    suite_add_tcase(suite, tests);
    return suite;
}
