#include "output/lines.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { TAIL_LINES = 20, TAIL_BYTES = 4096, READ_SIZE = 16 * 1024, UTF8_MAX_LENGTH = 4 };

struct output_line {
    enum output_stream stream;
    bool is_partial;
    size_t length;
    char text[OUTPUT_LINE_MAX + 1]; /* one more shows whether a full line ends there */
};

/* The latest lines past the limit, in a ring. */
struct output_tail {
    uint64_t line_count, byte_count;
    struct output_line lines[TAIL_LINES];
};

static void send_to_job(void *context, enum output_stream stream, const char *line, size_t length,
                        bool is_partial)
{
    struct job *job = context;
    job->output(job, stream, line, length, is_partial);
}

void output_init(struct output *output, struct job *job)
{
    *output = (struct output){
        .sink = send_to_job,
        .context = job,
        .tapped = job->tap ? job : NULL,
        .limit = job->task->output_limit,
    };
}

void output_remark(struct output *output, const char *format, ...)
{
    if (!output->sink)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *line = g_strdup_printf("[tpoold: %.1000s]", text);
    output->sink(output->context, STREAM_STDERR, line, strlen(line), false);
}

static void begin_cut(struct output *output)
{
    output_remark(output, "output cut at the output_limit of %" PRIu64 " bytes; the task runs on",
                  output->limit);
    output->logged = output->limit;
    output->tail = g_new(struct output_tail, 1);
    output->tail->line_count = output->tail->byte_count = 0;
}

static void take_line(struct output *output, enum output_stream stream, const char *text,
                      size_t length, bool is_partial)
{
    size_t size = length + !is_partial;
    if (size <= output->limit - output->logged) {
        output->logged += size;
        output->sink(output->context, stream, text, length, is_partial);
        return;
    }
    if (!output->tail)
        begin_cut(output);

    struct output_tail *tail = output->tail;
    struct output_line *line = &tail->lines[tail->line_count++ % TAIL_LINES];
    tail->byte_count += size;
    line->stream = stream;
    line->is_partial = is_partial;
    line->length = length;
    memcpy(line->text, text, length);
}

static void flush_tail(struct output *output)
{
    g_autofree struct output_tail *tail = g_steal_pointer(&output->tail);
    uint64_t first = tail->line_count, kept = 0;
    while (first > 0 && tail->line_count - first < TAIL_LINES && kept < TAIL_BYTES) {
        const struct output_line *line = &tail->lines[--first % TAIL_LINES];
        kept += line->length + !line->is_partial;
    }

    output_remark(output, "%" PRIu64 " bytes left out; the last lines follow",
                  tail->byte_count - kept);
    for (; first < tail->line_count; first++) {
        const struct output_line *line = &tail->lines[first % TAIL_LINES];
        output->sink(output->context, line->stream, line->text, line->length, line->is_partial);
    }
}

/* Passes on the front of an overlong line, without splitting a UTF-8 character. */
static void split(struct output *output, struct output_line *line)
{
    size_t cut = OUTPUT_LINE_MAX;
    while (cut > OUTPUT_LINE_MAX - (UTF8_MAX_LENGTH - 1) && (line->text[cut] & 0xc0) == 0x80)
        cut--;
    take_line(output, line->stream, line->text, cut, true);
    line->length -= cut;
    memmove(line->text, line->text + cut, line->length);
}

static void hold(struct output *output, enum output_stream stream, const char *data, size_t length)
{
    struct output_line *line = output->unfinished[stream];
    if (!line) {
        line = output->unfinished[stream] = g_new(struct output_line, 1);
        line->stream = stream;
        line->length = 0;
    }
    while (length > 0) {
        size_t part = MIN(length, sizeof line->text - line->length);
        memcpy(line->text + line->length, data, part);
        line->length += part;
        data += part;
        length -= part;
        if (line->length > OUTPUT_LINE_MAX)
            split(output, line);
    }
}

static void release(struct output *output, enum output_stream stream, bool is_partial)
{
    g_autofree struct output_line *line = g_steal_pointer(&output->unfinished[stream]);
    take_line(output, stream, line->text, line->length, is_partial);
}

void output_write(struct output *output, enum output_stream stream, const char *data, size_t length)
{
    if (!output->sink)
        return;
    if (output->tapped)
        output->tapped->tap(output->tapped, stream, data, length);
    const char *end = data + length;
    for (const char *newline; (newline = memchr(data, '\n', end - data)); data = newline + 1) {
        if (output->unfinished[stream] || newline - data > OUTPUT_LINE_MAX) {
            hold(output, stream, data, newline - data);
            release(output, stream, false);
        } else {
            take_line(output, stream, data, newline - data, false);
        }
    }
    if (data < end)
        hold(output, stream, data, end - data);
}

void output_flush(struct output *output)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (output->unfinished[stream])
            release(output, stream, true);
    if (output->tail)
        flush_tail(output);
}

size_t output_read(struct output *output, enum output_stream stream, int fd)
{
    char buffer[READ_SIZE];
    ssize_t length = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof buffer));
    if (length <= 0)
        return 0;
    output_write(output, stream, buffer, length);
    return length;
}

void output_drain(struct output *output, enum output_stream stream, int fd)
{
    int left = 0;
    ioctl(fd, FIONREAD, &left);
    for (size_t taken = 1; left > 0 && taken > 0; left -= (int)taken)
        taken = output_read(output, stream, fd);
}
