#include "depot.h"

#include <stdlib.h>

/* A spent block is not freed, so a sanitizer has to be told that it must not be used. */
#if defined(__SANITIZE_ADDRESS__) || (defined(__clang__) && __has_include(<sanitizer/asan_interface.h>))
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

struct block {
    char shared_line[CACHE_LINE]; /* may be in a worker's cache, so writing it would stall */
    struct block *next;
};

struct depot {
    _Alignas(CACHE_LINE) _Atomic(struct block *) returned;
    _Alignas(CACHE_LINE) atomic_bool taking;
    struct block *stock;
    atomic_size_t references; /* the blocks, and the pool until it closes */
    struct block closed;      /* its address is the mark */
};

struct depot *tpool_depot_create(void)
{
    struct depot *depot = aligned_alloc(_Alignof(struct depot), sizeof *depot);
    if (depot)
        *depot = (struct depot){ .references = 1 };
    return depot;
}

static void drop_references(struct depot *depot, size_t count)
{
    if (atomic_fetch_sub(&depot->references, count) == count)
        free(depot);
}

static bool begin_taking(struct depot *depot)
{
    return !atomic_exchange_explicit(&depot->taking, true, memory_order_acquire);
}

static struct block *take_spent(struct depot *depot)
{
    if (!begin_taking(depot))
        return NULL;
    struct block *block = depot->stock;
    if (!block && load_relaxed(&depot->returned))
        block = atomic_exchange(&depot->returned, NULL);
    if (block) {
        depot->stock = block->next;
        ASAN_UNPOISON_MEMORY_REGION(block->shared_line, CACHE_LINE);
        if (depot->stock) {
            prefetch_for_write(depot->stock);
            prefetch_for_write(&depot->stock->next);
        }
    }
    store_release(&depot->taking, false);
    return block;
}

void *tpool_depot_take(struct depot *depot)
{
    void *block = take_spent(depot);
    if (!block && (block = aligned_alloc(CACHE_LINE, DEPOT_BLOCK_SIZE)))
        atomic_fetch_add(&depot->references, 1);
    return block;
}

void tpool_depot_give(struct depot *depot, void *block)
{
    struct block *spent = block, *top = load_relaxed(&depot->returned);
    prefetch_for_write(spent->shared_line);
    ASAN_POISON_MEMORY_REGION(spent->shared_line, CACHE_LINE);
    while (top != &depot->closed) {
        spent->next = top;
        if (atomic_compare_exchange_strong(&depot->returned, &top, spent))
            return;
    }
    free(block);
    drop_references(depot, 1);
}

size_t tpool_depot_size(struct depot *depot)
{
    return load_relaxed(&depot->references) - 1;
}

static size_t free_blocks(struct block *block)
{
    size_t count = 0;
    for (struct block *next; block; block = next, count++) {
        next = block->next;
        free(block);
    }
    return count;
}

void tpool_depot_trim(struct depot *depot)
{
    if (!begin_taking(depot))
        return;
    struct block *stock = depot->stock;
    depot->stock = NULL;
    store_release(&depot->taking, false);
    drop_references(depot,
                    free_blocks(stock) + free_blocks(atomic_exchange(&depot->returned, NULL)));
}

void tpool_depot_close(struct depot *depot)
{
    size_t freed = free_blocks(depot->stock);
    freed += free_blocks(atomic_exchange(&depot->returned, &depot->closed));
    drop_references(depot, freed + 1);
}
