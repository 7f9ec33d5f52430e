#include "output/lines.h"

#include <glib.h>
#include <string.h>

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

void lines_add(struct lines *lines, const struct output_chunk *chunk, line_sink *sink,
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

void lines_flush(struct lines *lines, line_sink *sink, void *context)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        g_autofree struct unfinished_line *held = g_steal_pointer(&lines->unfinished[stream]);
        if (held && sink)
            sink(context, &held->line);
    }
}

size_t lines_held(const struct lines *lines)
{
    size_t length = 0;
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        length += lines->unfinished[stream] ? lines->unfinished[stream]->line.length : 0;
    return length;
}
