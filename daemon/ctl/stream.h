/* The rows that come while a client follows runs. */
#pragma once

#include "control/wire.h"

#include <stdio.h>

bool row_is(const json_t *row, const char *event);

/* Appends the text of an `output` row, which may be NULL. */
void stream_append_text(GString *text, const json_t *row);

/* Writes an `output` row byte for byte. */
void stream_write(const json_t *row, FILE *file);

/* Where an `output` row belongs: standard output or standard error. */
FILE *stream_file(const json_t *row);

/* What a `gap` row or an event says, as a new string. */
char *stream_describe(const json_t *row);
