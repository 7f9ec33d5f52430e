/* A store in memory. A commit that is not written behind takes effect at once, and its call back
 * comes when the test says. */
#pragma once

#include "store/store.h"

struct memory_store;

struct memory_store *memory_store_new(void);
void memory_store_free(struct memory_store *store);
struct store *memory_store_interface(struct memory_store *store);

/* Makes the calls back for what has been written. Returns whether there was one. */
bool memory_store_answer(struct memory_store *store, const char *error);

/* Writes what was to be written behind. */
void memory_store_flush(struct memory_store *store);

/* The daemon has died: what is not written, and the calls back that are owed, are gone. */
void memory_store_abandon(struct memory_store *store);

/* How many commits asked for a sync. */
unsigned memory_store_syncs(const struct memory_store *store);

/* Free the result with saved_clear(). */
struct saved memory_store_load(struct memory_store *store);

/* The failed runs of the first submission that has any. Free it with saved_batch_clear(). */
struct saved_batch memory_store_failed(struct memory_store *store);
