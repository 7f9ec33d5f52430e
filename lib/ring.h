/* The lock-free lane of a pool's queue: first in, first out, in a chain of fixed segments.
 *
 * Two words hold its state. Positions count cells from the ring's creation, and wrap.
 *
 *   tail = position | credits
 *       A producer spends a credit and claims a cell in one compare-and-swap. With no credit it
 *       takes the pool's lock. Only the lock's holder grants credits, and only for cells that exist
 *       and that admission would allow, so the fast path needs no other check.
 *   head = position | thieves | searchers | CALLED | GUARDED
 *       A worker reads the first cell, then takes it with one compare-and-swap, which also stops
 *       counting it as a searcher. So one load shows how many tasks were taken and how many workers
 *       look for one, and admission and statistics are exact without a counter of their own.
 *       Thieves are the workers that run something from a deque.
 *       GUARDED: only the lock's holder may change the word. CALLED: searchers, come to the lock.
 *
 * The chain, the spares and both segment pointers change only under the pool's lock.
 *
 * Memory order. Every change to the two words is sequentially consistent; pool.h says why. A cell's
 * label is stored last, with release, and so publishes the rest. A segment gets its new lap, which
 * empties all its cells, before its `first` is released. A producer's segment is right if its swap
 * succeeds, since the pointer moves only after the position has. A worker may read a cell that has
 * since been taken and used again: the fields are atomic for that reason, and its swap then fails.
 * For the same reason spare segments are freed only while no worker is looking. */
#pragma once

#include "entry.h"
#include "sync.h"

/* A site is a function together with the place that submitted it. A cell holds a site's number in
 * place of two pointers, which halves the bytes that pass between CPUs. The table only grows. The
 * pool's lock guards adding, and `fn` is released last, so anyone may look. */
enum {
    SITE_BITS = 9,
    SITE_COUNT = 1 << SITE_BITS,
    SITE_PROBES = 8,
    SITE_OF_JOBS = SITE_COUNT + SITE_PROBES, /* never filled, so its fn is NULL */
    NO_SITE = -1,
};

struct sites {
    struct site {
        _Atomic(tpool_fn *) fn;
        const char *origin;
    } table[SITE_OF_JOBS + 1];
};

static inline int site_home(tpool_fn *fn, const char *origin)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    return ((uintptr_t)fn + (uintptr_t)origin) * golden_ratio >> (64 - SITE_BITS);
}

static inline bool site_is(struct site *site, tpool_fn *fn, const char *origin)
{
    return load_acquire(&site->fn) == fn && site->origin == origin;
}

static inline int sites_find(struct sites *sites, tpool_fn *fn, const char *origin)
{
    if (!fn)
        return SITE_OF_JOBS;
    int home = site_home(fn, origin);
    for (int i = home; i < home + SITE_PROBES; i++)
        if (LIKELY(site_is(&sites->table[i], fn, origin)))
            return i;
    return NO_SITE;
}

/* Needs the lock. NO_SITE if there is no room near its home. */
static inline int sites_add(struct sites *sites, tpool_fn *fn, const char *origin)
{
    int found = sites_find(sites, fn, origin), home = site_home(fn, origin);
    for (int i = home; found == NO_SITE && i < home + SITE_PROBES; i++) {
        if (!load_relaxed(&sites->table[i].fn)) {
            sites->table[i].origin = origin;
            store_release(&sites->table[i].fn, fn);
            found = i;
        }
    }
    return found;
}

enum {
    SEGMENT_CELLS = 2048,
    RING_GUARDED = 1,
    RING_CALLED = 2,
    RING_POSITION_SHIFT = 32,
};

/* What a worker adds to the head word. One that runs a task from the queue adds nothing. */
enum role { ROLE_RUNNER = 0, ROLE_SEARCHER = 1 << 2, ROLE_THIEF = 1 << 17 };
_Static_assert(TPOOL_MAX_THREADS < ROLE_THIEF / ROLE_SEARCHER, "the counts fit");

#define RING_STEP (UINT64_C(1) << RING_POSITION_SHIFT)
#define RING_LOW_BITS (RING_STEP - 1)
_Static_assert(RING_STEP == PROGRESS_STEP, "the head serves as a gauge of progress");

struct cell {
    _Atomic(void *) arg;
    _Atomic uint64_t label; /* thread | site | lap; full while the lap is the segment's */
};

enum { LABEL_SITE_SHIFT = 16, LABEL_THREAD_SHIFT = 32 };

struct segment {
    _Atomic uint64_t first; /* the position of cells[0], as it stands in the words */
    _Atomic uint16_t lap;   /* counts its uses */
    _Alignas(CACHE_LINE) struct segment *next;
    _Alignas(CACHE_LINE) struct cell cells[SEGMENT_CELLS];
};

struct ring {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t tail;
    _Atomic(struct segment *) tail_segment;

    _Alignas(2 * CACHE_LINE) _Atomic uint64_t head;
    _Atomic(struct segment *) head_segment;

    _Alignas(2 * CACHE_LINE) struct segment *spares;
    size_t spare_count;
    uint64_t segments_passed;

    _Alignas(2 * CACHE_LINE) struct sites sites;
};

static inline uint64_t ring_position(uint64_t word)
{
    return word & ~RING_LOW_BITS;
}

static inline size_t ring_distance(uint64_t from, uint64_t to)
{
    return (ring_position(to) - ring_position(from)) >> RING_POSITION_SHIFT;
}

static inline size_t ring_index(uint64_t word)
{
    return (word >> RING_POSITION_SHIFT) % SEGMENT_CELLS;
}

static inline unsigned ring_searchers(uint64_t head)
{
    return head % ROLE_THIEF / ROLE_SEARCHER;
}

static inline unsigned ring_thieves(uint64_t head)
{
    return (head & RING_LOW_BITS) / ROLE_THIEF;
}

static inline void cell_fill(struct segment *segment, uint64_t word, int site,
                             const struct entry *entry)
{
    struct cell *cell = &segment->cells[ring_index(word)];
    store_relaxed(&cell->arg, entry->arg);
    store_release(&cell->label, (uint64_t)entry->thread << LABEL_THREAD_SHIFT |
                                    (uint64_t)site << LABEL_SITE_SHIFT |
                                    load_relaxed(&segment->lap));
}

/* False if the cell is empty. */
static inline bool cell_read(struct ring *ring, struct segment *segment, uint64_t word,
                             struct entry *entry)
{
    struct cell *cell = &segment->cells[ring_index(word)];
    uint64_t label = load_acquire(&cell->label);
    if ((uint16_t)label != load_relaxed(&segment->lap))
        return false;
    struct site *site = &ring->sites.table[(uint16_t)(label >> LABEL_SITE_SHIFT)];
    entry->fn = load_relaxed(&site->fn);
    entry->origin = site->origin;
    entry->arg = load_relaxed(&cell->arg);
    entry->thread = label >> LABEL_THREAD_SHIFT;
    return true;
}

static inline bool segment_holds(struct segment *segment, uint64_t word)
{
    return segment && load_acquire(&segment->first) == (word & ~(SEGMENT_CELLS * RING_STEP - 1));
}

/* False if there is no credit, or another producer got in first. */
static inline bool ring_try_push(struct ring *ring, int site, const struct entry *entry)
{
    uint64_t tail = load_acquire(&ring->tail);
    struct segment *segment = load_relaxed(&ring->tail_segment);
    if (UNLIKELY(!(tail & RING_LOW_BITS)) ||
        UNLIKELY(!atomic_compare_exchange_strong(&ring->tail, &tail, tail + RING_STEP - 1)))
        return false;
    cell_fill(segment, tail, site, entry);
    return true;
}

static inline bool ring_has_credit(struct ring *ring)
{
    return load_relaxed(&ring->tail) & RING_LOW_BITS;
}

/* Takes back all credits, and returns the tail. Anyone may. */
static inline uint64_t ring_revoke(struct ring *ring)
{
    uint64_t tail = atomic_load(&ring->tail);
    return tail & RING_LOW_BITS ? atomic_fetch_and(&ring->tail, ~RING_LOW_BITS) : tail;
}

enum ring_result { RING_TAKEN, RING_EMPTY, RING_NEEDS_LOCK, RING_SEGMENT_ENDED };

/* For a worker without the lock. RING_TAKEN leaves it a runner, with *seen the head from just
 * before; RING_EMPTY leaves it a searcher; the others change nothing. */
static inline enum ring_result ring_take(struct ring *ring, enum role role, struct entry *entry,
                                         uint64_t *seen)
{
    bool searching = role == ROLE_SEARCHER;
    for (;;) {
        uint64_t head = load_acquire(&ring->head);
        if (UNLIKELY(head & (searching ? RING_CALLED : RING_GUARDED)))
            return RING_NEEDS_LOCK;

        struct segment *segment = load_acquire(&ring->head_segment);
        if (UNLIKELY(!segment_holds(segment, head))) {
            if (ring_distance(head, load_relaxed(&ring->tail)))
                return RING_SEGMENT_ENDED;
        } else if (LIKELY(cell_read(ring, segment, head, entry))) {
            if (head & RING_GUARDED)
                return RING_NEEDS_LOCK;
            *seen = head;
            uint64_t taken = head + RING_STEP - role;
            if (LIKELY(atomic_compare_exchange_strong(&ring->head, &head, taken)))
                return RING_TAKEN;
            continue;
        }
        if (searching ||
            atomic_compare_exchange_strong(&ring->head, &head, head + ROLE_SEARCHER - role))
            return RING_EMPTY;
    }
}

/* Moves on from a segment that is used up. Needs the pool's lock. */
void tpool_ring_advance(struct ring *ring);

/* The rest need the pool's lock, with the credits revoked. */

/* Fails with -ENOMEM. */
int tpool_ring_append(struct ring *ring, int site, const struct entry *entry);

/* Grants as many of these credits as the last segment has cells for. False if that is none. */
bool tpool_ring_grant(struct ring *ring, size_t credits);

/* False if the first cell is empty, even if a producer has claimed it. */
bool tpool_ring_pop(struct ring *ring, struct entry *entry);

/* Guards the head and shows the first entry, waiting for its producer. False if there is none. */
bool tpool_ring_peek(struct ring *ring, struct entry *entry);

void tpool_ring_set_flags(struct ring *ring, unsigned flags);

/* How many entries had ever left the ring when its head was this word. */
uint64_t tpool_ring_departures(struct ring *ring, uint64_t head);

/* Only while no worker can be inside ring_take(). */
void tpool_ring_free_spares(struct ring *ring);

void tpool_ring_free(struct ring *ring);
