/* Sending the output of runs from the fleet's queues. An end carries the last 8 KB, and what came
 * before goes ahead of it in pages, so that whoever finds the end finds all of it.
 *
 * Until that is done, the end has `unsent`: the stretch of output that is left. A stop may send it
 * so, and leaves it in the outbox for the next daemon to finish. */
#include "fleet/steps.h"

#include "fleet/encoding.h"
#include "output/cursor.h"

enum { PAGE_BYTES = 256 << 10, PAGE_CHUNKS = OUTPUT_TAIL_BYTES };

/* Output of one stream that is closer in time is one chunk. */
#define CHUNK_TIME (10 * USEC_MS)

/* Reads a page, or up to a hole and past that. Returns its chunks' lengths, streams and times. */
static json_t *read_page(struct output_cursor *cursor, uint64_t end, GString *bytes)
{
    json_t *chunks = json_array(), *length = NULL;
    struct output_chunk chunk, first = { 0 };
    while (bytes->len < PAGE_BYTES && json_array_size(chunks) < PAGE_CHUNKS &&
           output_cursor_next(cursor, end, &chunk) && chunk.data) {
        if (!length || chunk.stream != first.stream || chunk.time - first.time >= CHUNK_TIME) {
            first = chunk;
            length = json_integer(0);
            json_array_append_new(
                chunks, json_pack("[o i I]", length, (int)chunk.stream, (json_int_t)chunk.time));
        }
        json_integer_set(length, (json_int_t)(output_chunk_end(&chunk) - first.position));
        g_string_append_len(bytes, chunk.data, (gssize)chunk.length);
    }
    return chunks;
}

/* Adds pages while there is room, and notes that in the end. */
static void read_output(struct outputs *outputs, json_t *end, json_t *pages, int64_t *room)
{
    json_t *unsent = json_object_get(end, "unsent"), *detail = json_object_get(end, "detail");
    uint64_t tail = number_at(unsent, "to"), printed = number_at(detail, "printed");
    struct output_cursor cursor = {
        .output = output_get(outputs, number_at(end, "id"), number_at(end, "attempt")),
        .position = number_at(unsent, "from"),
    };
    g_autoptr(GString) bytes = g_string_new(NULL);
    if (!json_object_get(detail, "chunks")) {
        struct output_cursor last = { .output = cursor.output, .position = tail };
        json_object_set_new(detail, "chunks", read_page(&last, printed, bytes));
        output_cursor_clear(&last);
    }
    while (*room > 0 && cursor.position < tail) {
        g_string_truncate(bytes, 0);
        uint64_t position = cursor.position;
        json_t *chunks = read_page(&cursor, tail, bytes);
        *room -= (int64_t)bytes->len;
        if (bytes->len)
            json_array_append_new(pages, json_pack("{sI sI sI sO so}", "run",
                                                   (json_int_t)cursor.output->key.run, "attempt",
                                                   (json_int_t)cursor.output->key.attempt, "start",
                                                   (json_int_t)position, "chunks", chunks, "output",
                                                   json_from_bytes(bytes->str, bytes->len)));
        json_decref(chunks);
    }

    if (cursor.position < tail)
        json_object_set_new(unsent, "from", json_integer((json_int_t)cursor.position));
    else
        json_object_del(end, "unsent");
    output_cursor_clear(&cursor);
    output_unref(cursor.output);
}

bool send_output(struct fleet_link *link, size_t count, char **error)
{
    json_t *ends = json_array(), *pages = json_array();
    bool has_unsent = false;
    for (size_t i = 0; i < count; i++) {
        json_t *end = json_array_get(link->outbox.ends, i);
        bool is_changing = json_object_get(end, "unsent");
        json_array_append_new(ends, is_changing ? json_deep_copy(end) : json_incref(end));
        has_unsent |= is_changing;
    }
    if (has_unsent && link_begin_call(link)) {
        int64_t room = PAGE_BYTES;
        has_unsent = false;
        for (size_t i = 0; i < count; i++) {
            json_t *end = json_array_get(ends, i);
            if (json_object_get(end, "unsent"))
                read_output(link->outputs, end, pages, &room);
            has_unsent |= json_object_get(end, "unsent") != NULL;
        }
        link_end_call(link);
    }
    if (json_array_size(pages)) {
        g_autofree char *text = json_dumps(pages, JSON_COMPACT);
        link_command(link, "add_output", text, error);
    }
    for (size_t i = 0; !*error && i < count; i++)
        json_array_set(link->outbox.ends, i, json_array_get(ends, i));
    json_decref(pages);
    json_decref(ends);
    return !has_unsent && !*error;
}
