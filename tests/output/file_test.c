/* The output file. Each byte, stream and time is a function of its position. */
#include "fixture.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_MAX = 70000 };

static char byte_at(uint64_t position)
{
    return (char)(position * 7 + position / 251);
}

static bool print(struct output_writer *writer, size_t length)
{
    char data[CHUNK_MAX];
    uint64_t position = writer->header.printed;
    for (size_t i = 0; i < length; i++)
        data[i] = byte_at(position + i);
    return output_writer_add(
        writer, &(struct output_chunk){ 0, length, data, position % 2, (usec_t)position });
}

struct reading {
    uint64_t before_hole, after_hole;
    unsigned holes;
};

/* Check's assertions are too slow for a loop over bytes. */
static struct reading read_checked(struct output *output, uint64_t from, uint64_t end)
{
    struct reading reading = { 0 };
    struct output_cursor cursor = { .output = output, .position = from };
    for (struct output_chunk chunk; output_cursor_next(&cursor, end, &chunk);) {
        reading.holes += !chunk.data;
        if (!chunk.data)
            continue;
        *(reading.holes ? &reading.after_hole : &reading.before_hole) += chunk.length;
        g_assert(chunk.stream == chunk.time % 2 && chunk.position - chunk.time < CHUNK_MAX);
        for (size_t i = 0; i < chunk.length; i++)
            g_assert(chunk.data[i] == byte_at(chunk.position + i));
    }
    output_cursor_clear(&cursor);
    return reading;
}

START_TEST(there_is_no_file_before_the_first_byte_and_then_it_is_private)
{
    struct output *output = output_get(outputs, 7, 1);
    struct output_writer writer;
    output_writer_init(&writer, output->path, 64 << 20);
    ck_assert(print(&writer, 0));
    ck_assert_uint_eq(outputs_size(outputs, 7, 1), 0);
    ck_assert(print(&writer, 1));
    struct stat file;
    ck_assert(stat(output->path, &file) == 0 && (file.st_mode & 0777) == 0600);
    ck_assert_uint_eq(output_printed(output), 1);
    output_writer_close(&writer);
    output_unref(output);
}
END_TEST

START_TEST(it_keeps_all_that_fits_and_else_the_start_and_the_end)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(12);
    for (unsigned round = 1; round <= 60; round++) {
        uint64_t keep = 1 << g_rand_int_range(random, 12, 20);
        uint64_t total = round % 2 ? keep : keep * g_rand_int_range(random, 3, 6);
        int largest = round % 3 ? CHUNK_MAX : 300;
        struct output *output = output_get(outputs, round, 1);
        struct output_writer writer;
        output_writer_init(&writer, output->path, keep);
        while (writer.header.printed < total) {
            uint64_t length = g_rand_int_range(random, 20, largest);
            print(&writer, MIN(length, total - writer.header.printed));
        }
        output_writer_close(&writer);

        ck_assert_uint_eq(output_printed(output), total);
        struct reading all = read_checked(output, 0, total);
        ck_assert_uint_eq(all.holes, total > keep);
        ck_assert_uint_ge(all.before_hole, total > keep ? keep / 2 : total);
        ck_assert_uint_ge(all.after_hole, total > keep ? keep / 3 : 0);
        ck_assert_uint_le(outputs_size(outputs, round, 1), keep * 3 / 2 + 8192);

        uint64_t from = g_rand_int_range(random, 0, (int)total);
        struct reading rest = read_checked(output, from, total);
        ck_assert_uint_eq(rest.before_hole + rest.after_hole,
                          all.before_hole - MIN(from, all.before_hole) +
                              MIN(all.after_hole, total - from));
        output_unref(output);
    }
}
END_TEST

START_TEST(a_hole_may_be_over_4_gib)
{
    const uint64_t end = (UINT64_C(1) << 32) + 5;
    struct output_cursor cursor = { .output = output_get(outputs, 1, 1) };
    struct output_chunk hole;
    ck_assert(output_cursor_next(&cursor, end, &hole));
    ck_assert_uint_eq(hole.length, end);
    output_cursor_clear(&cursor);
    output_unref(cursor.output);
}
END_TEST

START_TEST(single_bytes_are_all_kept_and_take_little_room)
{
    enum { KEEP = 16384 };
    struct output *output = output_get(outputs, 1, 1);
    struct output_writer writer;
    output_writer_init(&writer, output->path, KEEP);
    for (int i = 0; i < KEEP; i++)
        print(&writer, 1);
    ck_assert_uint_eq(read_checked(output, 0, KEEP).before_hole, KEEP);
    for (int i = 0; i < KEEP; i++)
        print(&writer, 1);
    output_writer_close(&writer);
    ck_assert_uint_le(outputs_size(outputs, 1, 1), 4 * KEEP);
    ck_assert_uint_ge(read_checked(output, 0, 2 * KEEP).after_hole, KEEP / 3);
    output_unref(output);
}
END_TEST

START_TEST(each_chunk_keeps_its_time_whatever_the_clock_does)
{
    const usec_t times[] = { INT64_C(1800000000000000), INT64_C(1800000000000127), 5, 5,
                             INT64_MAX };
    struct output_cursor cursor = { .output = output_get(outputs, 1, 1) };
    struct output_writer writer;
    output_writer_init(&writer, cursor.output->path, 64 << 20);
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
        output_writer_add(&writer, &(struct output_chunk){ 0, 1, "x", STREAM_STDOUT, times[i] });
    output_writer_close(&writer);
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
        struct output_chunk chunk;
        ck_assert(output_cursor_next(&cursor, G_N_ELEMENTS(times), &chunk));
        ck_assert_int_eq(chunk.time, times[i]);
    }
    output_cursor_clear(&cursor);
    output_unref(cursor.output);
}
END_TEST

START_TEST(a_full_disk_makes_a_hole)
{
    struct output *output = output_get(outputs, 1, 1);
    struct output_writer writer;
    output_writer_init(&writer, output->path, 64 << 20);
    ck_assert(print(&writer, 5000));
    limit_file_size(6000);
    bool is_stored = print(&writer, 5000);
    limit_file_size(UINT64_MAX);
    ck_assert(!is_stored);
    ck_assert_uint_eq(output_printed(output), 10000);
    ck_assert(print(&writer, 100));
    struct reading reading = read_checked(output, 0, 10100);
    ck_assert(reading.before_hole == 5000 && reading.holes == 1 && reading.after_hole == 100);
    output_writer_close(&writer);
    output_unref(output);
}
END_TEST

START_TEST(blocks_that_a_power_cut_left_empty_are_a_hole)
{
    struct output *output = output_get(outputs, 1, 1);
    struct output_writer writer;
    output_writer_init(&writer, output->path, 64 << 20);
    for (int i = 0; i < 10; i++)
        print(&writer, OUTPUT_BLOCK_MAX - RECORD_HEAD_MAX);
    static const char zeros[OUTPUT_BLOCK_MAX];
    ck_assert(pwrite(writer.fd, zeros, sizeof zeros, output_block_offset(&writer.header, 5)) > 0);
    uint64_t block = writer.header.printed / 10;
    struct reading reading = read_checked(output, 0, 10 * block);
    ck_assert(reading.before_hole == 5 * block && reading.after_hole == 4 * block);
    ck_assert_uint_eq(read_checked(output, 8 * block, 10 * block).before_hole, 2 * block);
    output_writer_close(&writer);
    output_unref(output);
}
END_TEST

static void *print_a_lot(void *writer)
{
    for (int i = 0; i < 3000; i++)
        print(writer, 1 + i * 37 % 5000);
    return NULL;
}

START_TEST(a_reader_never_gets_what_is_being_overwritten)
{
    struct output *output = output_get(outputs, 1, 1);
    struct output_writer writer;
    output_writer_init(&writer, output->path, 65536);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, print_a_lot, &writer), 0);
    while (pthread_tryjoin_np(thread, NULL) != 0)
        read_checked(output, 0, output_printed(output));
    ck_assert_uint_eq(read_checked(output, 0, output_printed(output)).holes, 1);
    output_writer_close(&writer);
    output_unref(output);
}
END_TEST

START_TEST(the_last_lines_are_found_by_stream)
{
    struct feed *feed =
        feed_new(outputs, &(struct feed_options){ 1, .attempt = 1, .task = "t", .keep = 64 << 20 });
    feed_print(feed, STREAM_STDERR, "a\nb\n", 4);
    for (int i = 0; i < 20000; i++)
        feed_print(feed, STREAM_STDOUT, "123456789\n", 10);
    feed_print(feed, STREAM_STDOUT, "end", 3);
    feed_free(feed);

    struct output *output = output_get(outputs, 1, 1);
    ck_assert_uint_eq(output_last_lines(output, 0, 200007, 0, STREAM_COUNT), 200007);
    ck_assert_uint_eq(output_last_lines(output, 0, 200007, 1, STREAM_COUNT), 200004);
    ck_assert_uint_eq(output_last_lines(output, 0, 200004, 1, STREAM_COUNT), 199994);
    ck_assert_uint_eq(output_last_lines(output, 0, 200007, 15001, STREAM_COUNT), 50004);
    ck_assert_uint_eq(output_last_lines(output, 0, 200007, 1, STREAM_STDERR), 2);
    ck_assert_uint_eq(output_last_lines(output, 0, 200007, 3, STREAM_STDERR), 0);
    ck_assert_uint_eq(output_last_lines(output, 199999, 200007, 9, STREAM_COUNT), 199999);
    output_unref(output);
}
END_TEST

static void remove_unless_run_1(G_GNUC_UNUSED void *context, struct attempt_key key)
{
    ck_assert(key.run != 3 && key.attempt == 2);
    if (key.run != 1)
        outputs_remove(outputs, key.run, key.attempt);
}

START_TEST(a_file_goes_only_when_nobody_uses_it)
{
    struct feed *feeds[3];
    for (unsigned i = 0; i < 3; i++) {
        feeds[i] = feed_new(
            outputs, &(struct feed_options){ i + 1, .attempt = 2, .task = "t", .keep = 4096 });
        feed_print(feeds[i], STREAM_STDOUT, "x", 1);
    }
    feed_free(feeds[0]);
    feed_free(feeds[1]);
    outputs_visit_unused(outputs, remove_unless_run_1, NULL);
    ck_assert(outputs_size(outputs, 1, 2) && !outputs_size(outputs, 2, 2));
    outputs_remove(outputs, 3, 2);
    ck_assert(outputs_size(outputs, 3, 2));
    feed_free(feeds[2]);
    ck_assert(!outputs_size(outputs, 3, 2));
}
END_TEST

Suite *test_suite(void)
{
    return output_suite("file", (const TTest *const[]){
                                    there_is_no_file_before_the_first_byte_and_then_it_is_private,
                                    it_keeps_all_that_fits_and_else_the_start_and_the_end,
                                    single_bytes_are_all_kept_and_take_little_room,
                                    each_chunk_keeps_its_time_whatever_the_clock_does,
                                    a_hole_may_be_over_4_gib, a_full_disk_makes_a_hole,
                                    blocks_that_a_power_cut_left_empty_are_a_hole,
                                    a_reader_never_gets_what_is_being_overwritten,
                                    the_last_lines_are_found_by_stream,
                                    a_file_goes_only_when_nobody_uses_it, NULL });
}
