/* Starting runs and seeing them to their end: what run, submit, retry and wait share. */
#pragma once

#include "control/wire.h"

/* Sends a request that starts runs or waits for them, by its "wait" and "output" fields. Prints
 * the id, or else output, progress and how it ended; with --json it prints nothing, and appends an
 * object to results. Consumes request, and returns the exit status. */
int launch(json_t *request, json_t *results);

/* The same for a command with one result, which it prints. */
int launch_one(json_t *request);
