/* An attempt's output file, which later versions must read. docs/architecture.md explains it.
 * The header is in the host's byte order. This needs only libc. */
#pragma once

#include "output/chunk.h"

#include <stdint.h>

#define OUTPUT_MAGIC "tpoutput"

enum {
    OUTPUT_VERSION = 1,
    OUTPUT_BLOCK_MIN = 256,
    OUTPUT_BLOCK_MAX = 32 * 1024,
};

/* Rewritten after each chunk. Nothing past `length` counts. */
struct output_header {
    char magic[8];
    uint32_t version, block_size;
    uint64_t printed;     /* the position of the output's end, stored or not */
    uint64_t length;      /* of all the blocks ever written, as if none had been overwritten */
    uint64_t head_blocks; /* so many are never overwritten; 0 until that is settled */
    uint64_t ring_blocks; /* the later ones take turns in so many places; 0 until the first turn */
    uint64_t check;       /* shows a read that raced with a write */
};

/* A record is some numbers and then its bytes:
 *
 *     length << 2 | is_placed << 1 | stream
 *     if is_placed: the position, and the time
 *     if not, it follows the record before: the time since that one's
 *
 * Each number takes a byte for every 7 bits, lowest first, with the top bit set in all but the
 * last. So a write of one byte takes only a few. No record crosses the end of a block, or starts in
 * its last RECORD_HEAD_MAX bytes, and a block's first is placed. */
enum { RECORD_IS_PLACED = 2, RECORD_LENGTH_SHIFT = 2, RECORD_HEAD_MAX = 20, POSITION_BITS = 48 };

uint64_t output_header_check(const struct output_header *header);

/* Where in the file a block lies. */
uint64_t output_block_offset(const struct output_header *header, uint64_t block);

/* A file that keeps less may overwrite a chunk before its readers get there. */
#define OUTPUT_DEPENDABLE_KEEP (4 << 20)

/* It allocates nothing. The process must ignore SIGXFSZ. */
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

/* Reads an output file, also while it is being written. Whatever is damaged reads as missing. */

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
