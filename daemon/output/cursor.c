#include "output/cursor.h"

#include <string.h>

enum { SEARCH_BYTES = 64 << 10 };

static bool find_in_file(struct output_cursor *cursor, struct output_chunk *chunk)
{
    if (!cursor->has_file)
        output_reader_open(&cursor->file, cursor->output->path);
    cursor->has_file = true;
    return output_reader_find(&cursor->file, cursor->position, chunk);
}

bool output_cursor_next(struct output_cursor *cursor, uint64_t end, struct output_chunk *chunk)
{
    uint64_t position = cursor->position;
    if (position >= end)
        return false;

    struct output_chunk next = { .position = end }, stored;
    g_clear_pointer(&cursor->recent, g_bytes_unref);
    cursor->recent = output_find_recent(cursor->output, position, &next);
    if (next.position > position && find_in_file(cursor, &stored) &&
        stored.position < next.position)
        next = stored;
    if (next.position > position)
        next = (struct output_chunk){ .position = position, .length = next.position - position };

    next.length = MIN(next.length, end - position);
    cursor->position += next.length;
    *chunk = next;
    return true;
}

void output_cursor_clear(struct output_cursor *cursor)
{
    if (cursor->has_file)
        output_reader_close(&cursor->file);
    cursor->has_file = false;
    g_clear_pointer(&cursor->recent, g_bytes_unref);
}

uint64_t output_printed_in_file(const struct output *output)
{
    struct output_reader file;
    output_reader_open(&file, output->path);
    output_reader_close(&file);
    return file.header.printed;
}

uint64_t output_printed(struct output *output)
{
    uint64_t told = output_told(output);
    return told == OUTPUT_POSITION_NONE ? output_printed_in_file(output) : told;
}

/* Adds the position after each newline of a stretch. *last rises to the end of its data. */
static void find_line_ends(struct output_cursor *cursor, uint64_t end, enum output_stream stream,
                           GArray *ends, uint64_t *last)
{
    for (struct output_chunk chunk; output_cursor_next(cursor, end, &chunk);) {
        if (!chunk.data || (stream != STREAM_COUNT && stream != chunk.stream))
            continue;
        const char *stop = chunk.data + chunk.length;
        for (const char *at = chunk.data; (at = memchr(at, '\n', stop - at));)
            g_array_append_vals(ends, &(uint64_t){ chunk.position + (++at - chunk.data) }, 1);
        *last = MAX(*last, output_chunk_end(&chunk));
    }
}

/* Goes back a stretch at a time. One with nothing in it may be the cut, which can be vast, so the
 * next is longer, as long as it stays empty. */
uint64_t output_last_lines(struct output *output, uint64_t first, uint64_t end, uint64_t lines,
                           enum output_stream stream)
{
    g_autoptr(GArray) ends = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (uint64_t last = 0, length = SEARCH_BYTES; lines > 0 && end > first;) {
        uint64_t start = end - MIN(end - first, length);
        struct output_cursor cursor = { .output = output, .position = start };
        find_line_ends(&cursor, end, stream, g_array_set_size(ends, 0), &last);
        output_cursor_clear(&cursor);

        /* The newline that ends the output begins no line. */
        size_t count = ends->len;
        count -= count && g_array_index(ends, uint64_t, count - 1) == last;
        if (count >= lines)
            return g_array_index(ends, uint64_t, count - lines);
        lines -= count;
        length = ends->len ? SEARCH_BYTES : MIN(length * 2, 64 * SEARCH_BYTES);
        end = start;
    }
    return end;
}

GBytes *output_whole_stdout(struct output *output, uint64_t printed)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct output_cursor cursor = { .output = output };
    struct output_chunk chunk = { .data = "" };
    while (output_cursor_next(&cursor, printed, &chunk) && chunk.data)
        if (chunk.stream == STREAM_STDOUT)
            g_string_append_len(text, chunk.data, (gssize)chunk.length);
    bool is_whole = chunk.data != NULL;
    output_cursor_clear(&cursor);
    return is_whole ? g_string_free_to_bytes(g_steal_pointer(&text)) : NULL;
}
