/* A pool's stock of memory for jobs, in slabs. Blocks go out in the order of their addresses, so a
 * burst of jobs moves through the caches as a stream, which a free list's would not.
 *
 * A slab has a bit for each block that has come back. Whoever sets the first pushes the slab on the
 * depot's `returned`. Takers go one at a time, under the depot's lock. They move that whole stack
 * to `stock` rather than pop it, which leaves no room for the ABA problem, and then claim all of a
 * slab's bits at once. Setting a bit releases the block's memory, and claiming acquires it.
 *
 * Futures outlive their pool, so the depot counts its slabs, and goes with the last. Closing swaps
 * a mark into `returned`. From then on a slab that is or would be on a stack gets its header's bit
 * instead, and whoever sets its last bit frees it.
 *
 * Under AddressSanitizer each block has a slab of its own, so that its misuse can be seen. */
#ifndef TPOOL_DEPOT_H
#define TPOOL_DEPOT_H

#include "sync.h"

enum { DEPOT_BLOCK_SIZE = 2 * CACHE_LINE };

struct depot;

/* Both return NULL if memory ran out. *place, never 0, is needed to give the block back. */
struct depot *tpool_depot_create(struct tpool *pool);
void *tpool_depot_take(struct depot *depot, uint8_t *place);

void tpool_depot_give(void *block, uint8_t place);
struct depot *tpool_depot_of(void *block, uint8_t place);

/* For a job that is not in a block, but needs the depot as long as it lives. */
void tpool_depot_hold(struct depot *depot);
void tpool_depot_release(struct depot *depot);

/* NULL once the depot is closed. */
struct tpool *tpool_depot_pool(struct depot *depot);

/* The same, but closing waits until a pool that this gave has been unpinned. */
struct tpool *tpool_depot_pin_pool(struct depot *depot);
void tpool_depot_unpin_pool(struct depot *depot);

/* Whether this process is a forked child of the one that made the depot. A system call. */
bool tpool_depot_is_inherited(const struct depot *depot);

/* How many blocks exist, in use or not. */
size_t tpool_depot_size(struct depot *depot);

/* Frees the slabs that have no block in use. */
void tpool_depot_trim(struct depot *depot);

/* After this, blocks may only be given back. */
void tpool_depot_close(struct depot *depot);

#endif
