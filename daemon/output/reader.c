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
            header.block_size > OUTPUT_BLOCK_MAX || header.printed >> POSITION_BITS)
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

static uint64_t take_number(const char **at, const char *end)
{
    uint64_t number = 0;
    for (unsigned shift = 0; *at < end && shift < 64; shift += 7) {
        uint8_t byte = *(*at)++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

/* Reads the numbers of the record that follows `last`. Its length is 0 if there is none. */
static struct output_chunk read_head(const char *at, const char *end, struct output_chunk last)
{
    uint64_t first = take_number(&at, end);
    if (first & RECORD_IS_PLACED)
        last = (struct output_chunk){ .position = take_number(&at, end) };
    else if (!last.length)
        return last;
    usec_t time = (usec_t)((uint64_t)last.time + take_number(&at, end));
    return (struct output_chunk){ output_chunk_end(&last), first >> RECORD_LENGTH_SHIFT, at,
                                  first & 1, time };
}

static bool starts_by(const struct output_reader *reader, uint64_t block, uint64_t position)
{
    char head[RECORD_HEAD_MAX];
    ssize_t length =
        pread(reader->fd, head, sizeof head, output_block_offset(&reader->header, block));
    struct output_chunk first = read_head(head, head + MAX(length, 0), (struct output_chunk){ 0 });
    return first.length && first.position <= position;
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
    reader->record = (struct output_chunk){ 0 };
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
    while (output_chunk_end(&reader->record) <= position) {
        if (reader->offset >= reader->block_length ||
            reader->offset + RECORD_HEAD_MAX >= reader->header.block_size)
            return false;
        const char *end = reader->block + reader->block_length;
        struct output_chunk next = read_head(reader->block + reader->offset, end, reader->record);
        if (!next.length || next.length > (size_t)(end - next.data) ||
            next.position >> POSITION_BITS || output_chunk_end(&next) > reader->header.printed)
            return false;
        reader->record = next;
        reader->offset = next.data + next.length - reader->block;
    }
    *chunk = output_chunk_from(reader->record, MAX(position, reader->record.position));
    return true;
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
