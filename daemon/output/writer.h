/* Writes an attempt's output file. It needs only libc, and allocates nothing.
 * The process must ignore SIGXFSZ. */
#pragma once

#include "output/chunk.h"
#include "output/format.h"

/* A file that keeps less may overwrite a chunk before its readers get there. */
#define OUTPUT_DEPENDABLE_KEEP (4 << 20)

struct output_writer {
    const char *path;
    uint64_t keep, stored;
    uint64_t last_end; /* of the latest record */
    usec_t last_time;
    int fd;
    struct output_header header; /* header.printed is the position of the next byte */
};

/* Touches no file. path must outlive the writer. With a keep of 0 there will be no file. */
void output_writer_init(struct output_writer *writer, const char *path, uint64_t keep);

/* Adds the chunk, and sets its position. Returns false if readers cannot count on the file for it:
 * the disk is full, or so little is kept that it will soon be overwritten. */
bool output_writer_add(struct output_writer *writer, struct output_chunk *chunk);

void output_writer_close(struct output_writer *writer);
