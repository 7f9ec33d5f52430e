/* What a waiting client has not been sent yet. Output is only pointed to. Past a limit, for one
 * client or for all together, the rest is only counted, as a gap. It has no lock of its own. */
#pragma once

#include "output/outputs.h"

/* A stretch of output, then an event; either may be missing. With neither, it is a gap. */
struct note {
    struct output *output;
    uint64_t from, to; /* to is OUTPUT_POSITION_NONE for "all that there is" */
    bool is_background;
    bool has_only_end; /* there is no file, and the event's last_output may not be all */
    struct event *event;
    uint64_t lost_bytes, lost_events;
};

void note_free(void *note);

struct backlog {
    GQueue notes;
    GHashTable *growing; /* from an output to the note that takes its news; may be NULL */
    size_t bytes;        /* about what the notes take */
    size_t *total_bytes; /* the same for all backlogs */
    bool is_small;       /* a user's, whose calls together must not use up what all may have */
};

/* Consumes output, which may be NULL. */
void backlog_add_event(struct backlog *backlog, const struct event *event, struct output *output);
void backlog_add_news(struct backlog *backlog, const struct output_news *news);

/* Moves the oldest notes, of about so many bytes, to the end of a queue. */
void backlog_take(struct backlog *backlog, size_t bytes, GQueue *notes);
