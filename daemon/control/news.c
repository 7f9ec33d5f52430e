#include "control/news.h"

#include "base/text.h"
#include "output/cursor.h"
#include "report/format.h"

#include <string.h>

enum { SEND_BYTES = 64 << 10, READ_BYTES = 4 << 20 };

/* Chunks that are closer in time share a row. */
#define ROW_TIME (10 * USEC_MS)

struct sent_attempt {
    struct attempt_key key;
    uint64_t position;
    bool has_ended; /* the client has been told so */
    bool is_past;   /* it is known from elsewhere, and so may be heard of twice */
};

static struct sent_attempt *find_attempt(struct news *news, uint64_t run, unsigned number)
{
    return g_hash_table_lookup(news->attempts, &(struct attempt_key){ run, number });
}

static struct sent_attempt *add_attempt(struct news *news, struct sent_attempt attempt)
{
    struct sent_attempt *copy = g_memdup2(&attempt, sizeof attempt);
    g_hash_table_add(news->attempts, copy);
    return copy;
}

void news_init(struct news *news, const json_t *request)
{
    *news = (struct news){ .attempts = attempt_table_new(g_free) };
    const json_t *seen = json_object_get(request, "seen");
    for (size_t i = 0; i < json_array_size(seen); i++) {
        const json_t *item = json_array_get(seen, i);
        add_attempt(news, (struct sent_attempt){
                              { wire_number(item, "run"), (unsigned)wire_number(item, "attempt") },
                              wire_number(item, "position"),
                              wire_flag(item, "ended"),
                              .is_past = true });
    }
}

void news_clear(struct news *news)
{
    g_queue_clear_full(&news->notes, note_free);
    g_hash_table_unref(news->attempts);
}

/* STREAM_COUNT for both. */
static enum output_stream chosen_stream(const struct call *call)
{
    return word_index(output_stream_names, wire_text(call->request, "stream"));
}

static GBytes *kept_in_history(const struct note *note)
{
    return note->event ? note->event->last_output : NULL;
}

static size_t last_lines_of(GBytes *kept, uint64_t lines)
{
    size_t start;
    const char *text = g_bytes_get_data(kept, &start);
    for (; lines && start; lines--) {
        const char *newline = memrchr(text, '\n', start - 1);
        start = newline ? newline + 1 - text : 0;
    }
    return start;
}

static uint64_t start_of_last_lines(const struct call *call, const struct note *note)
{
    uint64_t lines = wire_number(call->request, "lines");
    uint64_t bytes = wire_number(call->request, "bytes");
    if (!note->to && kept_in_history(note))
        return last_lines_of(kept_in_history(note), lines);
    return output_last_lines(note->output, bytes ? note->to - MIN(bytes, note->to) : 0, note->to,
                             lines, chosen_stream(call));
}

void news_add_past(struct news *news, struct call *call, struct output *output,
                   const struct event *event)
{
    struct note note = { output, .to = output ? output_printed(output) : 0,
                         .event = event ? event_copy(event) : NULL };
    g_assert(output || event);
    if (event && event->last_output) {
        bool is_all;
        g_autoptr(GBytes) kept = note.event->last_output;
        note.event->last_output = output_true_end(kept, &is_all);
        note.has_only_end = !is_all && !note.to;
    }
    struct attempt_key key =
        output ? output->key : (struct attempt_key){ event->run, event->attempt };
    if (!find_attempt(news, key.run, key.attempt)) {
        if (output && json_object_get(call->request, "lines"))
            note.from = start_of_last_lines(call, &note);
        add_attempt(news, (struct sent_attempt){ key, .is_past = true });
    }
    g_queue_push_tail(&news->notes, g_memdup2(&note, sizeof note));
}

static json_t *row_about(const char *kind, const struct output *output, uint64_t position)
{
    return json_pack("{ss sI sI sI}", "event", kind, "run", (json_int_t)output->key.run, "attempt",
                     (json_int_t)output->key.attempt, "position", (json_int_t)position);
}

static void send_gap(struct call *call, const struct output *output, const char *reason,
                     uint64_t from, uint64_t to)
{
    json_t *row = row_about("gap", output, from);
    wire_set_text(row, "reason", reason);
    wire_set_number(row, "bytes", to - from);
    wire_set_number(row, "events", 0);
    call_row(call, row);
}

/* stream is STREAM_COUNT for what history kept, which has neither streams nor times. */
static void send_chunk(struct call *call, const struct output *output,
                       const struct output_chunk *chunk)
{
    if (!chunk->length)
        return;
    json_t *row = row_about("output", output, chunk->position);
    wire_set_text(row, "stream", output_stream_names[chunk->stream]);
    wire_set_nonzero(row, "time_usec", chunk->time);
    wire_append_with_text(call->out, row, chunk->data, chunk->length,
                          wire_flag(call->request, "binary"));
    json_decref(row);
}

/* History has the end of the output too, for when the file lacks it. */
static void send_hole(struct call *call, const struct note *note, uint64_t from, uint64_t to)
{
    size_t size = 0;
    GBytes *kept = to == note->to ? kept_in_history(note) : NULL;
    const char *text = kept ? g_bytes_get_data(kept, &size) : NULL;
    size_t length = MIN(size, to - from);
    if (to - from > length)
        send_gap(call, note->output, "not_kept", from, to - length);
    if (length)
        send_chunk(
            call, note->output,
            &(struct output_chunk){ to - length, length, text + size - length, STREAM_COUNT, 0 });
}

struct row_builder {
    struct output_chunk chunk;
    GString *text;
};

static void end_row(struct row_builder *row, struct call *call, const struct output *output)
{
    row->chunk.data = row->text->str;
    row->chunk.length = row->text->len;
    send_chunk(call, output, &row->chunk);
    g_string_truncate(row->text, 0);
}

static bool goes_on_with(const struct row_builder *row, const struct output_chunk *chunk)
{
    return chunk->data && chunk->stream == row->chunk.stream &&
           (uint64_t)chunk->time - (uint64_t)row->chunk.time < ROW_TIME;
}

/* Returns the position that it got to. */
static uint64_t send_output(struct call *call, const struct note *note, uint64_t position)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct row_builder row = { .text = text };
    struct output_cursor cursor = { .output = note->output, .position = position };
    enum output_stream stream = chosen_stream(call);
    struct output_chunk chunk;
    while (call->out->len + text->len < SEND_BYTES && cursor.position - position < READ_BYTES &&
           output_cursor_next(&cursor, note->to, &chunk)) {
        if (!text->len || !goes_on_with(&row, &chunk)) {
            end_row(&row, call, note->output);
            row.chunk = chunk;
        }
        if (!chunk.data)
            send_hole(call, note, chunk.position, cursor.position);
        else if (stream == STREAM_COUNT || stream == chunk.stream)
            g_string_append_len(text, chunk.data, chunk.length);
    }
    end_row(&row, call, note->output);
    output_cursor_clear(&cursor);
    return cursor.position;
}

/* Settles what a note leaves open, and returns the attempt that its output belongs to. */
static struct sent_attempt *begin_output(struct news *news, struct call *call, struct note *note)
{
    struct attempt_key key = note->output->key;
    struct sent_attempt *attempt = find_attempt(news, key.run, key.attempt);
    if (note->to == OUTPUT_POSITION_NONE)
        note->to = attempt ? attempt->position : output_printed(note->output);
    if (!attempt)
        return add_attempt(news, (struct sent_attempt){ key, note->is_background ? note->from : 0,
                                                        .has_ended = note->is_background });

    /* Where such an end lies is unknown, so a client that has had a part cannot be given it. */
    if (note->has_only_end && !note->from && !attempt->has_ended)
        send_gap(call, note->output, "end_only", attempt->position, attempt->position);
    if (!note->to && kept_in_history(note))
        note->to = note->has_only_end && attempt->position
                       ? attempt->position
                       : g_bytes_get_size(kept_in_history(note));
    note->has_only_end = false;

    if (attempt->is_past && !attempt->position && note->from &&
        json_object_get(call->request, "lines")) {
        send_gap(call, note->output, "lines", 0, note->from);
        attempt->position = note->from;
    }
    return attempt;
}

/* Returns false if some of it is left. */
static bool send_note(struct news *news, struct call *call, struct note *note)
{
    const struct event *event = note->event;
    bool is_end = event && event->kind == EVENT_FINISHED;
    struct sent_attempt *attempt = is_end ? find_attempt(news, event->run, event->attempt) : NULL;
    if (note->output) {
        attempt = begin_output(news, call, note);
        attempt->position = send_output(call, note, attempt->position);
        if (news->is_pacing)
            output_pace(note->output, attempt->position);
        if (attempt->position < note->to)
            return false;
    }

    if (!event && !note->output)
        call_row(call,
                 json_pack("{ss ss sI sI}", "event", "gap", "reason", "behind", "bytes",
                           (json_int_t)note->lost_bytes, "events", (json_int_t)note->lost_events));
    if (event && !(is_end && attempt && attempt->has_ended))
        call_row(call, own_event_row(call->own, event));
    if (attempt)
        attempt->has_ended |= is_end;
    if (attempt && attempt->has_ended && !attempt->is_past)
        g_hash_table_remove(news->attempts, attempt);
    return true;
}

void news_send(struct news *news, struct call *call)
{
    while (news->notes.head && call->out->len < SEND_BYTES &&
           send_note(news, call, news->notes.head->data))
        note_free(g_queue_pop_head(&news->notes));
}
