/* The rows that come while a client follows runs. */
#pragma once

#include "control/wire.h"
#include "schedule/usec.h"

#include <stdio.h>

/* How a client waits for a daemon that restarts. */
#define RESTART_PATIENCE (30 * USEC_SEC)
#define RESTART_POLL (20 * USEC_MS)

bool row_is(const json_t *row, const char *event);

/* Writes an `output` row: byte for byte if raw, else with control characters made visible. */
void stream_write(const json_t *row, FILE *file, bool raw);

/* Where an `output` row belongs: standard output or standard error. */
FILE *stream_file(const json_t *row);

/* Warns of a `gap` row. */
void stream_warn_of_gap(const json_t *row);

/* If answer says that the daemon is restarting, waits for the new one and returns true. */
bool stream_outlasts_restart(const json_t *answer);
