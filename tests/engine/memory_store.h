/* A store in memory, which keeps apart what has been written from what a crash would lose. */
#pragma once

#include "store/store.h"

struct memory_store;

struct memory_store *memory_store_new(void);
void memory_store_free(struct memory_store *store);
struct store *memory_store_interface(struct memory_store *store);

/* Makes the calls back that are due. Returns whether there were any. */
bool memory_store_answer(struct memory_store *store, const char *error);

/* Writes what was committed behind. */
void memory_store_flush(struct memory_store *store);

/* While frozen it writes nothing; thawing forgets all that was not written. */
void memory_store_freeze(struct memory_store *store, bool frozen);

/* Both borrow from the store, and last until it next changes. */
struct saved memory_store_load(struct memory_store *store);
GArray *memory_store_runs(struct memory_store *store, bool failed);
