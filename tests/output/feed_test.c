/* From chunks to the log and the outcome. */
#include "fixture.h"

#include <string.h>

static _Atomic uint64_t word;
static uint64_t last_hold;

static void note_hold(void *context, uint64_t position)
{
    (void)context;
    last_hold = position;
}

static struct feed_options options_with_limit(uint64_t limit)
{
    uint64_t generation = UINT64_C(5) << RECEIPT_POSITION_BITS;
    word = generation;
    return (struct feed_options){ .run = 9,
                                  .attempt = 1,
                                  .task = "t",
                                  .log_limit = limit,
                                  .keep = 64 << 20,
                                  .receipt = { &word, generation },
                                  .hold = note_hold };
}

static void print(struct feed *feed, enum output_stream stream, const char *text)
{
    feed_print(feed, stream, text, strlen(text));
}

/* Frees the feed, and returns the outcome's text. */
static char *finish(struct feed *feed)
{
    struct job_outcome outcome = { 0 };
    feed_finish(feed, &outcome);
    feed_free(feed);
    g_autoptr(GBytes) output = outcome.output;
    return output ? g_strndup(g_bytes_get_data(output, NULL), g_bytes_get_size(output)) : NULL;
}

START_TEST(each_stream_has_its_own_lines)
{
    struct feed_options options = options_with_limit(1000);
    ck_assert_ptr_null(finish(feed_new(outputs, &options)));
    struct feed *feed = feed_new(outputs, &options);
    print(feed, STREAM_STDOUT, "one\ntw");
    print(feed, STREAM_STDERR, "bad\n\n");
    print(feed, STREAM_STDOUT, "o\nend");
    g_autofree char *text = finish(feed);
    ck_assert_str_eq(logged->str, "1 one\n2 bad\n2 \n1 two\n1 end+\n");
    ck_assert_str_eq(text, "one\ntwbad\n\no\nend");
}
END_TEST

START_TEST(a_long_line_is_split_between_characters)
{
    struct feed_options options = options_with_limit(UINT64_MAX);
    struct feed *feed = feed_new(outputs, &options);
    g_autofree char *start = g_strnfill(OUTPUT_LINE_MAX - 1, 'x');
    g_autofree char *printed = g_strdup_printf("%sy\n%s\xe2\x82\xac\n", start, start);
    g_autofree char *lines = g_strdup_printf("1 %sy\n1 %s+\n1 \xe2\x82\xac\n", start, start);
    print(feed, STREAM_STDOUT, printed);
    g_free(finish(feed));
    ck_assert(g_str_equal(logged->str, lines));
}
END_TEST

START_TEST(past_the_limit_only_the_last_lines_are_logged)
{
    struct feed_options options = options_with_limit(15);
    options.is_mailed = true;
    struct feed *feed = feed_new(outputs, &options);
    g_autoptr(GString) printed = g_string_new(NULL);
    g_autoptr(GString) expected = g_string_new(
        "1 000001\n1 000002\n2 [tpoold: output cut at the output_limit of 15 bytes; the task runs "
        "on]\n"
        "2 [tpoold: 2799846 bytes left out; the last lines follow; see tpoolctl logs 9]\n");
    for (int i = 1; i <= 400000; i++) {
        g_string_append_printf(printed, "%06d\n", i);
        if (i > 399980)
            g_string_append_printf(expected, "1 %06d\n", i);
    }
    print(feed, STREAM_STDOUT, printed->str);
    g_autofree char *mail = finish(feed);
    ck_assert_str_eq(logged->str, expected->str);
    ck_assert(g_str_has_prefix(mail, "000001\n") && g_str_has_suffix(mail, "\n400000\n"));
    ck_assert(strstr(mail, "\n[tpoold: 702848 bytes left out here; see tpoolctl logs 9]\n"));
}
END_TEST

START_TEST(a_full_disk_costs_the_log_nothing)
{
    struct feed_options options = options_with_limit(1000);
    struct feed *feed = feed_new(outputs, &options);
    limit_file_size(0);
    print(feed, STREAM_STDOUT, "one\n");
    print(feed, STREAM_STDOUT, "two\n");
    limit_file_size(UINT64_MAX);
    feed_take(feed, &(struct output_chunk){ 20, 4, "end\n", STREAM_STDOUT, 0 }, false);
    g_autofree char *text = finish(feed);
    ck_assert_str_eq(
        logged->str,
        "1 one\n1 two\n2 [tpoold: 12 bytes were not kept, and cannot be logged]\n1 end\n");
    ck_assert_str_eq(text,
                     "one\ntwo\n[tpoold: 12 bytes left out here; see tpoolctl logs 9]\nend\n");
}
END_TEST

enum { CHUNKS = 60, LAST_OF_THE_RUN = 50 };

static struct feed *adopt(const struct feed_options *options, uint64_t end)
{
    struct feed *feed = feed_new(outputs, options);
    feed_take_file(feed);
    if (end) {
        feed_end(feed, end);
        feed_finish(feed, NULL);
    }
    return feed;
}

/* The same output for a seed, whatever the faults: lost chunks, and daemons that are killed with
 * some of their log unwritten. Returns the log. */
static char *log_of_run(guint32 seed, bool has_faults)
{
    g_autoptr(GRand) text = g_rand_new_with_seed(seed), fate = g_rand_new_with_seed(~seed);
    struct feed_options options = options_with_limit(g_rand_int_range(text, 0, 250000));
    options.run = (uint64_t)seed * 2 + has_faults;
    struct feed *feed = feed_new(outputs, &options);
    g_autofree char *path = g_strdup(feed_path(feed));
    struct output_writer writer;
    output_writer_init(&writer, path, options.keep);
    uint64_t end = 0;
    for (int i = 0; i < CHUNKS; i++) {
        char data[6000];
        size_t length = g_rand_int_range(text, 1, sizeof data);
        for (size_t j = 0; j < length; j++)
            data[j] = (char)(g_rand_int(text) % (seed % 2 ? 90 : 5000) ? 'a' + i % 26 : '\n');
        struct output_chunk chunk = { 0, length, data, g_rand_boolean(text), 0 };
        output_writer_add(&writer, &chunk);
        if (has_faults && g_rand_int(fate) % 8 == 0)
            log_room = g_rand_int(fate) % 30;
        if (!has_faults || g_rand_boolean(fate))
            feed_take(feed, &chunk, true);
        if (has_faults && g_rand_boolean(fate))
            feed_step(feed);
        if (i == LAST_OF_THE_RUN) {
            feed_end(feed, end = writer.header.printed);
            feed_finish(feed, NULL);
        }
        if (!log_room || i == CHUNKS - 1) {
            feed_free(feed);
            log_room = SIZE_MAX;
            feed = adopt(&options, end);
        }
    }
    feed_flush(feed);
    feed_free(feed);
    output_writer_close(&writer);
    g_autoptr(GRegex) run = g_regex_new("logs [0-9]+", 0, 0, NULL);
    char *log = g_regex_replace_literal(run, logged->str, -1, 0, "logs", 0, NULL);
    g_string_truncate(logged, 0);
    return log;
}

START_TEST(every_line_is_logged_once_through_lost_chunks_and_kills)
{
    for (guint32 seed = 1; seed <= 40; seed++) {
        g_autofree char *calm = log_of_run(seed, false), *stormy = log_of_run(seed, true);
        ck_assert_msg(*calm && g_str_equal(calm, stormy), "seed %u", seed);
    }
}
END_TEST

START_TEST(the_end_of_a_lost_attempt_is_logged_though_its_file_is_gone)
{
    struct feed_options options = options_with_limit(1000);
    options.keep = 0;
    struct feed *feed = feed_new(outputs, &options);
    print(feed, STREAM_STDOUT, "one\n");
    feed_free(feed);

    struct job_outcome outcome = { 0 };
    feed = adopt(&options, 0);
    feed_end(feed, OUTPUT_POSITION_NONE);
    feed_finish(feed, &outcome);
    ck_assert(outcome.receipt.word && !receipt_is_signed(outcome.receipt));
    g_bytes_unref(outcome.output);
    feed_free(feed);
}
END_TEST

START_TEST(a_client_holds_a_run_until_it_goes)
{
    struct feed_options options = options_with_limit(0);
    ck_assert(outputs_begin_pacing(outputs, 9) && !outputs_begin_pacing(outputs, 9));
    struct feed *feed = feed_new(outputs, &options);
    ck_assert_uint_lt(last_hold, options.keep);
    ck_assert_uint_gt(last_hold, 0);
    struct output *output = output_get(outputs, 9, 1);
    output_pace(output, 1 << 30);
    ck_assert(last_hold > 1 << 30 && last_hold < (1 << 30) + options.keep / 3);
    outputs_end_pacing(outputs, 9, true);
    ck_assert_uint_ne(last_hold, OUTPUT_POSITION_NONE);

    outputs_begin_pacing(outputs, 9);
    output_pace(output, 0);
    outputs_end_pacing(outputs, 9, false);
    ck_assert_uint_eq(last_hold, OUTPUT_POSITION_NONE);
    output_unref(output);
    feed_free(feed);
}
END_TEST

Suite *test_suite(void)
{
    return output_suite(
        "feed", (const TTest *const[]){ each_stream_has_its_own_lines,
                                        a_long_line_is_split_between_characters,
                                        past_the_limit_only_the_last_lines_are_logged,
                                        a_full_disk_costs_the_log_nothing,
                                        every_line_is_logged_once_through_lost_chunks_and_kills,
                                        the_end_of_a_lost_attempt_is_logged_though_its_file_is_gone,
                                        a_client_holds_a_run_until_it_goes, NULL });
}
