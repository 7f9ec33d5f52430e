#include "output/reader.h"

#include "base/fd.h"

#include <fcntl.h>
#include <glib.h>
#include <string.h>

enum { HEADER_TRIES = 100 };

static bool read_header(struct output_reader *reader)
{
    struct output_header header;
    for (int i = 0; i < HEADER_TRIES; i++, g_thread_yield()) {
        if (pread(reader->fd, &header, sizeof header, 0) != sizeof header ||
            memcmp(header.magic, OUTPUT_MAGIC, sizeof header.magic) != 0 ||
            header.version != OUTPUT_VERSION || header.block_size < OUTPUT_BLOCK_MIN ||
            header.block_size > OUTPUT_BLOCK_MAX || header.printed >> (64 - RECORD_POSITION_SHIFT))
            return false;
        if (header.check == output_header_check(&header)) {
            reader->header = header;
            return true;
        }
    }
    return false;
}

void output_reader_open(struct output_reader *reader, const char *path)
{
    *reader = (struct output_reader){ .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) };
    if (reader->fd >= 0 && !read_header(reader))
        fd_close(&reader->fd);
}

void output_reader_close(struct output_reader *reader)
{
    fd_close(&reader->fd);
    g_clear_pointer(&reader->block, g_free);
}

static uint64_t current_block(const struct output_header *header)
{
    return header->length / header->block_size;
}

/* The first block from this one on that is not overwritten, or about to be. */
static uint64_t kept_block(const struct output_header *header, uint64_t block)
{
    if (!header->ring_blocks || block < header->head_blocks ||
        current_block(header) < header->ring_blocks)
        return block;
    return MAX(block, current_block(header) - header->ring_blocks + 1);
}

static bool starts_by(const struct output_reader *reader, uint64_t block, uint64_t position)
{
    struct output_record record;
    off_t place = output_block_offset(&reader->header, block);
    return pread(reader->fd, &record, sizeof record, place) == sizeof record &&
           (record.place & RECORD_LENGTH_MASK) && record.place >> RECORD_POSITION_SHIFT <= position;
}

/* Never a block that is too late: a doubtful one counts as later than the position. */
static uint64_t search(const struct output_reader *reader, uint64_t position)
{
    const struct output_header *header = &reader->header;
    uint64_t low = 0, high = current_block(header) + (header->length % header->block_size != 0);
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2, kept = kept_block(header, middle);
        if (kept < high && starts_by(reader, kept, position))
            low = kept;
        else
            high = middle;
    }
    return low;
}

/* Loads the first block from this one on that the writer left alone while it was being read. */
static bool load(struct output_reader *reader, uint64_t block)
{
    const struct output_header *header = &reader->header;
    if (!reader->block)
        reader->block = g_malloc(OUTPUT_BLOCK_MAX);
    reader->block_length = reader->offset = 0;
    ssize_t length;
    do {
        block = kept_block(header, block);
        if (block > current_block(header))
            return false;
        size_t size = MIN(header->block_size, header->length - block * header->block_size);
        length = pread(reader->fd, reader->block, size, output_block_offset(header, block));
        if (length <= 0 || !read_header(reader))
            return false;
    } while (kept_block(header, block) != block);
    reader->block_number = block;
    reader->block_length = length;
    return true;
}

static bool find_in_block(struct output_reader *reader, uint64_t position,
                          struct output_chunk *chunk)
{
    struct output_record record;
    while (reader->offset + sizeof record < reader->block_length) {
        memcpy(&record, reader->block + reader->offset, sizeof record);
        size_t start = reader->offset + sizeof record;
        *chunk = (struct output_chunk){ .position = record.place >> RECORD_POSITION_SHIFT,
                                        .length = record.place & RECORD_LENGTH_MASK,
                                        .data = reader->block + start,
                                        .stream = record.place >> RECORD_STREAM_SHIFT & 1,
                                        .time = record.time };
        if (!chunk->length || chunk->length > reader->block_length - start ||
            output_chunk_end(chunk) > reader->header.printed)
            return false;
        if (output_chunk_end(chunk) > position) {
            *chunk = output_chunk_from(*chunk, MAX(position, chunk->position));
            return true;
        }
        reader->offset = start + chunk->length;
    }
    return false;
}

bool output_reader_find(struct output_reader *reader, uint64_t position, struct output_chunk *chunk)
{
    if (reader->fd < 0)
        return false;
    if (find_in_block(reader, position, chunk))
        return true;

    /* The block in hand may have grown, unless it was whole. */
    bool is_whole = reader->block_length == reader->header.block_size;
    uint64_t block = reader->block ? reader->block_number + is_whole : search(reader, position);
    for (; load(reader, block); block = reader->block_number + 1)
        if (find_in_block(reader, position, chunk))
            return true;
    return false;
}
