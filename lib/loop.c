/* Parallel loops.
 *
 * The pieces are dealt into one share for each thread that may take part. A thread claims pieces
 * from its own share and then from the others, so one that comes late or never holds nobody up, and
 * from loop to loop each tends to get the same data. The caller is the first, and forks helpers. */
#include "pool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GRAINS_PER_THREAD = 8, MAX_SHARES = 32, MAX_HELPERS = 15 };
_Static_assert(TPOOL_MAX_THREADS >> MAX_HELPERS == 0, "each helper halves the threads to find");

/* Of many small pieces, a few are claimed at once. */
enum { MAX_CLAIM = 16, CLAIMS_PER_SHARE = 64 };

/* A grain that the library picks is cut further, into this many pieces. They run in one call until
 * threads meet at the end of a share, where smaller calls let them finish together. */
enum { PIECES_PER_GRAIN = 4 };

struct share {
    _Alignas(CACHE_LINE) atomic_size_t next; /* a piece's number */
    size_t first, end;
};

struct loop {
    _Alignas(CACHE_LINE) tpool_range_fn *body;
    void *arg;
    size_t begin, end, grain;
    bool joins_pieces;
    unsigned share_count;
    atomic_int code; /* of the first piece to fail */
    struct share shares[MAX_SHARES];
    char message[TPOOL_MESSAGE_SIZE];
};

/* The threads from `first` on. Whoever runs this is the first, and finds the others. */
struct helper {
    _Alignas(CACHE_LINE) struct tpool_subtask fork;
    struct loop *loop;
    unsigned first, count;
};

struct participant {
    struct loop *loop;
    struct run *run;
    unsigned helper_count;
    struct helper helpers[MAX_HELPERS];
};

static size_t divide_up(size_t count, size_t by)
{
    return count / by + (count % by != 0);
}

static void fail(struct loop *loop, const struct run *run, int code)
{
    int none = 0;
    if (atomic_compare_exchange_strong(&loop->code, &none, code))
        snprintf(loop->message, sizeof loop->message, "%s", run->message);
}

/* False once the loop has failed. */
static bool run_pieces(struct loop *loop, struct run *run, size_t first, size_t count)
{
    if (load_relaxed(&loop->code))
        return false;
    size_t begin = loop->begin + first * loop->grain;
    size_t end = begin + MIN(count * loop->grain, loop->end - begin);
    run->message[0] = '\0';
    int code = tpool_stop_requested() ? -ECANCELED : loop->body(begin, end, loop->arg);
    if (code)
        fail(loop, run, code);
    return !code;
}

static size_t claim_size(const struct loop *loop, size_t left, bool is_alone)
{
    if (!loop->joins_pieces)
        return MIN(left / CLAIMS_PER_SHARE + 1, MAX_CLAIM);
    return MIN(is_alone ? left : divide_up(left, 2), PIECES_PER_GRAIN);
}

/* False once the loop has failed. */
static bool run_share(struct loop *loop, struct run *run, struct share *share)
{
    bool is_alone = true;
    for (size_t next, expected = share->first; (next = load_relaxed(&share->next)) < share->end;) {
        is_alone &= next == expected;
        size_t claim = claim_size(loop, share->end - next, is_alone);
        if (!atomic_compare_exchange_weak(&share->next, &next, next + claim))
            continue;
        size_t step = loop->joins_pieces ? claim : 1;
        for (expected = next + claim; next < expected; next += step)
            if (!run_pieces(loop, run, next, step))
                return false;
    }
    return true;
}

static void run_shares(struct loop *loop, struct run *run, unsigned first)
{
    for (unsigned i = 0; i < loop->share_count; i++)
        if (!run_share(loop, run, &loop->shares[(first + i) % loop->share_count]))
            return;
}

/* Every piece has been claimed by now, so a helper that has not begun has nothing to do. */
static void recall_helpers(struct participant *participant)
{
    while (participant->helper_count > 0)
        tpool_fork_recall(&participant->helpers[--participant->helper_count].fork);
}

static void abandon_participant(void *arg)
{
    struct participant *participant = arg;
    fail(participant->loop, participant->run, tpool_run_exited(participant->run));
    recall_helpers(participant);
    if (participant->run->guest)
        tpool_run_leave_pool(participant->run);
}

static tpool_fn help;

static void fork_helpers(struct participant *participant, unsigned first, unsigned count)
{
    for (participant->helper_count = 0; count > 1; count -= count / 2) {
        struct helper *helper = &participant->helpers[participant->helper_count++];
        helper->loop = participant->loop;
        helper->first = first + count - count / 2;
        helper->count = count / 2;
        tpool_fork(&helper->fork, help, helper);
    }
}

static int help(void *arg)
{
    const struct helper *self = arg;
    struct participant participant;
    participant.loop = self->loop;
    participant.run = tpool_current_run;
    fork_helpers(&participant, self->first, self->count);
    pthread_cleanup_push(abandon_participant, &participant);
    run_shares(participant.loop, participant.run, self->first);
    pthread_cleanup_pop(false);
    recall_helpers(&participant);
    return 0;
}

static size_t choose_grain(struct tpool *pool, size_t length, size_t grain)
{
    return grain ? grain : divide_up(length, (size_t)GRAINS_PER_THREAD * pool_width(pool));
}

/* Returns how many threads can take part. */
static unsigned deal(struct loop *loop, struct tpool *pool)
{
    size_t pieces = divide_up(loop->end - loop->begin, loop->grain);
    unsigned threads = pool->stepped ? 1 : MIN(pool_width(pool), pieces);
    unsigned shares = loop->share_count = MIN(threads, MAX_SHARES);
    size_t each = pieces / shares, extra = pieces % shares, next = 0;
    for (unsigned i = 0; i < shares; i++) {
        atomic_init(&loop->shares[i].next, next);
        loop->shares[i].first = next;
        loop->shares[i].end = next += each + (i < extra);
    }
    return threads;
}

int tpool_parallel_for(struct tpool *pool, size_t begin, size_t end, size_t grain,
                       tpool_range_fn *body, void *arg)
{
    if (!body)
        return -EINVAL;
    if (begin >= end)
        return 0;
    bool nested = tpool_current_run && tpool_current_run->root->pool == pool;
    if (pool_state(pool) != POOL_RUNNING && !nested && !pool->stepped)
        return -ESHUTDOWN;

    struct loop loop;
    loop.body = body;
    loop.arg = arg;
    loop.begin = begin;
    loop.end = end;
    loop.joins_pieces = grain == 0;
    loop.grain = grain ? grain : divide_up(choose_grain(pool, end - begin, 0), PIECES_PER_GRAIN);
    atomic_init(&loop.code, 0);
    struct helper caller = { .loop = &loop, .count = deal(&loop, pool) };

    struct run run;
    tpool_run_enter_pool(&run, pool, false);
    if (nested)
        run.root = run.outer->root;
    help(&caller);
    tpool_run_leave_pool(&run);

    int code = load_relaxed(&loop.code);
    if (!code)
        return 0;
    return tpool_fail(code, "%s",
                      *loop.message ? loop.message : tpool_standard_message(TPOOL_FAILED, code));
}

/* A reduction is a loop over blocks of pieces, each with a partial value of its own. */
enum { MAX_BLOCKS = 256 };

struct reduction {
    tpool_fold_fn *fold;
    void *arg;
    size_t begin, end, grain, block_length;
    const void *identity;
    size_t size, stride;
    char *partials;
    atomic_bool failed;
};

static int fold_block(size_t block, size_t next_block, void *arg)
{
    (void)next_block;
    struct reduction *reduction = arg;
    void *partial = memcpy(reduction->partials + block * reduction->stride, reduction->identity,
                           reduction->size);
    size_t begin = reduction->begin + block * reduction->block_length;
    size_t end = begin + MIN(reduction->block_length, reduction->end - begin);
    for (size_t length; begin < end && !load_relaxed(&reduction->failed); begin += length) {
        length = MIN(reduction->grain, end - begin);
        int code = tpool_stop_requested()
                       ? -ECANCELED
                       : reduction->fold(begin, begin + length, partial, reduction->arg);
        if (code) {
            store_relaxed(&reduction->failed, true);
            return code;
        }
    }
    return 0;
}

int tpool_parallel_reduce(struct tpool *pool, size_t begin, size_t end, size_t grain,
                          tpool_fold_fn *fold, tpool_merge_fn *merge, void *arg, void *value,
                          size_t size)
{
    if (!fold || !merge || !value || size == 0 || size > SIZE_MAX / 2 / MAX_BLOCKS)
        return -EINVAL;
    if (begin >= end)
        return 0;
    struct reduction reduction = {
        .fold = fold, .arg = arg, .begin = begin, .end = end, .identity = value, .size = size
    };
    reduction.grain = choose_grain(pool, end - begin, grain);
    size_t share_of_range = divide_up(end - begin, MAX_BLOCKS);
    reduction.block_length = divide_up(share_of_range, reduction.grain) * reduction.grain;
    reduction.stride = divide_up(size, CACHE_LINE) * CACHE_LINE;

    size_t blocks = divide_up(end - begin, reduction.block_length);
    reduction.partials = aligned_alloc(CACHE_LINE, blocks * reduction.stride);
    if (!reduction.partials)
        return -ENOMEM;

    int r;
    pthread_cleanup_push(free, reduction.partials);
    r = tpool_parallel_for(pool, 0, blocks, 1, fold_block, &reduction);
    for (size_t i = 0; r == 0 && i < blocks; i++)
        merge(value, reduction.partials + i * reduction.stride, arg);
    pthread_cleanup_pop(true);
    return r;
}
