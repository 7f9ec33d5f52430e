#include "output/file.h"

#include "base/fd.h"
#include "base/numbers.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { BLOCKS_MIN = 16, HEADER_TRIES = 100 };

uint64_t output_header_check(const struct output_header *header)
{
    const uint64_t fields[] = { header->block_size, header->printed, header->length,
                                header->head_blocks, header->ring_blocks };
    uint64_t check = OUTPUT_VERSION;
    for (unsigned i = 0; i < sizeof fields / sizeof *fields; i++)
        check = hash_mix(check, fields[i]);
    return check;
}

uint64_t output_block_offset(const struct output_header *header, uint64_t block)
{
    if (header->ring_blocks && block >= header->head_blocks)
        block = header->head_blocks + (block - header->head_blocks) % header->ring_blocks;
    return sizeof *header + block * header->block_size;
}

/* Writing */

void output_writer_init(struct output_writer *writer, const char *path, uint64_t keep)
{
    uint32_t block_size = OUTPUT_BLOCK_MAX;
    while (block_size > OUTPUT_BLOCK_MIN && block_size > keep / BLOCKS_MIN)
        block_size /= 2;
    *writer = (struct output_writer){
        .path = path,
        .keep = keep,
        .fd = -1,
        .header = { .version = OUTPUT_VERSION, .block_size = block_size },
    };
    memcpy(writer->header.magic, OUTPUT_MAGIC, sizeof writer->header.magic);
}

static bool make_folder_of(const char *path)
{
    char folder[PATH_MAX];
    const char *slash = strrchr(path, '/');
    if (!slash || slash - path >= PATH_MAX)
        return false;
    *(char *)mempcpy(folder, path, slash - path) = '\0';
    return mkdir(folder, 0700) == 0 || errno == EEXIST;
}

static bool open_file(struct output_writer *writer)
{
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW;
    if (writer->fd < 0 && writer->keep) {
        writer->fd = open(writer->path, flags, 0600);
        if (writer->fd < 0 && errno == ENOENT && make_folder_of(writer->path))
            writer->fd = open(writer->path, flags, 0600);
    }
    return writer->fd >= 0;
}

static bool commit(struct output_writer *writer, struct output_header header)
{
    header.check = output_header_check(&header);
    if (pwrite(writer->fd, &header, sizeof header, 0) != sizeof header)
        return false;
    writer->header = header;
    return true;
}

/* At a block's start: the head ends once it has half of what is kept, the ring once all is. The
 * ring has one block more, since readers cannot trust the one that is overwritten next. */
static void settle_layout(const struct output_writer *writer, struct output_header *header)
{
    uint64_t block = header->length / header->block_size;
    if (!header->head_blocks && writer->stored >= writer->keep / 2)
        header->head_blocks = block;
    else if (header->head_blocks && !header->ring_blocks && writer->stored >= writer->keep)
        header->ring_blocks = block - header->head_blocks + 1;
}

static uint8_t *put_number(uint8_t *at, uint64_t number)
{
    for (; number >> 7; number >>= 7)
        *at++ = number | 0x80;
    *at = number;
    return at + 1;
}

/* Writes as much of the chunk as fits in the current block. Returns how much, or 0 on failure. */
static size_t add_record(struct output_writer *writer, const struct output_chunk *chunk)
{
    struct output_header header = writer->header;
    size_t offset = header.length % header.block_size;
    if (offset == 0)
        settle_layout(writer, &header);

    size_t room = header.block_size - offset;
    size_t length = MIN(chunk->length, room - RECORD_HEAD_MAX);
    bool is_placed =
        offset == 0 || chunk->position != writer->last_end || chunk->time < writer->last_time;
    uint8_t head[RECORD_HEAD_MAX];
    uint8_t *end = put_number(head, length << RECORD_LENGTH_SHIFT |
                                        (is_placed ? RECORD_IS_PLACED : 0) | chunk->stream);
    if (is_placed)
        end = put_number(end, chunk->position);
    end = put_number(end, chunk->time - (is_placed ? 0 : writer->last_time));

    struct iovec parts[] = { { head, end - head }, { (char *)chunk->data, length } };
    size_t size = end - head + length;
    off_t place = output_block_offset(&header, header.length / header.block_size) + offset;
    if (pwritev(writer->fd, parts, 2, place) != (ssize_t)size)
        return 0;

    header.length += room - size > RECORD_HEAD_MAX ? size : room;
    header.printed = chunk->position + length;
    if (!commit(writer, header))
        return 0;
    writer->stored += length;
    writer->last_end = header.printed;
    writer->last_time = chunk->time;
    return length;
}

bool output_writer_add(struct output_writer *writer, struct output_chunk *chunk)
{
    chunk->position = writer->header.printed;
    struct output_chunk rest = *chunk;
    for (size_t added; rest.length && open_file(writer) && (added = add_record(writer, &rest));)
        rest = output_chunk_from(rest, rest.position + added);
    if (!rest.length)
        return writer->keep >= OUTPUT_DEPENDABLE_KEEP;

    writer->header.printed = output_chunk_end(chunk);
    if (writer->fd >= 0)
        commit(writer, writer->header);
    return false;
}

void output_writer_close(struct output_writer *writer)
{
    fd_close(&writer->fd);
}

/* Reading */

static bool read_header(struct output_reader *reader)
{
    struct output_header header;
    for (int i = 0; i < HEADER_TRIES; i++, sched_yield()) {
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
    free(reader->block);
    reader->block = NULL;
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
    if (!reader->block && !(reader->block = malloc(OUTPUT_BLOCK_MAX)))
        return false;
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
