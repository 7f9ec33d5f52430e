/* The output of all attempts: the folder STATE/output, and what is known of those in use.
 * Everything here is safe from any thread. */
#pragma once

#include "model/event.h"

struct outputs;

/* Touches no file. Free it after the runner, the control server and the database. */
struct outputs *outputs_new(const char *state_dir, struct event_bus *events);
void outputs_free(struct outputs *outputs); /* accepts NULL */

/* These three are for history, and wait for the disk. */

/* The bytes that an attempt's file takes on the disk; 0 if it has none. */
uint64_t outputs_size(struct outputs *outputs, uint64_t run, unsigned attempt);

/* Removes an attempt's file: now or, if it is being written or read, when that is over. */
void outputs_remove(struct outputs *outputs, uint64_t run, unsigned attempt);

/* Removes each file that is neither in use nor wanted. An attempt is in use from feed_new() to
 * feed_free(), so call this only after the runner has adopted what it found. */
typedef bool output_is_wanted(void *context, uint64_t run, unsigned attempt);
void outputs_sweep(struct outputs *outputs, output_is_wanted *is_wanted, void *context);
