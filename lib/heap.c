#include "heap.h"

#include "sync.h"

#include <stdlib.h>

enum {
    CHUNK_ITEMS = 2048,
    ARITY = 4,
    ROOT = ARITY - 1, /* puts each family of children in one cache line */
    MAX_STALE_TOPS = 256,
    SWEEP_EVERY = 32,
    SWEEP_MARKS = 4 * SWEEP_EVERY,
    SWEEP_PREFETCH = 16,
};

struct mark {
    int64_t deadline;
    uint32_t serial;
    uint32_t slot;
};

static bool chunks_reserve(struct chunks *chunks, size_t items, size_t item_size)
{
    if (LIKELY(items <= chunks->count * CHUNK_ITEMS))
        return true;
    if ((chunks->count & (chunks->count - 1)) == 0) {
        void **table = realloc(chunks->table, MAX(2 * chunks->count, 1) * sizeof *table);
        if (!table)
            return false;
        chunks->table = table;
    }
    void *chunk = aligned_alloc(CACHE_LINE, CHUNK_ITEMS * item_size);
    if (!chunk)
        return false;
    chunks->table[chunks->count++] = chunk;
    return true;
}

static void chunks_free(struct chunks *chunks)
{
    for (size_t i = 0; i < chunks->count; i++)
        free(chunks->table[i]);
    free(chunks->table);
}

static struct slot *slot_at(const struct tpool_timers *heap, uint32_t index)
{
    return (struct slot *)heap->slots.table[index / CHUNK_ITEMS] + index % CHUNK_ITEMS;
}

static struct mark *mark_at(const struct tpool_timers *heap, size_t index)
{
    return (struct mark *)heap->marks.table[index / CHUNK_ITEMS] + index % CHUNK_ITEMS;
}

static tpool_timer handle_of(uint32_t slot, uint32_t serial)
{
    return (tpool_timer)serial << 32 | slot;
}

static bool is_stale(const struct tpool_timers *heap, const struct mark *mark)
{
    return slot_at(heap, mark->slot)->serial != mark->serial;
}

static bool comes_before(const struct mark *a, const struct mark *b)
{
    if (UNLIKELY(a->deadline == b->deadline))
        return (int32_t)(a->serial - b->serial) < 0;
    return a->deadline < b->deadline;
}

static void sift_up(struct tpool_timers *heap, size_t index, struct mark mark)
{
    struct mark *hole = mark_at(heap, index);
    while (index > ROOT) {
        index = index / ARITY + ROOT - 1;
        struct mark *parent = mark_at(heap, index);
        if (!comes_before(&mark, parent))
            break;
        *hole = *parent;
        hole = parent;
    }
    *hole = mark;
}

static void push_mark(struct tpool_timers *heap, int64_t deadline, tpool_timer timer)
{
    struct mark mark = { .deadline = deadline, .serial = timer >> 32, .slot = (uint32_t)timer };
    sift_up(heap, ROOT + heap->mark_count++, mark);
    heap->pending++;
}

/* Sinks the hole to a leaf, then lets the last mark rise from there: it seldom rises far. */
static void delete_mark(struct tpool_timers *heap, size_t index)
{
    size_t end = ROOT + --heap->mark_count;
    if (index == end)
        return;
    struct mark *hole = mark_at(heap, index);
    for (size_t first; (first = (index - ROOT + 1) * ARITY) < end;) {
        struct mark *children = mark_at(heap, first);
        size_t least = 0;
        for (size_t i = 1; i < MIN(ARITY, end - first); i++)
            least = comes_before(&children[i], &children[least]) ? i : least;
        *hole = children[least];
        hole = &children[least];
        index = first + least;
    }
    sift_up(heap, index, *mark_at(heap, end));
}

/* A sweep begins when most marks are stale, and goes from the leaves, which are cheap to delete. */
static void sweep_some(struct tpool_timers *heap)
{
    if (heap->sweep_at == 0 && heap->mark_count > 2 * heap->pending)
        heap->sweep_at = heap->mark_count;
    heap->sweep_at = MIN(heap->sweep_at, heap->mark_count);

    for (int i = 0; i < SWEEP_MARKS && heap->sweep_at > 0; i++) {
        size_t index = ROOT + --heap->sweep_at;
        if (heap->sweep_at >= SWEEP_PREFETCH)
            __builtin_prefetch(slot_at(heap, mark_at(heap, index - SWEEP_PREFETCH)->slot));
        if (is_stale(heap, mark_at(heap, index)))
            delete_mark(heap, index);
    }
}

static bool obtain_slot(struct tpool_timers *heap, uint32_t *index)
{
    if (heap->first_free) {
        *index = heap->first_free - 1;
        heap->first_free = slot_at(heap, *index)->next_free;
        if (heap->first_free) {
            struct slot *next = slot_at(heap, heap->first_free - 1);
            __builtin_prefetch(&next->serial, 1);
            __builtin_prefetch(&next->origin, 1);
        }
        return true;
    }
    if (heap->slot_count == UINT32_MAX ||
        !chunks_reserve(&heap->slots, (size_t)heap->slot_count + 1, sizeof(struct slot)))
        return false;
    *index = heap->slot_count++;
    return true;
}

struct slot *tpool_heap_add(struct tpool_timers *heap, int64_t deadline, tpool_timer *timer)
{
    /* Held timers keep their room, so that rearming cannot fail. */
    size_t marks = ROOT + heap->mark_count + heap->held + 1;
    uint32_t index;
    if (!chunks_reserve(&heap->marks, marks, sizeof(struct mark)) || !obtain_slot(heap, &index))
        return NULL;

    if (++heap->last_serial == 0)
        heap->last_serial = 1;
    struct slot *slot = slot_at(heap, index);
    *slot = (struct slot){ .serial = heap->last_serial, .deadline = deadline };
    *timer = handle_of(index, slot->serial);
    push_mark(heap, deadline, *timer);
    return slot;
}

struct slot *tpool_heap_find(struct tpool_timers *heap, tpool_timer timer)
{
    uint32_t index = (uint32_t)timer, serial = timer >> 32;
    if (serial == 0 || index >= heap->slot_count)
        return NULL;
    struct slot *slot = slot_at(heap, index);
    return slot->serial == serial ? slot : NULL;
}

tpool_timer tpool_heap_timer_at(struct tpool_timers *heap, uint32_t index)
{
    uint32_t serial = slot_at(heap, index)->serial;
    return serial ? handle_of(index, serial) : 0;
}

int64_t tpool_timers_next(struct tpool_timers *timers)
{
    if (timers->pending == 0)
        return TPOOL_FOREVER;
    const struct mark *top = mark_at(timers, ROOT);
    for (int i = 0; i < MAX_STALE_TOPS && is_stale(timers, top); i++)
        delete_mark(timers, ROOT);
    return top->deadline;
}

tpool_timer tpool_heap_hold_due(struct tpool_timers *heap, int64_t now)
{
    if (heap->pending == 0 || tpool_timers_next(heap) > now)
        return 0;
    struct mark top = *mark_at(heap, ROOT);
    if (is_stale(heap, &top))
        return 0;
    delete_mark(heap, ROOT);
    slot_at(heap, top.slot)->held = true;
    heap->pending--;
    heap->held++;
    return handle_of(top.slot, top.serial);
}

void tpool_heap_rearm(struct tpool_timers *heap, tpool_timer timer, int64_t deadline)
{
    struct slot *slot = slot_at(heap, (uint32_t)timer);
    slot->held = false;
    slot->deadline = deadline;
    heap->held--;
    push_mark(heap, deadline, timer);
}

void tpool_heap_remove(struct tpool_timers *heap, tpool_timer timer)
{
    struct slot *slot = slot_at(heap, (uint32_t)timer);
    slot->serial = 0;
    slot->next_free = heap->first_free;
    heap->first_free = (uint32_t)timer + 1;

    if (slot->held) {
        heap->held--;
    } else if (--heap->pending == 0) {
        heap->mark_count = 0;
    } else if (++heap->sweep_debt == SWEEP_EVERY) {
        heap->sweep_debt = 0;
        sweep_some(heap);
    }
}

void tpool_heap_free(struct tpool_timers *heap)
{
    chunks_free(&heap->slots);
    chunks_free(&heap->marks);
}
