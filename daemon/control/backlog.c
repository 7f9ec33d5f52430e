#include "control/backlog.h"

#include "report/format.h"

enum {
    BACKLOG_MAX_BYTES = 8 << 20,
    CHUNK_BYTES = 32 << 10, /* of output in one row */
    NOTE_BYTES = 128,       /* what a note is taken to cost, beside its content */
    EVENT_BYTES = 1024,
};

/* An event, a stretch of output, or a gap where some of those were left out. */
struct note {
    uint64_t run;
    struct event *event;
    GString *text;
    const char *stream; /* NULL for earlier output, which is kept as one stream */
    uint64_t lost_bytes, lost_events;
};

static size_t note_cost(const struct note *note)
{
    return NOTE_BYTES + (note->text ? note->text->len : 0) + (note->event ? EVENT_BYTES : 0);
}

static void note_free(void *data)
{
    struct note *note = data;
    event_free(note->event);
    if (note->text)
        g_string_free(note->text, TRUE);
    g_free(note);
}

static struct note *add_note(struct backlog *backlog, struct note content)
{
    struct note *note = g_memdup2(&content, sizeof content);
    g_queue_push_tail(&backlog->notes, note);
    backlog->bytes += note_cost(note);
    return note;
}

static struct note *take_note(struct backlog *backlog, GList *link)
{
    struct note *note = link->data;
    g_queue_delete_link(&backlog->notes, link);
    backlog->bytes -= note_cost(note);
    return note;
}

static void note_gap(struct backlog *backlog, const struct event *event)
{
    struct note *gap = g_queue_peek_tail(&backlog->notes);
    if (gap->event || gap->text)
        gap = add_note(backlog, (struct note){ 0 });
    if (event->kind == EVENT_OUTPUT)
        gap->lost_bytes += event->line_length + !event->is_partial;
    else
        gap->lost_events++;
}

static void note_output(struct backlog *backlog, const struct event *event)
{
    const char *stream = output_stream_names[event->stream];
    struct note *note = g_queue_peek_tail(&backlog->notes);
    if (!note || note->run != event->run || note->stream != stream || note->text->len > CHUNK_BYTES)
        note = add_note(
            backlog,
            (struct note){ .run = event->run, .text = g_string_new(NULL), .stream = stream });
    g_string_append_len(note->text, event->line, (gssize)event->line_length);
    if (!event->is_partial)
        g_string_append_c(note->text, '\n');
    backlog->bytes += event->line_length + !event->is_partial;
}

/* Drops the run's notes from link back to the first. */
static void forget_run(struct backlog *backlog, uint64_t run, GList *link)
{
    while (link) {
        GList *earlier = link->prev;
        if (((struct note *)link->data)->run == run)
            note_free(take_note(backlog, link));
        link = earlier;
    }
}

static bool tells_of(const struct note *note, const struct event *event)
{
    return note->event && note->event->kind == event->kind && note->run == event->run &&
           note->event->attempt == event->attempt;
}

json_t *output_row(uint64_t run, const char *stream, const char *text, size_t length)
{
    return json_pack("{ss sI ss* so}", "event", "output", "run", (json_int_t)run, "stream", stream,
                     "text", wire_from_bytes(text, (gssize)length));
}

static json_t *note_row(const struct note *note)
{
    if (note->event)
        return event_json(note->event);
    if (note->text)
        return output_row(note->run, note->stream, note->text->str, note->text->len);
    return json_pack("{ss sI sI}", "event", "gap", "bytes", (json_int_t)note->lost_bytes, "events",
                     (json_int_t)note->lost_events);
}

void backlog_add(struct backlog *backlog, const struct event *event)
{
    if (backlog->bytes > BACKLOG_MAX_BYTES)
        note_gap(backlog, event);
    else if (event->kind == EVENT_OUTPUT)
        note_output(backlog, event);
    else
        add_note(backlog, (struct note){ event->run, .event = event_copy_without_output(event) });
}

void backlog_clear(struct backlog *backlog)
{
    g_queue_clear_full(&backlog->notes, note_free);
    backlog->bytes = 0;
}

void backlog_replace_run(struct backlog *backlog, uint64_t run, const char *text, size_t length)
{
    forget_run(backlog, run, backlog->notes.tail);
    if (length > 0)
        add_note(backlog, (struct note){ run, .text = g_string_new_len(text, (gssize)length) });
}

void backlog_forget_until(struct backlog *backlog, const struct event *past)
{
    GList *link = backlog->notes.tail;
    while (link && !tells_of(link->data, past))
        link = link->prev;
    forget_run(backlog, past->run, link);
}

struct backlog backlog_take(struct backlog *backlog, size_t bytes)
{
    struct backlog taken = { 0 };
    while (backlog->notes.head && taken.bytes < bytes) {
        struct note *note = take_note(backlog, backlog->notes.head);
        g_queue_push_tail(&taken.notes, note);
        taken.bytes += note_cost(note);
    }
    return taken;
}

void backlog_send(struct backlog *backlog, struct call *call)
{
    for (GList *link = backlog->notes.head; link; link = link->next)
        call_row(call, note_row(link->data));
    backlog_clear(backlog);
}
