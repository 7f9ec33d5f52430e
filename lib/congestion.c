/* How a submitter stands back from a queue that it keeps full. Everything here needs the lock. */
#include "pool.h"

enum { NEARLY_FULL = 4, QUICK_TASKS = 8, TASKS_PER_PAUSE = 8, MAX_PAUSES = 96 };

/* A sleep overshoots by some 80 us, so a shorter one could let the queue run dry. */
#define SHORTEST_REST (100 * TPOOL_USEC)
#define LONGEST_REST (500 * TPOOL_USEC)

unsigned tpool_congestion_pauses(struct tpool *pool)
{
    struct load load = pool_load(pool);
    if (pool_free_places(pool, &load) >= load.waiting / NEARLY_FULL)
        return 0;
    /* Slow workers lose little to a look, and the submitter does better to find the queue full. */
    bool quick = ring_distance(pool->congestion.head, load.head) >= QUICK_TASKS;
    pool->congestion.head = load.head;
    return quick ? MIN(load.waiting / TASKS_PER_PAUSE, MAX_PAUSES) : 0;
}

int64_t tpool_congestion_rest(struct tpool *pool)
{
    struct congestion *sample = &pool->congestion;
    struct load load = pool_load(pool);
    uint64_t starts = pool_runs_begun(pool, &load);
    int64_t now = tpool_now(), elapsed = now - sample->since;
    uint64_t gone = starts - sample->starts;

    /* If a whole queue has gone, the workers are quick, or were idle for some of that time. */
    bool telling = gone < load.waiting;
    if (telling && elapsed < SHORTEST_REST / 2)
        return 0;
    sample->since = now;
    sample->starts = starts;
    if (!telling || gone == 0)
        return 0;

    int64_t half_drained = MIN(elapsed, TPOOL_SEC) / (int64_t)gone * (int64_t)(load.waiting / 2);
    /* A short sample may show only that a worker lost its CPU, so rests lengthen by steps. */
    int64_t rest = MIN(MIN(half_drained, 2 * elapsed), LONGEST_REST);
    return rest < SHORTEST_REST ? 0 : rest;
}
