/* The output of all attempts: the folder STATE/output, and what is known of those in use.
 * Everything here is safe from any thread. */
#pragma once

#include "base/numbers.h"
#include "model/event.h"

#include <glib.h>
#include <stdint.h>

/* What names an attempt, for tables of things that begin with one. */

struct attempt_key {
    uint64_t run;
    unsigned attempt;
};

static inline int attempt_key_compare(const struct attempt_key *a, const struct attempt_key *b)
{
    return a->run != b->run ? COMPARE(a->run, b->run) : COMPARE(a->attempt, b->attempt);
}

static inline guint attempt_key_hash(const void *key)
{
    return (guint)((const struct attempt_key *)key)->run * 31 +
           ((const struct attempt_key *)key)->attempt;
}

static inline gboolean attempt_key_equal(const void *a, const void *b)
{
    return attempt_key_compare(a, b) == 0;
}

/* A set, for g_hash_table_add(). */
static inline GHashTable *attempt_table_new(GDestroyNotify free_item)
{
    return g_hash_table_new_full(attempt_key_hash, attempt_key_equal, free_item, NULL);
}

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
