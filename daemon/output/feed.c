/* Each event has a number, which is the value of its receipt. It is made of a position and a step
 * at that position, so it depends on what was printed, and not on how or when the feed learnt of
 * it. Past the log's limit, all positions count as the one just after the limit. */
#include "output/feed.h"

#include "output/cursor.h"
#include "output/file.h"

#include <inttypes.h>
#include <string.h>

enum {
    STEP_BYTES = 64 << 10,
    TAIL_LINES = 20,
    TAIL_BYTES = 4096,
    TAIL_SEARCH_BYTES = 4 * TAIL_BYTES,
    MAIL_BYTES = 2 << 20,
};

/* A line has step 0. A flush takes up to TAIL_LINES + 1 steps. */
enum { STEP_HOLE = 2, STEP_FINISH = 4, STEP_FINISHED = 31, STEP_FLUSH = 32, STEP_COUNT = 64 };

#define LOG_LIMIT_MAX (RECEIPT_POSITION_MAX / STEP_COUNT - 1)

/* Turns an attempt's bytes into lines, in bounded memory. Where it ends a line does not depend on
 * how the bytes were divided into chunks, so a later daemon finds the same lines. */

struct output_line {
    enum output_stream stream;
    const char *text;
    size_t length;
    bool is_partial; /* no newline followed */
    uint64_t end;    /* the position by which it was known to be complete */
    usec_t time;
};

typedef void line_sink(void *context, const struct output_line *line);

/* All zero is an empty one. */
struct lines {
    struct unfinished_line *unfinished[STREAM_COUNT];
};

enum { UTF8_MAX_LENGTH = 4 };

struct unfinished_line {
    struct output_line line;
    char text[OUTPUT_LINE_MAX + 1]; /* one more shows whether a full line ends there */
};

/* Passes on the front of an overlong line, without splitting a UTF-8 character. */
static void split(struct unfinished_line *held, line_sink *sink, void *context)
{
    struct output_line front = held->line;
    front.length = OUTPUT_LINE_MAX;
    while (front.length > OUTPUT_LINE_MAX - (UTF8_MAX_LENGTH - 1) &&
           (held->text[front.length] & 0xc0) == 0x80)
        front.length--;
    sink(context, &front);
    held->line.length -= front.length;
    memmove(held->text, held->text + front.length, held->line.length);
}

static struct output_line *hold(struct lines *lines, struct output_chunk chunk, line_sink *sink,
                                void *context)
{
    struct unfinished_line *held = lines->unfinished[chunk.stream];
    if (!held) {
        held = lines->unfinished[chunk.stream] = g_new(struct unfinished_line, 1);
        held->line = (struct output_line){ chunk.stream, held->text, .is_partial = true };
    }
    held->line.time = chunk.time;
    while (chunk.length > 0) {
        size_t part = MIN(chunk.length, sizeof held->text - held->line.length);
        memcpy(held->text + held->line.length, chunk.data, part);
        held->line.length += part;
        held->line.end = chunk.position + part;
        chunk = output_chunk_from(chunk, held->line.end);
        if (held->line.length > OUTPUT_LINE_MAX)
            split(held, sink, context);
    }
    return &held->line;
}

static void lines_add(struct lines *lines, const struct output_chunk *chunk, line_sink *sink,
                      void *context)
{
    struct output_chunk rest = *chunk;
    for (const char *newline; (newline = memchr(rest.data, '\n', rest.length));) {
        struct output_chunk front = rest;
        front.length = newline - rest.data;
        struct output_line line = { rest.stream, rest.data, front.length, .time = rest.time };
        if (lines->unfinished[rest.stream] || front.length > OUTPUT_LINE_MAX)
            line = *hold(lines, front, sink, context);
        line.is_partial = false;
        line.end = output_chunk_end(&front) + 1;
        sink(context, &line);
        g_clear_pointer(&lines->unfinished[rest.stream], g_free);
        rest = output_chunk_from(rest, line.end);
    }
    if (rest.length)
        hold(lines, rest, sink, context);
}

/* Passes on the lines that have no newline yet, or drops them if sink is NULL. */
static void lines_flush(struct lines *lines, line_sink *sink, void *context)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        g_autofree struct unfinished_line *held = g_steal_pointer(&lines->unfinished[stream]);
        if (held && sink)
            sink(context, &held->line);
    }
}

/* The bytes that those have. */
static size_t lines_held(const struct lines *lines)
{
    size_t length = 0;
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        length += lines->unfinished[stream] ? lines->unfinished[stream]->line.length : 0;
    return length;
}

/* The feed */

struct feed {
    struct feed_options options;
    struct event_bus *events;
    struct output *output;
    struct output_writer writer; /* for feed_print() */

    uint64_t printed;
    uint64_t end;    /* where the attempt ended, until feed_finish(); else OUTPUT_POSITION_NONE */
    uint64_t logged; /* up to here the lines are logged, held back, or counted as left out */
    uint64_t background; /* where what its background prints begins, after feed_finish() */
    bool is_cut;
    struct lines lines;
    uint64_t number; /* of the next event */
};

struct feed_options feed_options_of(const struct job *job)
{
    const struct submission *submission = job->spec->submission;
    return (struct feed_options){
        .run = job->spec->id,
        .batch = submission && submission->is_batch ? submission->id : 0,
        .attempt = job->spec->attempt,
        .task = job->task->name,
        .pool = job->pool->name,
        .log_limit = job->task->output_limit,
        .keep = job->spec->attempt ? job->task->keep_output
                                   : 0, /* history has no entry for an only_if */
        .is_mailed = job->task->mail_to != NULL,
    };
}

struct feed *feed_new(struct outputs *outputs, const struct feed_options *options)
{
    struct feed *feed = g_new(struct feed, 1);
    *feed = (struct feed){ .options = *options,
                           .events = outputs_events(outputs),
                           .output = output_get(outputs, options->run, options->attempt),
                           .end = OUTPUT_POSITION_NONE };
    feed->options.task = g_strdup(options->task);
    feed->options.pool = g_strdup(options->pool);
    feed->options.log_limit = MIN(options->log_limit, LOG_LIMIT_MAX);
    output_writer_init(&feed->writer, feed->output->path, options->keep);
    output_attach(feed->output,
                  &(struct output_source){ options->batch, feed->options.task, options->keep,
                                           options->hold, options->context });
    return feed;
}

void feed_free(struct feed *feed)
{
    if (!feed)
        return;
    lines_flush(&feed->lines, NULL, NULL);
    output_writer_close(&feed->writer);
    output_detach(feed->output);
    output_unref(feed->output);
    g_free((char *)feed->options.task);
    g_free((char *)feed->options.pool);
    g_free(feed);
}

const char *feed_path(const struct feed *feed)
{
    return feed->output->path;
}

/* Events */

static void number_from(struct feed *feed, uint64_t position, unsigned step)
{
    feed->number = MIN(position, feed->options.log_limit + 1) * STEP_COUNT + step;
}

static struct receipt next_receipt(struct feed *feed)
{
    struct receipt receipt = feed->options.receipt;
    receipt.value += receipt.word ? feed->number++ : 0;
    return receipt;
}

static void log_next(void *context, const struct output_line *line)
{
    struct feed *feed = context;
    struct event event = {
        .kind = EVENT_OUTPUT,
        .time = line->time,
        .task = feed->options.task,
        .pool = feed->options.pool,
        .run = feed->options.run,
        .batch = feed->options.batch,
        .receipt = next_receipt(feed),
        .stream = line->stream,
        .line = line->text,
        .line_length = line->length,
        .is_partial = line->is_partial,
    };
    if (!receipt_is_signed(event.receipt))
        event_bus_emit(feed->events, &event);
}

static void log_line(void *feed, const struct output_line *line)
{
    number_from(feed, line->end, 0);
    log_next(feed, line);
}

void output_remark(GString *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *words = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_string_append_printf(text, "[tpoold: %.1000s]\n", words);
}

/* Consumes a line that output_remark() wrote. */
static void log_remark(struct feed *feed, GString *remark)
{
    log_next(feed, &(struct output_line){ STREAM_STDERR, remark->str, remark->len - 1,
                                          .time = g_get_real_time() });
    g_string_free(remark, TRUE);
}

static void log_hole(struct feed *feed, const struct output_chunk *hole)
{
    number_from(feed, hole->position + 1, 0);
    lines_flush(&feed->lines, log_next, feed);
    number_from(feed, output_chunk_end(hole), STEP_HOLE);
    GString *remark = g_string_new(NULL);
    output_remark(remark, "%" PRIu64 " bytes were not kept, and cannot be logged", hole->length);
    log_remark(feed, remark);
}

static void log_cut(struct feed *feed)
{
    number_from(feed, OUTPUT_POSITION_NONE, 0);
    GString *remark = g_string_new(NULL);
    output_remark(remark, "output cut at the output_limit of %" PRIu64 " bytes; the task runs on",
                  feed->options.log_limit);
    log_remark(feed, remark);
    feed->is_cut = true;
}

/* Keeping up */

static uint64_t known_end(const struct feed *feed)
{
    return MIN(feed->printed, feed->end);
}

static uint64_t loggable_end(const struct feed *feed)
{
    return MIN(known_end(feed), feed->options.log_limit);
}

static void log_chunk(struct feed *feed, const struct output_chunk *chunk)
{
    if (chunk->data)
        lines_add(&feed->lines, chunk, log_line, feed);
    else
        log_hole(feed, chunk);
    feed->logged = output_chunk_end(chunk);
}

static bool is_behind(struct feed *feed)
{
    if (feed->logged < loggable_end(feed))
        return true;
    if (!feed->is_cut && known_end(feed) > feed->options.log_limit)
        log_cut(feed);
    return false;
}

bool feed_take(struct feed *feed, const struct output_chunk *chunk, bool is_stored)
{
    output_add(feed->output, chunk, is_stored);
    feed->printed = MAX(feed->printed, output_chunk_end(chunk));

    uint64_t end = MIN(output_chunk_end(chunk), loggable_end(feed));
    if (chunk->data && chunk->position <= feed->logged && feed->logged < end) {
        struct output_chunk part = output_chunk_from(*chunk, feed->logged);
        part.length = end - part.position;
        log_chunk(feed, &part);
    }
    return is_behind(feed);
}

static bool take_position(struct feed *feed, uint64_t position)
{
    return feed_take(feed, &(struct output_chunk){ .position = position }, true);
}

bool feed_take_file(struct feed *feed)
{
    /* Not even the cut is logged yet: feed_end() may place the end before it. */
    struct output_chunk end = { .position = output_printed_in_file(feed->output) };
    output_add(feed->output, &end, true);
    feed->printed = MAX(feed->printed, end.position);
    return feed->printed > feed->logged;
}

bool feed_step(struct feed *feed)
{
    struct output_cursor cursor = { .output = feed->output, .position = feed->logged };
    struct output_chunk chunk;
    for (size_t done = 0;
         done < STEP_BYTES && output_cursor_next(&cursor, loggable_end(feed), &chunk);
         done += chunk.length)
        log_chunk(feed, &chunk);
    output_cursor_clear(&cursor);
    return is_behind(feed);
}

/* On a full disk, an earlier daemon may have logged more than the file knows of. */
static uint64_t printed_at_least(const struct feed *feed)
{
    struct receipt receipt = feed->options.receipt;
    uint64_t word = receipt.word ? atomic_load(receipt.word) : 0;
    uint64_t logged = receipt_is_for(receipt, word) ? (word - receipt.value) / STEP_COUNT : 0;
    uint64_t stored = output_printed_in_file(feed->output);
    return MAX(feed->printed, MAX(logged, stored));
}

bool feed_end(struct feed *feed, uint64_t printed)
{
    if (printed == OUTPUT_POSITION_NONE)
        printed = printed_at_least(feed);
    feed->end = printed;
    return take_position(feed, printed);
}

void feed_print(struct feed *feed, enum output_stream stream, const char *data, size_t length)
{
    for (size_t part; length > 0; data += part, length -= part) {
        part = MIN(length, STEP_BYTES);
        struct output_chunk chunk = { 0, part, data, stream, g_get_real_time() };
        output_await_client(feed->output);
        bool is_stored = output_writer_add(&feed->writer, &chunk);
        feed_take(feed, &chunk, is_stored);
    }
}

/* The end */

/* The latest lines past the limit, oldest first. */
struct tail {
    GQueue lines;
    size_t bytes;
};

static size_t line_size(const struct output_line *line)
{
    return line->length + !line->is_partial;
}

static void add_to_tail(void *context, const struct output_line *line)
{
    struct tail *tail = context;
    struct output_line *copy = g_malloc(sizeof *line + line->length);
    *copy = *line;
    copy->text = memcpy(copy + 1, line->text, line->length);
    g_queue_push_tail(&tail->lines, copy);
    tail->bytes += line_size(line);
    while (tail->lines.length > TAIL_LINES ||
           tail->bytes - line_size(tail->lines.head->data) >= TAIL_BYTES) {
        g_autofree struct output_line *oldest = g_queue_pop_head(&tail->lines);
        tail->bytes -= line_size(oldest);
    }
}

static void log_tail(struct feed *feed, uint64_t end)
{
    uint64_t unlogged = end - feed->logged + lines_held(&feed->lines);
    struct output_cursor cursor = { .output = feed->output, .position = feed->logged };
    if (end - feed->logged > TAIL_SEARCH_BYTES) {
        cursor.position = end - TAIL_SEARCH_BYTES;
        lines_flush(&feed->lines, NULL, NULL);
    }
    struct tail tail = { G_QUEUE_INIT, 0 };
    for (struct output_chunk chunk; output_cursor_next(&cursor, end, &chunk);) {
        if (chunk.data)
            lines_add(&feed->lines, &chunk, add_to_tail, &tail);
        else
            lines_flush(&feed->lines, add_to_tail, &tail);
    }
    output_cursor_clear(&cursor);
    lines_flush(&feed->lines, add_to_tail, &tail);

    GString *remark = g_string_new(NULL);
    output_remark(remark,
                  "%" PRIu64 " bytes left out; the last lines follow; see tpoolctl logs %" PRIu64,
                  unlogged - tail.bytes, feed->options.run);
    log_remark(feed, remark);
    for (GList *link = tail.lines.head; link; link = link->next)
        log_next(feed, link->data);
    g_queue_clear_full(&tail.lines, g_free);
    feed->logged = end;
}

static void log_rest(struct feed *feed, unsigned step)
{
    while (feed_step(feed))
        continue;
    number_from(feed, known_end(feed), step);
    if (feed->logged < known_end(feed))
        log_tail(feed, known_end(feed));
    lines_flush(&feed->lines, log_next, feed);
}

static void note_left_out(const struct feed *feed, GString *text, uint64_t length)
{
    if (text->len && text->str[text->len - 1] != '\n')
        g_string_append_c(text, '\n');
    output_remark(text, "%" PRIu64 OUTPUT_HOLE_MARK "%" PRIu64, length, feed->options.run);
}

static void append_output(const struct feed *feed, GString *text, uint64_t start, uint64_t end)
{
    struct output_cursor cursor = { .output = feed->output, .position = start };
    for (struct output_chunk chunk; output_cursor_next(&cursor, end, &chunk);) {
        if (chunk.data)
            g_string_append_len(text, chunk.data, chunk.length);
        else
            note_left_out(feed, text, chunk.length);
    }
    output_cursor_clear(&cursor);
}

static GBytes *outcome_text(const struct feed *feed, uint64_t end)
{
    /* With one byte more, output_tail() can tell whether a line starts at its first. */
    uint64_t size = feed->options.is_mailed ? MAIL_BYTES : OUTPUT_TAIL_BYTES + 1;
    GString *text = g_string_new(NULL);
    if (feed->options.is_mailed && end > size) {
        append_output(feed, text, 0, size / 2);
        note_left_out(feed, text, end - size);
        size /= 2;
    }
    append_output(feed, text, end - MIN(end, size), end);
    g_autoptr(GBytes) bytes = g_string_free_to_bytes(text);
    return feed->options.is_mailed ? g_bytes_ref(bytes) : output_tail(bytes);
}

bool feed_finish(struct feed *feed, struct job_outcome *outcome)
{
    uint64_t end = known_end(feed);
    log_rest(feed, STEP_FINISH);
    if (outcome) {
        number_from(feed, end, STEP_FINISHED);
        outcome->receipt = next_receipt(feed);
        outcome->printed = end;
        outcome->output = end ? outcome_text(feed, end) : NULL;
    }
    output_mark_ended(feed->output);
    feed->end = OUTPUT_POSITION_NONE;
    feed->background = end;
    return feed->printed > feed->logged;
}

void feed_flush(struct feed *feed)
{
    log_rest(feed, STEP_FLUSH);
    if (feed->printed > feed->background)
        output_tell_grown(feed->output);
}
