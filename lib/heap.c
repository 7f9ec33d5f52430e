#include "heap.h"

#include "sync.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHUNK_ITEMS = 2048,
    WORD_BITS = 64,
    INDEX_BITS = 26,
    MAX_SLOTS = 1 << INDEX_BITS,
    GENERATION_BITS = 4,
    SERIAL_SHIFT = INDEX_BITS + GENERATION_BITS,
    TAG_FLAGS = TIMER_HELD | TIMER_IS_JOB,
    ARITY = 4,
    ROOT = ARITY - 1, /* puts each family of children in one cache line */
    MAX_STALE_TOPS = 256,
    SWEEP_EVERY = 32,
    SWEEP_MARKS = 4 * SWEEP_EVERY,
    SWEEP_PREFETCH = 16,
    MARKS_PER_MOVE = 32,
};

struct mark {
    int64_t deadline;
    tpool_timer timer; /* with the generation between its serial and its index */
};

#define GENERATION_MASK (((UINT64_C(1) << GENERATION_BITS) - 1) << INDEX_BITS)

/* A chunk of slots. Cancelling and sweeping touch only the tags and the free bits, which stay in
 * the cache when the rest cannot; and handing out the lowest free slot keeps adding sequential. */
struct slots {
    struct slots *next_with_free;
    uint32_t first_index;
    uint32_t words_with_free; /* a bit for each word of `free` */
    uint64_t free[CHUNK_ITEMS / WORD_BITS];
    uint32_t tags[CHUNK_ITEMS]; /* the serial's low bits and TAG_FLAGS; 0 while free */
    struct {
        unsigned thread : 32 - GENERATION_BITS; /* Linux's ids have at most 22 bits */
        unsigned generation : GENERATION_BITS;
    } small[CHUNK_ITEMS];
    int64_t deadlines[CHUNK_ITEMS];
    struct {
        tpool_fn *fn;
        void *arg;
        const char *origin;
    } tasks[CHUNK_ITEMS];
};

static void *add_chunk(struct chunks *chunks, size_t size)
{
    if ((chunks->count & (chunks->count - 1)) == 0) {
        void **table = realloc(chunks->table, MAX(2 * chunks->count, 1) * sizeof *table);
        if (!table)
            return NULL;
        chunks->table = table;
    }
    void *chunk = aligned_alloc(CACHE_LINE, (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE);
    if (chunk)
        chunks->table[chunks->count++] = chunk;
    return chunk;
}

static void free_chunks(struct chunks *chunks)
{
    for (size_t i = 0; i < chunks->count; i++)
        free(chunks->table[i]);
    free(chunks->table);
}

static struct slots *chunk_of(const struct tpool_timers *heap, tpool_timer timer)
{
    return heap->slots.table[timer % MAX_SLOTS / CHUNK_ITEMS];
}

static uint32_t *tag_of(const struct tpool_timers *heap, tpool_timer timer)
{
    return &chunk_of(heap, timer)->tags[timer % CHUNK_ITEMS];
}

static uint32_t tag_for(tpool_timer timer)
{
    return (uint32_t)(timer >> SERIAL_SHIFT) * (TAG_FLAGS + 1);
}

static int64_t *deadline_of(const struct tpool_timers *heap, tpool_timer timer)
{
    return &chunk_of(heap, timer)->deadlines[timer % CHUNK_ITEMS];
}

/* Generations wrap, so an old mark may pass for the current one. That does no harm: it is moved or
 * fires as the current one would, and either makes the other stale. */
static bool is_stale(const struct tpool_timers *heap, const struct mark *mark)
{
    tpool_timer timer = mark->timer;
    return (*tag_of(heap, timer) & ~TIMER_IS_JOB) != tag_for(timer) ||
           chunk_of(heap, timer)->small[timer % CHUNK_ITEMS].generation !=
               (timer & GENERATION_MASK) >> INDEX_BITS;
}

static bool is_exact(const struct tpool_timers *heap, const struct mark *mark)
{
    return !is_stale(heap, mark) && mark->deadline == *deadline_of(heap, mark->timer);
}

static struct mark *mark_at(const struct tpool_timers *heap, size_t index)
{
    return (struct mark *)heap->marks.table[index / CHUNK_ITEMS] + index % CHUNK_ITEMS;
}

/* With no branch, since nothing predicts the answer. Serials wrap. */
static bool comes_before(const struct mark *a, const struct mark *b)
{
    return (a->deadline < b->deadline) |
           ((a->deadline == b->deadline) & ((int64_t)(a->timer - b->timer) < 0));
}

static size_t least_of(const struct mark *family, size_t count)
{
    _Static_assert(ARITY == 4, "a family is two pairs");
    if (LIKELY(count >= ARITY)) {
        size_t left = comes_before(&family[1], &family[0]);
        size_t right = 2 + comes_before(&family[3], &family[2]);
        return left + (right - left) * comes_before(&family[right], &family[left]);
    }
    size_t least = 0;
    for (size_t i = 1; i < count; i++)
        least = comes_before(&family[i], &family[least]) ? i : least;
    return least;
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

static struct mark renew_mark(struct tpool_timers *heap, int64_t deadline, tpool_timer timer)
{
    tpool_timer generation = ++chunk_of(heap, timer)->small[timer % CHUNK_ITEMS].generation;
    return (struct mark){ deadline, (timer & ~GENERATION_MASK) | generation << INDEX_BITS };
}

static void push_mark(struct tpool_timers *heap, int64_t deadline, tpool_timer timer)
{
    *deadline_of(heap, timer) = deadline;
    sift_up(heap, ROOT + heap->mark_count++, renew_mark(heap, deadline, timer));
}

/* Held timers keep their room, so that rearming cannot fail. */
static bool make_room_for_mark(struct tpool_timers *heap)
{
    return ROOT + heap->mark_count + heap->held < heap->marks.count * CHUNK_ITEMS ||
           add_chunk(&heap->marks, CHUNK_ITEMS * sizeof(struct mark));
}

/* The hole sinks to a leaf, and the new mark rises from there: it seldom rises far. */
static void replace_mark(struct tpool_timers *heap, size_t index, struct mark mark)
{
    size_t end = ROOT + heap->mark_count;
    struct mark *hole = mark_at(heap, index);
    for (size_t first; (first = (index - ROOT + 1) * ARITY) < end;) {
        struct mark *children = mark_at(heap, first);
        size_t below = (first - ROOT + 1) * ARITY;
        for (size_t i = below; i < MIN(below + ARITY * ARITY, end); i += ARITY)
            __builtin_prefetch(mark_at(heap, i));
        size_t least = least_of(children, end - first);
        *hole = children[least];
        hole = &children[least];
        index = first + least;
    }
    sift_up(heap, index, mark);
}

static void delete_mark(struct tpool_timers *heap, size_t index)
{
    size_t last = ROOT + --heap->mark_count;
    if (index != last)
        replace_mark(heap, index, *mark_at(heap, last));
}

/* Deletes a stale mark, or moves one to its timer's deadline. Returns whether it moved. */
static bool correct_mark(struct tpool_timers *heap, size_t index)
{
    const struct mark *mark = mark_at(heap, index);
    if (is_stale(heap, mark)) {
        delete_mark(heap, index);
        return false;
    }
    int64_t deadline = *deadline_of(heap, mark->timer);
    if (deadline == mark->deadline)
        return false;
    replace_mark(heap, index, renew_mark(heap, deadline, mark->timer));
    return true;
}

/* A sweep goes from the leaves, which are cheap to change. */
static void sweep(struct tpool_timers *heap, int marks, bool moves)
{
    heap->sweep_at = MIN(heap->sweep_at, heap->mark_count);
    for (; marks > 0 && heap->sweep_at > 0; marks--) {
        size_t index = ROOT + --heap->sweep_at;
        if (heap->sweep_at >= SWEEP_PREFETCH) {
            tpool_timer soon = mark_at(heap, index - SWEEP_PREFETCH)->timer;
            __builtin_prefetch(tag_of(heap, soon));
            __builtin_prefetch(&chunk_of(heap, soon)->small[soon % CHUNK_ITEMS]);
            if (moves)
                __builtin_prefetch(deadline_of(heap, soon));
        }
        if (moves)
            correct_mark(heap, index);
        else if (is_stale(heap, mark_at(heap, index)))
            delete_mark(heap, index);
    }
}

static void count_stale_mark(struct tpool_timers *heap)
{
    if (++heap->unswept < SWEEP_EVERY)
        return;
    heap->unswept = 0;
    if (heap->sweep_at == 0 && heap->mark_count > 2 * heap->pending)
        heap->sweep_at = heap->mark_count;
    sweep(heap, SWEEP_MARKS, false);
}

static bool add_slots(struct tpool_timers *heap)
{
    size_t first_index = heap->slots.count * CHUNK_ITEMS;
    struct slots *chunk = first_index < MAX_SLOTS ? add_chunk(&heap->slots, sizeof *chunk) : NULL;
    if (!chunk)
        return false;
    chunk->next_with_free = NULL;
    chunk->first_index = first_index;
    chunk->words_with_free = UINT32_MAX;
    memset(chunk->free, UCHAR_MAX, sizeof chunk->free);
    memset(chunk->tags, 0, sizeof chunk->tags);
    heap->with_free = chunk;
    return true;
}

static uint32_t take_slot(struct tpool_timers *heap)
{
    struct slots *chunk = heap->with_free;
    int word = __builtin_ctz(chunk->words_with_free), bit = __builtin_ctzll(chunk->free[word]);
    chunk->free[word] &= chunk->free[word] - 1;
    if (!chunk->free[word])
        chunk->words_with_free &= chunk->words_with_free - 1;
    if (!chunk->words_with_free)
        heap->with_free = chunk->next_with_free;
    return chunk->first_index + word * WORD_BITS + bit;
}

static void free_slot(struct tpool_timers *heap, tpool_timer timer)
{
    struct slots *chunk = chunk_of(heap, timer);
    size_t at = timer % CHUNK_ITEMS;
    if (!chunk->words_with_free) {
        chunk->next_with_free = heap->with_free;
        heap->with_free = chunk;
    }
    chunk->tags[at] = 0;
    chunk->free[at / WORD_BITS] |= UINT64_C(1) << at % WORD_BITS;
    chunk->words_with_free |= UINT32_C(1) << at / WORD_BITS;
}

tpool_timer tpool_heap_add(struct tpool_timers *heap, int64_t deadline, const struct entry *entry)
{
    if (!make_room_for_mark(heap) || (!heap->with_free && !add_slots(heap)))
        return 0;

    tpool_timer timer;
    do
        timer = ++heap->last_serial << SERIAL_SHIFT;
    while (tag_for(timer) == 0);
    timer |= take_slot(heap);

    struct slots *chunk = chunk_of(heap, timer);
    size_t at = timer % CHUNK_ITEMS;
    chunk->tags[at] = tag_for(timer) | (entry->fn ? 0 : TIMER_IS_JOB);
    chunk->small[at].thread = entry->thread;
    chunk->small[at].generation = 0;
    chunk->tasks[at].fn = entry->fn;
    chunk->tasks[at].arg = entry->arg;
    chunk->tasks[at].origin = entry->origin;
    push_mark(heap, deadline, timer);
    heap->pending++;
    return timer;
}

static inline unsigned status_of(const struct tpool_timers *heap, tpool_timer timer)
{
    if (tag_for(timer) == 0 || timer % MAX_SLOTS / CHUNK_ITEMS >= heap->slots.count ||
        (*tag_of(heap, timer) & ~TAG_FLAGS) != tag_for(timer))
        return 0;
    return TIMER_EXISTS | (*tag_of(heap, timer) & TAG_FLAGS);
}

unsigned tpool_heap_status(const struct tpool_timers *heap, tpool_timer timer)
{
    return status_of(heap, timer);
}

struct entry tpool_heap_entry(const struct tpool_timers *heap, tpool_timer timer)
{
    const struct slots *chunk = chunk_of(heap, timer);
    size_t at = timer % CHUNK_ITEMS;
    return (struct entry){ chunk->tasks[at].fn, chunk->tasks[at].arg, chunk->tasks[at].origin,
                           chunk->small[at].thread };
}

int64_t tpool_heap_deadline(const struct tpool_timers *heap, tpool_timer timer)
{
    return *deadline_of(heap, timer);
}

tpool_timer tpool_heap_next_pending(const struct tpool_timers *heap, size_t *index)
{
    while (heap->pending > 0 && *index < heap->slots.count * CHUNK_ITEMS) {
        size_t slot = (*index)++;
        uint32_t tag = *tag_of(heap, slot);
        if (tag && !(tag & TIMER_HELD))
            return (tpool_timer)(tag / (TAG_FLAGS + 1)) << SERIAL_SHIFT | slot;
    }
    return 0;
}

int64_t tpool_timers_next(struct tpool_timers *timers)
{
    if (timers->pending == 0)
        return TPOOL_FOREVER;
    const struct mark *top = mark_at(timers, ROOT);
    for (int i = 0; i < MAX_STALE_TOPS && !is_exact(timers, top); i++) {
        if (!correct_mark(timers, ROOT))
            continue;
        /* Where one timer has been put off, so have many, and they cost less to move in a sweep. */
        if (timers->sweep_at == 0)
            timers->sweep_at = timers->mark_count;
        sweep(timers, MARKS_PER_MOVE, true);
    }
    return top->deadline;
}

tpool_timer tpool_heap_first_due(struct tpool_timers *heap, int64_t now)
{
    if (heap->pending == 0 || tpool_timers_next(heap) > now)
        return 0;
    const struct mark *top = mark_at(heap, ROOT);
    return is_exact(heap, top) ? top->timer & ~GENERATION_MASK : 0;
}

void tpool_heap_hold_first(struct tpool_timers *heap)
{
    *tag_of(heap, mark_at(heap, ROOT)->timer) |= TIMER_HELD;
    delete_mark(heap, ROOT);
    heap->pending--;
    heap->held++;
}

void tpool_heap_rearm(struct tpool_timers *heap, tpool_timer timer, int64_t deadline)
{
    *tag_of(heap, timer) &= ~TIMER_HELD;
    heap->held--;
    heap->pending++;
    push_mark(heap, deadline, timer);
}

static NOINLINE int bring_forward(struct tpool_timers *heap, tpool_timer timer, int64_t deadline)
{
    if (!make_room_for_mark(heap))
        return -ENOMEM;
    push_mark(heap, deadline, timer);
    count_stale_mark(heap);
    return 0;
}

int tpool_timers_reset(struct tpool_timers *timers, tpool_timer timer, int64_t deadline)
{
    if (UNLIKELY((status_of(timers, timer) & ~TIMER_IS_JOB) != TIMER_EXISTS))
        return -ENOENT;
    int64_t *current = deadline_of(timers, timer);
    if (UNLIKELY(deadline < *current))
        return bring_forward(timers, timer, deadline);
    *current = deadline;
    return 0;
}

void tpool_heap_remove(struct tpool_timers *heap, tpool_timer timer)
{
    bool held = *tag_of(heap, timer) & TIMER_HELD;
    free_slot(heap, timer);
    if (held)
        heap->held--;
    else if (--heap->pending == 0)
        heap->mark_count = 0;
    else
        count_stale_mark(heap);
}

void tpool_heap_free(struct tpool_timers *heap)
{
    free_chunks(&heap->slots);
    free_chunks(&heap->marks);
}

/* The rest is for callers that bring their own thread and clock. */

int tpool_timers_create(struct tpool_timers **timers)
{
    struct tpool_timers *heap = calloc(1, sizeof *heap);
    if (!heap)
        return -ENOMEM;
    *timers = heap;
    return 0;
}

void tpool_timers_destroy(struct tpool_timers *timers)
{
    if (timers)
        tpool_heap_free(timers);
    free(timers);
}

/* An entry carries the callback as a task's type. Casts between the two go by way of this one. */
typedef void any_fn(void);

int tpool_timers_add(struct tpool_timers *timers, int64_t deadline, tpool_timer_fn *fn, void *arg,
                     tpool_timer *timer)
{
    if (!fn)
        return -EINVAL;
    struct entry entry = { .fn = (tpool_fn *)(any_fn *)fn, .arg = arg };
    tpool_timer added = tpool_heap_add(timers, deadline, &entry);
    if (!added)
        return -ENOMEM;
    if (timer)
        *timer = added;
    return 0;
}

bool tpool_timers_cancel(struct tpool_timers *timers, tpool_timer timer)
{
    if (!tpool_heap_status(timers, timer))
        return false;
    tpool_heap_remove(timers, timer);
    return true;
}

size_t tpool_timers_count(const struct tpool_timers *timers)
{
    return timers->pending;
}

size_t tpool_timers_run(struct tpool_timers *timers, int64_t now, size_t limit)
{
    size_t fired = 0;
    while (fired < limit && timers->pending > 0 && tpool_timers_next(timers) <= now) {
        tpool_timer timer = tpool_heap_first_due(timers, now);
        if (!timer)
            continue;
        struct entry due = tpool_heap_entry(timers, timer);
        tpool_heap_hold_first(timers);
        tpool_heap_remove(timers, timer);
        ((tpool_timer_fn *)(any_fn *)due.fn)(due.arg);
        fired++;
    }
    return fired;
}
