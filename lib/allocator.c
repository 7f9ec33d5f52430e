#include "allocator.h"

#include <stdlib.h>
#include <unistd.h>

enum { SLAB_PLACES = 64, PREFETCH_BLOCKS = 8 };
#define HEADER_BIT UINT64_C(1)
#define BLOCK_BITS (~HEADER_BIT)

/* The header, which has place 0. */
struct slab {
    _Atomic uint64_t returned;
    struct slab *next;
    struct allocator *allocator;
};

struct allocator {
    _Alignas(CACHE_LINE) _Atomic(struct slab *) returned;
    atomic_size_t references; /* the slabs, the holds, and the pool until it closes */
    atomic_size_t slab_count;
    struct slab closed; /* its address is the mark */
    atomic_uint pins;

    _Alignas(CACHE_LINE) _Atomic(struct tpool *) pool;
    pid_t process;

    _Alignas(CACHE_LINE) struct lock lock; /* guards the rest */
    struct slab *stock;
    struct slab *current;
    uint64_t claimed; /* the current slab's blocks that are still to go out */
};

static char *block_at(struct slab *slab, unsigned place)
{
    return (char *)slab + place * ALLOCATOR_BLOCK_SIZE;
}

static struct slab *slab_of(void *block, unsigned place)
{
    return (struct slab *)((char *)block - place * ALLOCATOR_BLOCK_SIZE);
}

struct allocator *tpool_allocator_create(struct tpool *pool)
{
    struct allocator *allocator = aligned_alloc(_Alignof(struct allocator), sizeof *allocator);
    if (allocator)
        *allocator = (struct allocator){ .references = 1, .pool = pool, .process = getpid() };
    return allocator;
}

void tpool_allocator_hold(struct allocator *allocator)
{
    atomic_fetch_add(&allocator->references, 1);
}

void tpool_allocator_release(struct allocator *allocator)
{
    tsan_release(allocator);
    if (atomic_fetch_sub(&allocator->references, 1) == 1) {
        tsan_acquire(allocator);
        free(allocator);
    }
}

static struct slab *new_slab(struct allocator *allocator, unsigned places)
{
    struct slab *slab = aligned_alloc(CACHE_LINE, places * ALLOCATOR_BLOCK_SIZE);
    if (!slab)
        return NULL;
    *slab = (struct slab){ .allocator = allocator };
    tsan_release(slab);
    tpool_allocator_hold(allocator);
    atomic_fetch_add(&allocator->slab_count, 1);
    return slab;
}

static void free_slab(struct slab *slab)
{
    struct allocator *allocator = slab->allocator;
    tsan_acquire(slab);
    free(slab);
    atomic_fetch_sub(&allocator->slab_count, 1);
    tpool_allocator_release(allocator);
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
    struct allocator *allocator = slab->allocator;
    for (struct slab *top = load_relaxed(&allocator->returned); top != &allocator->closed;) {
        slab->next = top;
        if (atomic_compare_exchange_strong(&allocator->returned, &top, slab))
            return;
    }
    set_bits(slab, HEADER_BIT);
}

static NOINLINE bool claim_slab(struct allocator *allocator)
{
    struct slab *slab =
        allocator->stock ? allocator->stock : atomic_exchange(&allocator->returned, NULL);
    if (slab) {
        allocator->stock = slab->next;
        allocator->claimed = atomic_exchange(&slab->returned, 0);
    } else if ((slab = new_slab(allocator, SLAB_PLACES))) {
        allocator->claimed = BLOCK_BITS;
    }
    allocator->current = slab;
    return slab;
}

/* Every other bit is set from the start, so giving the block back frees the slab. */
static NOINLINE void *take_alone(struct allocator *allocator, uint8_t *place)
{
    struct slab *slab = new_slab(allocator, 2);
    if (!slab)
        return NULL;
    *place = 1;
    atomic_init(&slab->returned, ~(UINT64_C(1) << *place));
    return block_at(slab, *place);
}

void *tpool_allocator_take(struct allocator *allocator, uint8_t *place)
{
    if (asan_is_present())
        return take_alone(allocator, place);
    char *block = NULL;
    lock_acquire(&allocator->lock);
    if (LIKELY(allocator->claimed) || claim_slab(allocator)) {
        unsigned first = __builtin_ctzll(allocator->claimed);
        allocator->claimed &= allocator->claimed - 1;
        block = block_at(allocator->current, first);
        *place = first;
    }
    lock_release(&allocator->lock);
    return block;
}

void tpool_allocator_give(void *block, uint8_t place)
{
    struct slab *slab = slab_of(block, place);
    if (place + PREFETCH_BLOCKS < SLAB_PLACES) /* futures tend to be read in order */
        __builtin_prefetch(block_at(slab, place + PREFETCH_BLOCKS));
    if (UNLIKELY(set_bits(slab, UINT64_C(1) << place)))
        push(slab);
}

struct allocator *tpool_allocator_of(void *block, uint8_t place)
{
    return slab_of(block, place)->allocator;
}

struct tpool *tpool_allocator_pool(struct allocator *allocator)
{
    return atomic_load(&allocator->pool);
}

struct tpool *tpool_allocator_pin_pool(struct allocator *allocator)
{
    atomic_fetch_add(&allocator->pins, 1);
    struct tpool *pool =
        tpool_allocator_is_inherited(allocator) ? NULL : tpool_allocator_pool(allocator);
    if (!pool)
        tpool_allocator_unpin_pool(allocator);
    return pool;
}

void tpool_allocator_unpin_pool(struct allocator *allocator)
{
    tsan_release(&allocator->pins);
    atomic_fetch_sub(&allocator->pins, 1);
}

bool tpool_allocator_is_inherited(const struct allocator *allocator)
{
    return allocator->process != getpid();
}

size_t tpool_allocator_size(struct allocator *allocator)
{
    return load_relaxed(&allocator->slab_count) * (SLAB_PLACES - 1);
}

/* Takes every slab that has a spare block off the stacks, leaving `top` there, and visits each. */
static void clear_out(struct allocator *allocator, struct slab *top,
                      void (*visit)(struct slab *slab))
{
    lock_acquire(&allocator->lock);
    if (allocator->claimed && set_bits(allocator->current, allocator->claimed))
        push(allocator->current);
    struct slab *stacks[] = { allocator->stock, atomic_exchange(&allocator->returned, top) };
    allocator->stock = NULL;
    allocator->claimed = 0;
    lock_release(&allocator->lock);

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

void tpool_allocator_trim(struct allocator *allocator)
{
    clear_out(allocator, NULL, free_if_unused);
}

void tpool_allocator_close(struct allocator *allocator)
{
    atomic_store(&allocator->pool, NULL);
    for (struct spin spin = { 0 }; atomic_load(&allocator->pins) > 0;)
        spin_or_nap(&spin);
    tsan_acquire(&allocator->pins);
    clear_out(allocator, &allocator->closed, push);
    tpool_allocator_release(allocator);
}
