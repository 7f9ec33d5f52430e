/* The layout of an output file, which later versions must read. docs/architecture.md explains it.
 * The header is in the host's byte order. */
#pragma once

#include "base/numbers.h"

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

static inline uint64_t output_header_check(const struct output_header *header)
{
    const uint64_t fields[] = { header->block_size, header->printed, header->length,
                                header->head_blocks, header->ring_blocks };
    uint64_t check = OUTPUT_VERSION;
    for (unsigned i = 0; i < sizeof fields / sizeof *fields; i++)
        check = hash_mix(check, fields[i]);
    return check;
}

/* Where in the file a block lies. */
static inline uint64_t output_block_offset(const struct output_header *header, uint64_t block)
{
    if (header->ring_blocks && block >= header->head_blocks)
        block = header->head_blocks + (block - header->head_blocks) % header->ring_blocks;
    return sizeof *header + block * header->block_size;
}
