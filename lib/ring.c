#include "ring.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct segment *obtain_segment(struct ring *ring)
{
    struct segment *segment = ring->spares;
    if (!segment) {
        segment = aligned_alloc(_Alignof(struct segment), sizeof *segment);
        return segment ? memset(segment, 0, sizeof *segment) : NULL;
    }
    ring->spares = segment->next;
    ring->spare_count--;
    return segment;
}

/* Each producer's swap waits for the store before it, so cache lines that workers still share would
 * arrive one by one. These stores fetch them all together, which a prefetch does not. */
static void fetch_for_writing(struct segment *segment)
{
    for (size_t i = 0; i < SEGMENT_CELLS; i += CACHE_LINE / sizeof(struct cell))
        store_relaxed(&segment->cells[i].arg, NULL);
}

static int extend(struct ring *ring, uint64_t tail)
{
    bool would_wrap = ring_distance(load_relaxed(&ring->head), tail) > INT32_MAX;
    struct segment *segment = would_wrap ? NULL : obtain_segment(ring);
    if (!segment)
        return -ENOMEM;
    fetch_for_writing(segment);
    store_relaxed(&segment->lap, load_relaxed(&segment->lap) + 1);
    segment->next = NULL;
    store_release(&segment->first, tail);

    struct segment *last = load_relaxed(&ring->tail_segment);
    if (last)
        last->next = segment;
    else
        store_release(&ring->head_segment, segment);
    store_relaxed(&ring->tail_segment, segment);
    return 0;
}

int tpool_ring_append(struct ring *ring, int site, const struct entry *entry)
{
    uint64_t tail = load_relaxed(&ring->tail);
    if (ring_index(tail) == 0 && extend(ring, tail) < 0)
        return -ENOMEM;
    atomic_store(&ring->tail, tail + RING_STEP);
    cell_fill(load_relaxed(&ring->tail_segment), tail, site, entry);
    return 0;
}

bool tpool_ring_grant(struct ring *ring, size_t credits)
{
    uint64_t tail = load_relaxed(&ring->tail);
    if (credits == 0 || ring_index(tail) == 0)
        return false;
    atomic_store(&ring->tail, tail + MIN(credits, SEGMENT_CELLS - ring_index(tail)));
    return true;
}

void tpool_ring_advance(struct ring *ring)
{
    struct segment *used = load_relaxed(&ring->head_segment);
    if (!used || !used->next || segment_holds(used, atomic_load(&ring->head)))
        return;
    store_release(&ring->head_segment, used->next);
    used->next = ring->spares;
    ring->spares = used;
    ring->spare_count++;
    ring->segments_passed++;
}

static bool read_first(struct ring *ring, uint64_t head, struct entry *entry)
{
    if (!segment_holds(load_relaxed(&ring->head_segment), head))
        tpool_ring_advance(ring);
    struct segment *segment = load_relaxed(&ring->head_segment);
    return segment_holds(segment, head) && cell_read(ring, segment, head, entry);
}

bool tpool_ring_pop(struct ring *ring, struct entry *entry)
{
    uint64_t head = atomic_load(&ring->head);
    while (read_first(ring, head, entry))
        if (atomic_compare_exchange_strong(&ring->head, &head, head + RING_STEP))
            return true;
    return false;
}

bool tpool_ring_peek(struct ring *ring, struct entry *entry)
{
    uint64_t tail = load_relaxed(&ring->tail);
    if (ring_distance(atomic_load(&ring->head), tail) == 0)
        return false;
    uint64_t head = atomic_fetch_or(&ring->head, RING_GUARDED);
    if (ring_distance(head, tail) == 0)
        return false;
    for (struct spin spin = { 0 }; !read_first(ring, head, entry);)
        spin_or_nap(&spin);
    return true;
}

void tpool_ring_set_flags(struct ring *ring, unsigned flags)
{
    uint64_t change = (load_relaxed(&ring->head) ^ flags) & (RING_GUARDED | RING_CALLED);
    if (change)
        atomic_fetch_xor(&ring->head, change);
}

uint64_t tpool_ring_departures(struct ring *ring, uint64_t head)
{
    struct segment *segment = load_relaxed(&ring->head_segment);
    if (!segment)
        return 0;
    return ring->segments_passed * SEGMENT_CELLS +
           ring_distance(load_relaxed(&segment->first), head);
}

static void free_chain(struct segment *segment)
{
    while (segment) {
        struct segment *next = segment->next;
        free(segment);
        segment = next;
    }
}

void tpool_ring_free_spares(struct ring *ring)
{
    free_chain(ring->spares);
    ring->spares = NULL;
    ring->spare_count = 0;
}

void tpool_ring_free(struct ring *ring)
{
    tpool_ring_free_spares(ring);
    free_chain(load_relaxed(&ring->head_segment));
}
