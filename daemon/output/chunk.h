/* A stretch of what an attempt printed. This needs only libc. */
#pragma once

#include "model/result.h"
#include "schedule/usec.h"

#include <stdbool.h>
#include <stddef.h>

/* A position is the count of bytes that an attempt has printed, on both streams together. */
#define OUTPUT_POSITION_NONE UINT64_MAX

/* How long an attempt waits at a client's hold, unless the hold is renewed. */
#define OUTPUT_HOLD_TIME (2 * USEC_SEC)

struct output_chunk {
    uint64_t position; /* of its first byte */
    uint64_t length;
    const char *data; /* NULL where only its place is known */
    enum output_stream stream;
    usec_t time; /* wall time */
};

static inline uint64_t output_chunk_end(const struct output_chunk *chunk)
{
    return chunk->position + chunk->length;
}

/* The part of a chunk with data from a position that lies inside it. */
static inline struct output_chunk output_chunk_from(struct output_chunk chunk, uint64_t position)
{
    chunk.data += position - chunk.position;
    chunk.length -= position - chunk.position;
    chunk.position = position;
    return chunk;
}
