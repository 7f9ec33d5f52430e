/* A running attempt's output: sent on line by line, with the end of it kept. */
#pragma once

#include "engine/state.h"

/* Fits job.output. It runs on the worker, without the engine's lock. */
void output_line(struct job *job, enum output_stream stream, const char *line, size_t length,
                 bool is_partial);

/* Fits job.tap, likewise. */
void output_to_tap(struct job *job, enum output_stream stream, const char *data, size_t length);

/* Hands over what was kept of an attempt that has ended, or NULL. */
GBytes *output_take(struct run *run);

/* The last few lines of that, for history and for chained runs. Accepts NULL. */
GBytes *output_tail(GBytes *output);

/* Where the tail of this text starts. */
size_t output_tail_start(const char *text, size_t length);
