/* Reads an output file, also while it is being written. Whatever is damaged reads as missing. */
#pragma once

#include "output/chunk.h"
#include "output/format.h"

struct output_reader {
    int fd;
    struct output_header header;
    char *block;
    uint64_t block_number;
    size_t block_length, offset; /* offset: of the next record */
    struct output_chunk record;  /* the one before that */
};

/* A file that cannot be read, or is of a later version, is an empty one. */
void output_reader_open(struct output_reader *reader, const char *path);
void output_reader_close(struct output_reader *reader);

/* Finds the first stored byte from a position on, and what was read with it. Positions must not
 * fall from one call to the next. The data is good until the next call. */
bool output_reader_find(struct output_reader *reader, uint64_t position,
                        struct output_chunk *chunk);
