/* Allocates a pool's jobs from slabs. Blocks go out in the order of their addresses, so a burst
 * of jobs moves through the caches as a stream, which a free list's would not.
 *
 * A slab has a bit for each block that has come back. Whoever sets the first pushes the slab on the
 * allocator's `returned`. Takers go one at a time, under the allocator's lock. They move that whole
 * stack to `stock` rather than pop it, which leaves no room for the ABA problem, and then claim all
 * of a slab's bits at once. Setting a bit releases the block's memory, and claiming acquires it.
 *
 * Futures outlive their pool, so the allocator counts its slabs, and goes with the last. Closing
 * swaps a mark into `returned`. From then on a slab that is or would be on a stack gets its
 * header's bit instead, and whoever sets its last bit frees it.
 *
 * Under AddressSanitizer each block has a slab of its own, so that its misuse can be seen. */
#pragma once

#include "sync.h"

enum { ALLOCATOR_BLOCK_SIZE = 2 * CACHE_LINE };

struct allocator;

/* Both return NULL if memory ran out. *place, never 0, is needed to give the block back. */
struct allocator *tpool_allocator_create(struct tpool *pool);
void *tpool_allocator_take(struct allocator *allocator, uint8_t *place);

void tpool_allocator_give(void *block, uint8_t place);
struct allocator *tpool_allocator_of(void *block, uint8_t place);

/* For a job that is not in a block, but needs the allocator as long as it lives. */
void tpool_allocator_hold(struct allocator *allocator);
void tpool_allocator_release(struct allocator *allocator);

/* NULL once the allocator is closed. */
struct tpool *tpool_allocator_pool(struct allocator *allocator);

/* The same, but closing waits until a pool that this gave has been unpinned. */
struct tpool *tpool_allocator_pin_pool(struct allocator *allocator);
void tpool_allocator_unpin_pool(struct allocator *allocator);

/* Whether this process is a forked child of the one that made the allocator. A system call. */
bool tpool_allocator_is_inherited(const struct allocator *allocator);

/* How many blocks exist, in use or not. */
size_t tpool_allocator_size(struct allocator *allocator);

/* Frees the slabs that have no block in use. */
void tpool_allocator_trim(struct allocator *allocator);

/* After this, blocks may only be given back. */
void tpool_allocator_close(struct allocator *allocator);
