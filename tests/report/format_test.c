#include "report/format.h"
#include "report/journal.h"
#include "report/samples.h"
#include "support/suite.h"

#include <signal.h>
#include <syslog.h>

static void assert_told(struct event event, int priority, const char *expected)
{
    g_autofree char *message = event_message(&event);
    ck_assert_str_eq(message, expected);
    ck_assert_int_eq(event_priority(&event), priority);
}

START_TEST(a_rejection_shows_its_pool)
{
    struct event event = sample_rejected("report");
    assert_told(event, LOG_ERR,
                "rejected report (run 812) from pool io: abort [pool size = 5, active threads = 5, "
                "queued tasks = 3, completed tasks = 0]");
    event.policy = REJECT_DISCARD;
    ck_assert_int_eq(event_priority(&event), LOG_WARNING);
    event.policy = REJECT_GROW;
    ck_assert_int_eq(event_priority(&event), LOG_ERR);
    event.dropped = false;
    ck_assert_int_eq(event_priority(&event), LOG_WARNING);
}

START_TEST(runs_are_told_in_sentences)
{
    struct event event = sample_started("dump");
    assert_told(event, LOG_INFO, "started dump (run 812) on io-1");
    event.late = 5 * USEC_MIN;
    event.argv = (const char *const[]){ "sh", "-c", "echo it's", "", NULL };
    assert_told(event, LOG_INFO,
                "started dump (run 812) on io-1, 5min late: sh -c 'echo it'\\''s' ''");
    event.count = 340;
    assert_told(event, LOG_INFO, "started dump (340 times) in pool io");

    assert_told(sample_output("dump", "50% done\r"), LOG_INFO, "dump[812]: 50% done");
    assert_told(sample_finished("dump", RESULT_OK), LOG_INFO,
                "finished dump (run 812): ok in 3min");

    event = sample_finished("dump", RESULT_TIMEOUT);
    event.signal = SIGKILL;
    assert_told(event, LOG_ERR, "finished dump (run 812): timeout after 3min, killed by SIGKILL");

    event = sample_finished("dump", RESULT_FAILED);
    event.attempt = 2;
    event.retry_in = 2 * USEC_MIN;
    assert_told(event, LOG_WARNING,
                "finished dump (run 812, attempt 2): failed after 3min, exit status 3; "
                "retrying in 2min");

    event = (struct event){ EVENT_SKIPPED, .task = "dump", .reason = "overlap", .blocked_by = 9 };
    assert_told(event, LOG_WARNING, "skipped dump: its last run is unfinished (run 9)");
    event = (struct event){ EVENT_SKIPPED, .task = "dump", .reason = "elsewhere", .text = "on b" };
    assert_told(event, LOG_INFO, "skipped dump: on b");
    event = (struct event){ EVENT_PAUSED, .pool = "io", .reason = "request", .origin = "root" };
    assert_told(event, LOG_NOTICE, "paused pool io by root");
}

START_TEST(json_has_typed_fields)
{
    struct event event = sample_rejected("report");
    g_autofree char *text = event_json_text(&event);
    ck_assert_str_eq(
        text,
        "{\"time_usec\":1800000000000000,\"event\":\"rejected\",\"task\":\"report\",\"pool\":"
        "\"io\","
        "\"run\":812,\"reason\":\"full\",\"policy\":\"abort\",\"dropped\":true,\"pool_size\":5,"
        "\"active\":5,\"queued\":3,\"completed\":0,\"origin\":\"/etc/tpoold.conf:7\",\"count\":1,"
        "\"message\":\"rejected report (run 812) from pool io: abort [pool size = 5, "
        "active threads = 5, queued tasks = 3, completed tasks = 0]\"}");

    event = sample_finished("dump", RESULT_OK);
    json_auto_t *exited = event_json(&event);
    ck_assert(json_is_integer(json_object_get(exited, "exit_status")));
    ck_assert_ptr_null(json_object_get(exited, "signal"));

    event.signal = SIGTERM;
    json_auto_t *killed = event_json(&event);
    ck_assert_ptr_null(json_object_get(killed, "exit_status"));
    ck_assert_int_eq(json_integer_value(json_object_get(killed, "signal")), SIGTERM);
}

static const char *const printables[][2] = {
    { "café 日本 🙂\tx", "café 日本 🙂\tx" },
    { "\033[2J\a\n\177", "\\x1b[2J\\x07\\x0a\\x7f" },
    { "caf\xe9!", "caf\\xe9!" },
    { "cut \xe6\x97", "cut \\xe6\\x97" },
    { "\xc2\x9b", "\\xc2\\x9b" },          /* CSI as one character */
    { "\xe2\x80\xa8", "\\xe2\\x80\\xa8" }, /* line separator */
    { "\xed\xa0\x80", "\\xed\\xa0\\x80" }, /* a surrogate */
    { "\xef\xbf\xbf", "\\xef\\xbf\\xbf" }, /* a noncharacter */
};

START_TEST(bytes_become_printable)
{
    g_autofree char *text = text_printable(printables[_i][0], -1);
    ck_assert_str_eq(text, printables[_i][1]);
}

static void assert_plain_text(const char *text)
{
    ck_assert(g_utf8_validate(text, -1, NULL));
    for (; *text; text = g_utf8_next_char(text))
        if (*text != '\t' && g_unichar_iscntrl(g_utf8_get_char(text)))
            ck_abort_msg("a control character in: %s", text);
}

START_TEST(any_output_stays_text)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 2000; round++) {
        struct event event = sample_output("noisy", "");
        event.line_length = g_rand_int_range(random, 1, 24);
        g_autofree char *line = g_malloc(event.line_length);
        for (size_t i = 0; i < event.line_length; i++)
            line[i] = g_rand_int(random);
        event.line = line;

        g_autofree char *message = event_message(&event);
        assert_plain_text(message);
        g_autofree char *text = event_json_text(&event);
        json_auto_t *parsed = json_loads(text, 0, NULL);
        ck_assert_str_eq(json_string_value(json_object_get(parsed, "message")), message);
        ck_assert(json_is_string(json_object_get(parsed, "line")));
    }
}

START_TEST(a_copy_outlives_its_original)
{
    char task[] = "dump", word[] = "arg", line[] = "a\0b";
    struct event event = sample_output(task, line);
    event.line_length = 3;
    event.argv = (const char *const[]){ word, NULL };
    struct event *copy = event_copy(&event);
    task[0] = word[0] = line[2] = 'X';

    ck_assert_str_eq(copy->task, "dump");
    ck_assert_str_eq(copy->argv[0], "arg");
    ck_assert_ptr_null(copy->argv[1]);
    ck_assert_mem_eq(copy->line, "a\0b", 3);
    event_free(copy);
}

START_TEST(each_kind_is_in_the_catalog_and_the_manual)
{
    g_autofree char *catalog = NULL, *manual = NULL;
    ck_assert(g_file_get_contents(SOURCE_DIR "/systemd/tpoold.catalog", &catalog, NULL, NULL));
    ck_assert(g_file_get_contents(SOURCE_DIR "/docs/events.md", &manual, NULL, NULL));
    for (int kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        g_autofree char *heading = g_strdup_printf("-- %s\nSubject: ", journal_message_ids[kind]);
        g_autofree char *name = g_strdup_printf("`%s`", event_kind_names[kind]);
        ck_assert_msg(strstr(catalog, heading), "%s has no catalog entry", name);
        ck_assert_msg(strstr(manual, name), "%s is not in docs/events.md", name);
        for (int other = 0; other < kind; other++)
            ck_assert_str_ne(journal_message_ids[kind], journal_message_ids[other]);
    }
}

Suite *test_suite(void)
{
    TCase *tests = tcase_create("format");
    tcase_add_test(tests, a_rejection_shows_its_pool);
    tcase_add_test(tests, runs_are_told_in_sentences);
    tcase_add_test(tests, json_has_typed_fields);
    tcase_add_loop_test(tests, bytes_become_printable, 0, G_N_ELEMENTS(printables));
    tcase_add_test(tests, any_output_stays_text);
    tcase_add_test(tests, a_copy_outlives_its_original);
    tcase_add_test(tests, each_kind_is_in_the_catalog_and_the_manual);
    Suite *suite = suite_create("format");
    suite_add_tcase(suite, tests);
    return suite;
}
