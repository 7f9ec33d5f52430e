#include "control/backlog.h"

enum {
    BACKLOG_MAX_BYTES = 8 << 20,
    SMALL_BACKLOG_MAX_BYTES = 1 << 20,
    ALL_BACKLOGS_MAX_BYTES = 32 << 20,
    BACKLOG_ASSURED_BYTES = 32 << 10, /* so that stalled clients cost the others nothing */
    NOTE_BYTES = 128,
    OUTPUT_BYTES = 256,
};

static size_t note_cost(const struct note *note)
{
    return NOTE_BYTES + (note->output ? OUTPUT_BYTES : 0) +
           (note->event ? event_size(note->event) : 0);
}

void note_free(void *note)
{
    output_unref(((struct note *)note)->output);
    event_free(((struct note *)note)->event);
    g_free(note);
}

static struct note *add_note(struct backlog *backlog, struct note content)
{
    struct note *note = g_memdup2(&content, sizeof content);
    g_queue_push_tail(&backlog->notes, note);
    size_t cost = note_cost(note);
    backlog->bytes += cost;
    *backlog->total_bytes += cost;
    return note;
}

static bool is_full(const struct backlog *backlog)
{
    if (*backlog->total_bytes > ALL_BACKLOGS_MAX_BYTES)
        return backlog->bytes > BACKLOG_ASSURED_BYTES;
    return backlog->bytes > (backlog->is_small ? SMALL_BACKLOG_MAX_BYTES : BACKLOG_MAX_BYTES);
}

static struct note *last_gap(struct backlog *backlog)
{
    struct note *last = g_queue_peek_tail(&backlog->notes);
    return last->event || last->output ? add_note(backlog, (struct note){ 0 }) : last;
}

void backlog_add_event(struct backlog *backlog, const struct event *event, struct output *output)
{
    if (is_full(backlog)) {
        last_gap(backlog)->lost_events++;
        output_unref(output);
        return;
    }
    add_note(backlog, (struct note){ output, .to = OUTPUT_POSITION_NONE,
                                     .event = event_copy_without_output(event) });
    if (output && backlog->growing)
        g_hash_table_remove(backlog->growing, output);
}

void backlog_add_news(struct backlog *backlog, const struct output_news *news)
{
    if (!backlog->growing)
        backlog->growing = g_hash_table_new(NULL, NULL);
    struct note *note = g_hash_table_lookup(backlog->growing, news->output);
    if (note) {
        note->to = news->to;
    } else if (is_full(backlog)) {
        last_gap(backlog)->lost_bytes += news->to - news->from;
    } else {
        note = add_note(backlog, (struct note){ output_ref(news->output), news->from, news->to,
                                                .is_background = news->is_background });
        g_hash_table_insert(backlog->growing, note->output, note);
    }
}

void backlog_take(struct backlog *backlog, size_t bytes, GQueue *notes)
{
    for (size_t taken = 0; backlog->notes.head && taken < bytes;) {
        struct note *note = g_queue_pop_head(&backlog->notes);
        g_queue_push_tail(notes, note);
        if (backlog->growing && g_hash_table_lookup(backlog->growing, note->output) == note)
            g_hash_table_remove(backlog->growing, note->output);
        size_t cost = note_cost(note);
        taken += cost;
        backlog->bytes -= cost;
        *backlog->total_bytes -= cost;
    }
    if (!backlog->notes.head)
        g_clear_pointer(&backlog->growing, g_hash_table_unref);
}
