#include "depot.h"

#include <stdlib.h>
#include <unistd.h>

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
    atomic_size_t references; /* the slabs, the holds, and the pool until it closes */
    atomic_size_t slab_count;
    struct slab closed; /* its address is the mark */
    atomic_uint pins;

    _Alignas(CACHE_LINE) _Atomic(struct tpool *) pool;
    pid_t process;

    _Alignas(CACHE_LINE) atomic_bool locked; /* guards the rest */
    struct slab *stock;
    struct slab *current;
    uint64_t claimed; /* the current slab's blocks that are still to go out */
};

/* Nobody sleeps on it, so that letting go is a plain store. */
static NOINLINE void wait_for_lock(struct depot *depot)
{
    for (struct spin spin = { 0 };
         load_relaxed(&depot->locked) || atomic_exchange(&depot->locked, true);)
        spin_or_nap(&spin);
}

static inline void lock(struct depot *depot)
{
    if (UNLIKELY(atomic_exchange_explicit(&depot->locked, true, memory_order_acquire)))
        wait_for_lock(depot);
}

static inline void unlock(struct depot *depot)
{
    store_release(&depot->locked, false);
}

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
        *depot = (struct depot){ .references = 1, .pool = pool, .process = getpid() };
    return depot;
}

void tpool_depot_hold(struct depot *depot)
{
    atomic_fetch_add(&depot->references, 1);
}

void tpool_depot_release(struct depot *depot)
{
    tsan_release(depot);
    if (atomic_fetch_sub(&depot->references, 1) == 1) {
        tsan_acquire(depot);
        free(depot);
    }
}

static struct slab *new_slab(struct depot *depot, unsigned places)
{
    struct slab *slab = aligned_alloc(CACHE_LINE, places * DEPOT_BLOCK_SIZE);
    if (!slab)
        return NULL;
    *slab = (struct slab){ .depot = depot };
    tsan_release(slab);
    tpool_depot_hold(depot);
    atomic_fetch_add(&depot->slab_count, 1);
    return slab;
}

static void free_slab(struct slab *slab)
{
    struct depot *depot = slab->depot;
    tsan_acquire(slab);
    free(slab);
    atomic_fetch_sub(&depot->slab_count, 1);
    tpool_depot_release(depot);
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

static NOINLINE bool claim_slab(struct depot *depot)
{
    struct slab *slab = depot->stock ? depot->stock : atomic_exchange(&depot->returned, NULL);
    if (slab) {
        depot->stock = slab->next;
        depot->claimed = atomic_exchange(&slab->returned, 0);
    } else if ((slab = new_slab(depot, SLAB_PLACES))) {
        depot->claimed = BLOCK_BITS;
    }
    depot->current = slab;
    return slab;
}

/* Every other bit is set from the start, so giving the block back frees the slab. */
static NOINLINE void *take_alone(struct depot *depot, uint8_t *place)
{
    struct slab *slab = new_slab(depot, 2);
    if (!slab)
        return NULL;
    *place = 1;
    atomic_init(&slab->returned, ~(UINT64_C(1) << *place));
    return block_at(slab, *place);
}

void *tpool_depot_take(struct depot *depot, uint8_t *place)
{
    if (asan_is_present())
        return take_alone(depot, place);
    char *block = NULL;
    lock(depot);
    if (LIKELY(depot->claimed) || claim_slab(depot)) {
        unsigned first = __builtin_ctzll(depot->claimed);
        depot->claimed &= depot->claimed - 1;
        block = block_at(depot->current, first);
        *place = first;
    }
    unlock(depot);
    return block;
}

void tpool_depot_give(void *block, uint8_t place)
{
    struct slab *slab = slab_of(block, place);
    if (place + PREFETCH_BLOCKS < SLAB_PLACES) /* futures tend to be read in order */
        __builtin_prefetch(block_at(slab, place + PREFETCH_BLOCKS));
    if (UNLIKELY(set_bits(slab, UINT64_C(1) << place)))
        push(slab);
}

struct depot *tpool_depot_of(void *block, uint8_t place)
{
    return slab_of(block, place)->depot;
}

struct tpool *tpool_depot_pool(struct depot *depot)
{
    return atomic_load(&depot->pool);
}

struct tpool *tpool_depot_pin_pool(struct depot *depot)
{
    atomic_fetch_add(&depot->pins, 1);
    struct tpool *pool = tpool_depot_is_inherited(depot) ? NULL : tpool_depot_pool(depot);
    if (!pool)
        tpool_depot_unpin_pool(depot);
    return pool;
}

void tpool_depot_unpin_pool(struct depot *depot)
{
    tsan_release(&depot->pins);
    atomic_fetch_sub(&depot->pins, 1);
}

bool tpool_depot_is_inherited(const struct depot *depot)
{
    return depot->process != getpid();
}

size_t tpool_depot_size(struct depot *depot)
{
    return load_relaxed(&depot->slab_count) * (SLAB_PLACES - 1);
}

/* Takes every slab that has a spare block off the stacks, leaving `top` there, and visits each. */
static void clear_out(struct depot *depot, struct slab *top, void (*visit)(struct slab *slab))
{
    lock(depot);
    if (depot->claimed && set_bits(depot->current, depot->claimed))
        push(depot->current);
    struct slab *stacks[] = { depot->stock, atomic_exchange(&depot->returned, top) };
    depot->stock = NULL;
    depot->claimed = 0;
    unlock(depot);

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
    atomic_store(&depot->pool, NULL);
    for (struct spin spin = { 0 }; atomic_load(&depot->pins) > 0;)
        spin_or_nap(&spin);
    tsan_acquire(&depot->pins);
    clear_out(depot, &depot->closed, push);
    tpool_depot_release(depot);
}
