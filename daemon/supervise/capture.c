#include "supervise/capture.h"

#include "base/clock.h"
#include "base/fd.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

/* Room for one read, and for what both pipes hold when the run ends. */
enum { UNSENT_BYTES = 4 * MESSAGE_DATA_MAX };

/* The buffer is half of a supervisor's private memory. */
enum { READ_MAX = 32 * 1024 };

/* Waking the daemon for each read would take as much CPU as storing it. */
#define TELL_INTERVAL (2 * USEC_MS)

void capture_init(struct capture *capture, struct uplink *uplink)
{
    *capture = (struct capture){ .uplink = uplink, .pipes = { -1, -1 }, .write_ends = { -1, -1 } };
}

bool capture_open_pipes(struct capture *capture)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return false;
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
        capture->pipes[stream] = ends[0];
        capture->write_ends[stream] = ends[1];
    }
    return true;
}

void capture_close_write_ends(struct capture *capture)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        fd_close(&capture->write_ends[stream]);
}

void capture_close_pipes(struct capture *capture)
{
    capture_close_write_ends(capture);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        fd_close(&capture->pipes[stream]);
}

bool capture_has_pipes(const struct capture *capture)
{
    return capture->pipes[STREAM_STDOUT] >= 0 || capture->pipes[STREAM_STDERR] >= 0;
}

static void keep_unsent(struct capture *capture, const struct message *message, const char *data)
{
    if (!capture->unsent) {
        capture->unsent = malloc(UNSENT_BYTES);
        capture->unsent_start = capture->unsent_end = 0;
        capture->unsent_moved = boot_time();
    }
    size_t size = sizeof *message + message->length;
    if (!capture->unsent || size > UNSENT_BYTES - capture->unsent_end)
        return;
    memcpy(mempcpy(capture->unsent + capture->unsent_end, message, sizeof *message), data,
           message->length);
    capture->unsent_end += size;
}

bool capture_send_unsent(struct capture *capture)
{
    while (capture->unsent && capture->unsent_start < capture->unsent_end) {
        const char *next = capture->unsent + capture->unsent_start;
        struct envelope envelope = { .data = next + sizeof envelope.message };
        memcpy(&envelope.message, next, sizeof envelope.message);
        envelope.data_length = envelope.message.length;
        if (!message_send(capture->uplink->fd, &envelope))
            return false;
        capture->unsent_start += sizeof envelope.message + envelope.data_length;
        capture->unsent_moved = boot_time();
    }
    free(capture->unsent);
    capture->unsent = NULL;
    return true;
}

usec_t capture_pause(const struct capture *capture)
{
    return capture->unsent && capture->uplink->fd >= 0 ? capture->unsent_moved + OUTPUT_HOLD_TIME
                                                       : 0;
}

static void add(struct capture *capture, enum output_stream stream, const char *data, size_t length)
{
    struct output_chunk chunk = {
        .length = length, .data = data, .stream = stream, .time = clock_read(CLOCK_REALTIME)
    };
    bool is_stored = output_writer_add(&capture->writer, &chunk);
    bool needs_data = !is_stored || chunk.position < capture->record->log_limit;
    if (!needs_data && capture->last_heard < capture->last_told + TELL_INTERVAL) {
        capture->tell_at = capture->last_told + TELL_INTERVAL;
        return;
    }
    capture->last_told = capture->last_heard;
    capture->tell_at = 0;
    struct envelope envelope = {
        .message = { .kind = MESSAGE_OUTPUT,
                     .flags = is_stored ? MESSAGE_IS_STORED : 0,
                     .number = stream,
                     .position = chunk.position,
                     .length = length,
                     .time = chunk.time },
        .data = data,
        .data_length = needs_data ? length : 0,
    };
    if (capture->uplink->fd < 0 ||
        (!capture->unsent && message_send(capture->uplink->fd, &envelope)))
        return;
    capture->uplink->has_news = true;
    if (!is_stored)
        keep_unsent(capture, &envelope.message, data);
}

static void pass_on_stray(struct capture *capture, enum output_stream stream, const char *data,
                          size_t length)
{
    struct envelope envelope = {
        .message = { .kind = MESSAGE_STRAY, .number = stream, .length = length },
        .data = data,
        .data_length = length,
    };
    if (capture->uplink->fd >= 0 &&
        (capture->unsent || !message_send(capture->uplink->fd, &envelope)))
        keep_unsent(capture, &envelope.message, data);
}

void capture_begin(struct capture *capture, const struct record *record, const char *path,
                   const char *preface)
{
    capture->record = record;
    output_writer_init(&capture->writer, path, record->keep_output);
    if (*preface)
        add(capture, STREAM_STDERR, preface, strnlen(preface, MESSAGE_DATA_MAX));
}

void capture_finish(struct capture *capture)
{
    output_writer_close(&capture->writer);
    capture->record = NULL;
    capture->tell_at = 0;
}

size_t capture_read(struct capture *capture, enum output_stream stream, uint64_t most)
{
    char *data = capture->uplink->buffer->bytes;
    ssize_t length = read(capture->pipes[stream], data, most < READ_MAX ? most : READ_MAX);
    if (length == 0)
        fd_close(&capture->pipes[stream]);
    if (length <= 0)
        return 0;
    capture->last_heard = boot_time();
    (capture->record ? add : pass_on_stray)(capture, stream, data, length);
    return length;
}

void capture_drain(struct capture *capture)
{
    struct pollfd polled[STREAM_COUNT];
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        polled[stream] = (struct pollfd){ .fd = capture->pipes[stream], .events = POLLIN };
    if (!capture_has_pipes(capture) || poll(polled, STREAM_COUNT, 0) <= 0)
        return;

    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        int left = 0;
        if (polled[stream].revents & POLLIN)
            ioctl(polled[stream].fd, FIONREAD, &left);
        for (size_t length = 1; left > 0 && length > 0; left -= (int)length)
            length = capture_read(capture, stream, left);
        if (polled[stream].revents & POLLHUP)
            fd_close(&capture->pipes[stream]);
    }
}
