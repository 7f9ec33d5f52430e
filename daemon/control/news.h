/* Turns notes into a client's rows, reading the output that they point to. It remembers how far the
 * client has got with each attempt, so that nothing is sent twice. For the call's holder alone. */
#pragma once

#include "control/backlog.h"
#include "control/call.h"

struct news {
    GQueue notes;
    GHashTable *attempts;
    bool is_pacing;
};

/* Takes what the client has seen already from the request. */
void news_init(struct news *news, const json_t *request);
void news_clear(struct news *news);

/* Adds what happened before the request: an attempt's output, an event from history, or both.
 * Consumes output. It may wait for the disk. */
void news_add_past(struct news *news, struct call *call, struct output *output,
                   const struct event *event);

/* Sends the first 64 KB or so. It may wait for the disk. */
void news_send(struct news *news, struct call *call);
