/* The output of processes that outlive their run. */
#pragma once

#include "model/event.h"
#include "output/lines.h"

struct background;

/* events may be NULL. Returns NULL, with errno set, for lack of descriptors. */
struct background *background_new(struct event_bus *events);
void background_free(struct background *background);

/* Takes over the open ones of pipes, and what is left of the flushed output's limit. */
void background_adopt(struct background *background, const struct job *job,
                      const struct output *output, int pipes[STREAM_COUNT]);
