/* A pool's stock of spent jobs. Reusing one takes half the time of free() and malloc().
 *
 * Anyone pushes on `returned`. Takers go one at a time, under `taking`, and move the whole stack to
 * `stock` rather than pop it, which leaves no room for the ABA problem. A push releases the job's
 * memory, and the move acquires it.
 *
 * Futures outlive their pool, so the depot counts the blocks that exist, and goes with the last.
 * Closing swaps in a mark, after which a block that comes back is freed. */
#ifndef TPOOL_DEPOT_H
#define TPOOL_DEPOT_H

#include "sync.h"

enum { DEPOT_BLOCK_SIZE = 2 * CACHE_LINE };

struct depot;

/* NULL if memory ran out. */
struct depot *tpool_depot_create(void);
void *tpool_depot_take(struct depot *depot);

void tpool_depot_give(struct depot *depot, void *block);

/* How many blocks exist, in use or not. */
size_t tpool_depot_size(struct depot *depot);

/* Frees the blocks that are not in use. */
void tpool_depot_trim(struct depot *depot);

/* After this, blocks may only be given back. */
void tpool_depot_close(struct depot *depot);

#endif
