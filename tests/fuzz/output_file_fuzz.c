/* Output files. Whatever one holds, reading it ends, moves only forward, and stays in bounds. */
#include "output/file.h"

#include <glib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_from(const char *path, uint64_t position)
{
    struct output_reader reader;
    output_reader_open(&reader, path);
    for (struct output_chunk chunk; output_reader_find(&reader, position, &chunk);) {
        g_assert(chunk.position >= position && chunk.length && chunk.stream < STREAM_COUNT);
        g_free(g_memdup2(chunk.data, chunk.length));
        position = output_chunk_end(&chunk);
        g_assert(position <= reader.header.printed);
    }
    output_reader_close(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct output_header header = { 0 };
    memcpy(&header, data, MIN(size, sizeof header));
    header.check = output_header_check(&header); /* which no mutation would find */

    int fd = memfd_create("output", MFD_CLOEXEC);
    g_assert(write(fd, data, size) == (ssize_t)size);
    g_assert(pwrite(fd, &header, sizeof header, 0) == sizeof header);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    read_from(path, 0);
    read_from(path, header.printed / 2);
    close(fd);
    return 0;
}
