/* Reads an attempt's output in order, from memory or from its file. It may wait for the disk. */
#pragma once

#include "output/file.h"
#include "output/outputs.h"

/* Set output and position, and leave the rest zero. */
struct output_cursor {
    struct output *output;
    uint64_t position;

    bool has_file;
    struct output_reader file;
    GBytes *recent;
};

/* Gives the next chunk before `end`, and moves past it. One with no data is a hole. */
bool output_cursor_next(struct output_cursor *cursor, uint64_t end, struct output_chunk *chunk);

void output_cursor_clear(struct output_cursor *cursor);

/* The position of the output's end, as its file has it. */
uint64_t output_printed_in_file(const struct output *output);

/* The same, from its feed if it has had one. */
uint64_t output_printed(struct output *output);

/* Where the last so many lines of a stretch begin. stream may be STREAM_COUNT, for both. */
uint64_t output_last_lines(struct output *output, uint64_t first, uint64_t end, uint64_t lines,
                           enum output_stream stream);

/* All that an attempt wrote to its standard output, for another task to read. printed is what it
 * is known to have printed. Returns NULL if any of that is missing. */
GBytes *output_whole_stdout(struct output *output, uint64_t printed);
