/* Turns an attempt's bytes into lines, in bounded memory. Where it ends a line does not depend on
 * how the bytes were divided into chunks, so a later daemon finds the same lines. */
#pragma once

#include "output/chunk.h"

enum { OUTPUT_LINE_MAX = 3968 };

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

void lines_add(struct lines *lines, const struct output_chunk *chunk, line_sink *sink,
               void *context);

/* Passes on the lines that have no newline yet, or drops them if sink is NULL. */
void lines_flush(struct lines *lines, line_sink *sink, void *context);

/* The bytes that those have. */
size_t lines_held(const struct lines *lines);
