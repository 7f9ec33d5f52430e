#include "depot.h"

#include <stdlib.h>

/* A spent block is not freed, so a sanitizer has to be told that it must not be used. */
#if defined(__SANITIZE_ADDRESS__) || (defined(__clang__) && __has_include(<sanitizer/asan_interface.h>))
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

enum { SLAB_PLACES = 64, PREFETCH_BLOCKS = 8 };
#define HEADER_BIT UINT64_C(1)
#define BLOCK_BITS (~HEADER_BIT)

/* The header, which has place 0. */
struct slab {
    _Atomic uint64_t returned;
    struct slab *next;
    struct depot *depot;
};

struct depot {
    _Alignas(CACHE_LINE) _Atomic(struct slab *) returned;
    atomic_size_t references; /* the slabs, and the pool until it closes */
    struct slab closed;       /* its address is the mark */
    struct tpool *pool;

    _Alignas(CACHE_LINE) struct lock lock; /* guards the rest */
    struct slab *stock;
    struct slab *current;
    uint64_t claimed; /* the current slab's blocks that are still to go out */
};

static char *block_at(struct slab *slab, unsigned place)
{
    return (char *)slab + place * DEPOT_BLOCK_SIZE;
}

static struct slab *slab_of(void *block, unsigned place)
{
    return (struct slab *)((char *)block - place * DEPOT_BLOCK_SIZE);
}

struct depot *tpool_depot_create(struct tpool *pool)
{
    struct depot *depot = aligned_alloc(_Alignof(struct depot), sizeof *depot);
    if (depot)
        *depot = (struct depot){ .references = 1, .pool = pool };
    return depot;
}

static void drop_reference(struct depot *depot)
{
    if (atomic_fetch_sub(&depot->references, 1) == 1)
        free(depot);
}

static struct slab *new_slab(struct depot *depot)
{
    struct slab *slab = aligned_alloc(CACHE_LINE, SLAB_PLACES * DEPOT_BLOCK_SIZE);
    if (!slab)
        return NULL;
    *slab = (struct slab){ .depot = depot };
    ASAN_POISON_MEMORY_REGION(block_at(slab, 1), (SLAB_PLACES - 1) * DEPOT_BLOCK_SIZE);
    atomic_fetch_add(&depot->references, 1);
    return slab;
}

static void free_slab(struct slab *slab)
{
    struct depot *depot = slab->depot;
    free(slab);
    drop_reference(depot);
}

/* Returns whether the slab had no bit before, and so has to be pushed. */
static bool set_bits(struct slab *slab, uint64_t bits)
{
    uint64_t before = atomic_fetch_add(&slab->returned, bits);
    if (LIKELY((before | bits) != UINT64_MAX))
        return before == 0;
    free_slab(slab);
    return false;
}

static void push(struct slab *slab)
{
    struct depot *depot = slab->depot;
    for (struct slab *top = load_relaxed(&depot->returned); top != &depot->closed;) {
        slab->next = top;
        if (atomic_compare_exchange_strong(&depot->returned, &top, slab))
            return;
    }
    set_bits(slab, HEADER_BIT);
}

/* For the same reason as the ring takes over a segment's lines. */
__attribute__((no_sanitize_address)) static void take_over_lines(struct slab *slab, uint64_t blocks)
{
    for (; blocks; blocks &= blocks - 1)
        *block_at(slab, __builtin_ctzll(blocks)) = 0;
}

static NOINLINE bool claim_slab(struct depot *depot)
{
    struct slab *slab = depot->stock ? depot->stock : atomic_exchange(&depot->returned, NULL);
    if (slab) {
        depot->stock = slab->next;
        depot->claimed = atomic_exchange(&slab->returned, 0);
        take_over_lines(slab, depot->claimed);
    } else if ((slab = new_slab(depot))) {
        depot->claimed = BLOCK_BITS;
    }
    depot->current = slab;
    return slab;
}

void *tpool_depot_take(struct depot *depot, uint8_t *place)
{
    char *block = NULL;
    lock_acquire(&depot->lock);
    if (LIKELY(depot->claimed) || claim_slab(depot)) {
        unsigned first = __builtin_ctzll(depot->claimed);
        depot->claimed &= depot->claimed - 1;
        block = block_at(depot->current, first);
        *place = first;
        ASAN_UNPOISON_MEMORY_REGION(block, DEPOT_BLOCK_SIZE);
    }
    lock_release(&depot->lock);
    return block;
}

void tpool_depot_give(void *block, uint8_t place)
{
    struct slab *slab = slab_of(block, place);
    if (place + PREFETCH_BLOCKS < SLAB_PLACES) /* futures tend to be read in order */
        __builtin_prefetch(block_at(slab, place + PREFETCH_BLOCKS));
    ASAN_POISON_MEMORY_REGION(block, DEPOT_BLOCK_SIZE);
    if (UNLIKELY(set_bits(slab, UINT64_C(1) << place)))
        push(slab);
}

struct tpool *tpool_depot_pool(void *block, uint8_t place)
{
    return slab_of(block, place)->depot->pool;
}

size_t tpool_depot_size(struct depot *depot)
{
    return (load_relaxed(&depot->references) - 1) * (SLAB_PLACES - 1);
}

/* Takes every slab that has a spare block off the stacks, leaving `top` there, and visits each. */
static void clear_out(struct depot *depot, struct slab *top, void (*visit)(struct slab *slab))
{
    lock_acquire(&depot->lock);
    if (depot->claimed && set_bits(depot->current, depot->claimed))
        push(depot->current);
    struct slab *stacks[] = { depot->stock, atomic_exchange(&depot->returned, top) };
    depot->stock = NULL;
    depot->claimed = 0;
    lock_release(&depot->lock);

    for (size_t i = 0; i < sizeof stacks / sizeof *stacks; i++) {
        for (struct slab *slab = stacks[i], *next; slab; slab = next) {
            next = slab->next;
            visit(slab);
        }
    }
}

static void free_if_unused(struct slab *slab)
{
    if (atomic_load(&slab->returned) == BLOCK_BITS)
        free_slab(slab);
    else
        push(slab);
}

void tpool_depot_trim(struct depot *depot)
{
    clear_out(depot, NULL, free_if_unused);
}

void tpool_depot_close(struct depot *depot)
{
    clear_out(depot, &depot->closed, push);
    drop_reference(depot);
}
