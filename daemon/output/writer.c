#include "output/writer.h"

#include "base/fd.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { BLOCKS_MIN = 16 };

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
    size_t length = chunk->length < room - RECORD_HEAD_MAX ? chunk->length : room - RECORD_HEAD_MAX;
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
