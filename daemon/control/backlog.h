/* What a waiting client has not been sent yet. Past a limit it is only counted, as a gap.
 * It has no lock of its own, and all zeros is an empty one. */
#pragma once

#include "control/call.h"

struct backlog {
    GQueue notes;
    size_t bytes; /* about what the notes take */
};

void backlog_add(struct backlog *backlog, const struct event *event);
void backlog_clear(struct backlog *backlog);

/* The text takes the place of all that is held of the run. */
void backlog_replace_run(struct backlog *backlog, uint64_t run, const char *text, size_t length);

/* If an event from history is held too, drops it and what came before it of its run. */
void backlog_forget_until(struct backlog *backlog, const struct event *past);

/* Takes out the oldest part, of about so many bytes. */
struct backlog backlog_take(struct backlog *backlog, size_t bytes);

/* Turns it all into the call's rows, and empties it. */
void backlog_send(struct backlog *backlog, struct call *call);

/* stream is NULL for earlier output, which is kept as one stream. */
json_t *output_row(uint64_t run, const char *stream, const char *text, size_t length);
