#include "control/fleet_output.h"

#include "base/text.h"
#include "fleet/encoding.h"
#include "output/chunk.h"
#include "report/format.h"

#include <string.h>

struct page {
    uint64_t start;
    GString *bytes;
    GArray *chunks; /* struct output_chunk, of the streams that the client wants */
};

/* What its list of chunks does not cover has no stream and no time. */
static struct page page_new(const struct call *call, uint64_t start, GString *bytes,
                            const json_t *chunks)
{
    struct page page = { start, bytes, g_array_new(FALSE, FALSE, sizeof(struct output_chunk)) };
    size_t wanted = word_index(output_stream_names, wire_text(call->request, "stream"));
    for (size_t i = 0, offset = 0; offset < bytes->len; i++) {
        const json_t *item = json_array_get(chunks, i);
        uint64_t length = json_integer_value(json_array_get(item, 0));
        uint64_t stream = json_integer_value(json_array_get(item, 1));
        struct output_chunk chunk = {
            .position = start + offset,
            .length = MIN(length ? length : UINT64_MAX, bytes->len - offset),
            .data = bytes->str + offset,
            .stream = length ? MIN(stream, STREAM_COUNT) : STREAM_COUNT,
            .time = json_integer_value(json_array_get(item, 2)),
        };
        offset += chunk.length;
        if (wanted == STREAM_COUNT || chunk.stream == STREAM_COUNT || chunk.stream == wanted)
            g_array_append_val(page.chunks, chunk);
    }
    return page;
}

static void page_clear(struct page *page)
{
    g_string_free(page->bytes, TRUE);
    g_array_unref(page->chunks);
}

static json_t *row_about(const char *kind, const json_t *end, uint64_t position)
{
    return json_pack("{ss sO sO sI sO*}", "event", kind, "run", json_object_get(end, "run"),
                     "attempt", json_object_get(end, "attempt"), "position", (json_int_t)position,
                     "host", json_object_get(end, "host"));
}

static void send_gap(struct call *call, const json_t *end, const char *reason, uint64_t from,
                     uint64_t to)
{
    if (from >= to)
        return;
    json_t *gap = row_about("gap", end, from);
    wire_set_text(gap, "reason", reason);
    wire_set_number(gap, "bytes", to - from);
    wire_set_number(gap, "events", 0);
    call_row(call, gap);
}

static void send_page(struct fleet_output *output, struct call *call, const json_t *end,
                      const struct page *page)
{
    send_gap(call, end, "elsewhere", output->position, page->start);
    for (unsigned i = 0; i < page->chunks->len; i++) {
        struct output_chunk chunk = g_array_index(page->chunks, struct output_chunk, i);
        if (output_chunk_end(&chunk) <= output->position)
            continue;
        chunk = output_chunk_from(chunk, MAX(chunk.position, output->position));
        g_autoptr(json_t) row = row_about("output", end, chunk.position);
        wire_set_text(row, "stream", output_stream_names[chunk.stream]);
        wire_set_nonzero(row, "time_usec", chunk.time);
        wire_append_with_text(call->out, row, chunk.data, chunk.length,
                              wire_flag(call->request, "binary"));
    }
    output->position = MAX(output->position, page->start + page->bytes->len);
}

/* Moves the position back through a page. Returns false if the search is over. */
static bool seek_in(struct fleet_output *output, const struct page *page, int64_t lines)
{
    if (page->start >= output->position || !page->bytes->len || !lines)
        return false;
    for (unsigned i = page->chunks->len; i-- > 0;) {
        const struct output_chunk *chunk = &g_array_index(page->chunks, struct output_chunk, i);
        if (!output->newlines && chunk->data[chunk->length - 1] != '\n')
            output->newlines = 1;
        for (const char *at = chunk->data + chunk->length;
             (at = memrchr(chunk->data, '\n', at - chunk->data));) {
            output->position = chunk->position + (at + 1 - chunk->data);
            if (++output->newlines > lines)
                return false;
        }
    }
    output->position = page->start;
    return output->position > 0;
}

static void seek(struct fleet_output *output, struct call *call, const json_t *end,
                 const struct page *page, uint64_t printed)
{
    uint64_t bytes = wire_number(call->request, "bytes");
    uint64_t first = bytes ? printed - MIN(bytes, printed) : 0;
    output->is_seeking =
        seek_in(output, page, wire_number(call->request, "lines")) && output->position > first;
    output->position = MAX(output->position, first);
    if (!output->is_seeking)
        send_gap(call, end, "lines", 0, output->position);
}

const json_t *fleet_output_seen(const json_t *request, const json_t *end)
{
    const json_t *seen = json_object_get(request, "seen");
    for (size_t i = 0; i < json_array_size(seen); i++) {
        const json_t *item = json_array_get(seen, i);
        if (wire_number(item, "run") == wire_number(end, "run") &&
            wire_number(item, "attempt") == wire_number(end, "attempt"))
            return item;
    }
    return NULL;
}

bool fleet_output_send(struct fleet_output *output, struct call *call, const json_t *end,
                       const json_t *page)
{
    if (!wire_text(end, "output"))
        return true;
    const json_t *detail = json_object_get(end, "detail");
    GString *bytes = bytes_from_base64(wire_text(end, "output"));
    uint64_t printed = MAX((uint64_t)wire_number(detail, "printed"), bytes->len);
    struct page tail =
        page_new(call, printed - bytes->len, bytes, json_object_get(detail, "chunks"));
    struct page earlier =
        page_new(call, wire_number(page, "start"), bytes_from_base64(wire_text(page, "output")),
                 json_object_get(page, "chunks"));

    bool has_no_more = false;
    if (!page && json_object_get(call->request, "lines")) {
        output->position = printed;
        seek(output, call, end, &tail, printed);
    } else if (!page) {
        output->position = wire_number(fleet_output_seen(call->request, end), "position");
    } else if (output->is_seeking) {
        seek(output, call, end, &earlier, printed);
    } else if (earlier.bytes->len) {
        send_page(output, call, end, &earlier);
    } else {
        has_no_more = true;
    }

    bool is_done = !output->is_seeking && (has_no_more || output->position >= tail.start);
    if (is_done)
        send_page(output, call, end, &tail);
    output->asked = output->position - output->is_seeking;
    page_clear(&earlier);
    page_clear(&tail);
    return is_done;
}
