/* Which parked worker waits for the next timer. Everything here needs the lock.
 *
 * The watcher sleeps until that timer is due and runs it itself, which saves a second wake-up.
 * While it runs, another worker must watch. Waking one each time is too dear when timers are
 * dense, so then a backup sleeps a little longer than the watcher, and the watcher wakes for a
 * batch of timers rather than for each. */
#include "pool.h"

#define BACKUP_DELAY TPOOL_MSEC
#define BATCH_TIME (61 * TPOOL_USEC)

static int64_t watch_time(struct tpool *pool, int64_t due)
{
    return MAX(due, pool->batch_end);
}

/* For a worker that is parking: returns when it must wake for the timers' sake. */
int64_t tpool_watch_assign(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    if (pool->timers.pending == 0 || pool->paused)
        return TPOOL_FOREVER;

    int64_t due = tpool_timers_next(&pool->timers);
    if (!pool->watcher) {
        pool->watcher = worker;
        pool->batch_end = time_after(pool->last_fired, BATCH_TIME);
        return watch_time(pool, due);
    }
    if (!pool->backup && pool->timers.pending > 1 &&
        due < time_after(pool->last_fired, BACKUP_DELAY)) {
        pool->backup = worker;
        return time_after(due, BACKUP_DELAY);
    }
    return TPOOL_FOREVER;
}

/* With timers pending and every idle worker parked: the one to wake, if none would wake in time. */
struct tpool_worker *tpool_watch_needs(struct tpool *pool)
{
    int64_t due = tpool_timers_next(&pool->timers);
    if (pool->watcher)
        return pool->watcher->wakes_at > watch_time(pool, due) ? pool->watcher : NULL;
    if (pool->backup && pool->backup->wakes_at <= time_after(due, BACKUP_DELAY))
        return NULL;
    return worker_in_queue(pool->parked.previous);
}
