#include "output/whole.h"

#include "output/cursor.h"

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
