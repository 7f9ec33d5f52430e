/* Which parked worker waits for the next timer. All but the last function need the lock.
 *
 * The watcher sleeps until that timer is due and runs it itself, which saves a second wake-up.
 * While it runs, another worker must watch. Waking one each time is too dear when timers are
 * dense, so then a backup sleeps a little longer than the watcher, and the watcher wakes for a
 * batch of timers rather than for each.
 *
 * With no watcher, busy workers look at the clock between tasks. */
#include "pool.h"

#define BACKUP_DELAY TPOOL_MSEC
#define BATCH_TIME (61 * TPOOL_USEC)

/* Several ticks of any kernel. */
#define FAR_AWAY (50 * TPOOL_MSEC)
/* While this many tasks take less than this time, one look does for them all. */
enum { TINY_TASKS = 16 };
#define TINY_TASKS_TIME (10 * TPOOL_USEC)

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

bool tpool_watch_is_kept(struct tpool *pool)
{
    return pool->watcher && pool->watcher->wakes_at <= watch_time(pool, pool->next_due);
}

/* With timers pending and a worker parked: the one to wake, if none would wake in time. */
struct tpool_worker *tpool_watch_needs(struct tpool *pool)
{
    if (pool->watcher)
        return tpool_watch_is_kept(pool) ? NULL : pool->watcher;
    if (pool->backup && pool->backup->wakes_at <= time_after(pool->next_due, BACKUP_DELAY))
        return NULL;
    return worker_in_queue(pool->parked.previous);
}

/* Reading the time costs more than a tiny task does, and reading the tick much less. If long tasks
 * follow tiny ones, a timer may be late by a tick. */
bool tpool_watch_look(struct clock_look *look, int64_t due)
{
    long tick = tpool_tick();
    if (tick == look->tick && due == look->due && look->skips-- > 0)
        return false;
    int64_t now = tpool_now();
    bool tiny = now < due && now - look->time < TINY_TASKS_TIME;
    *look = (struct clock_look){ now, due, tick, tiny ? TINY_TASKS : 0 };
    if (due - now > FAR_AWAY)
        look->skips = UINT_MAX;
    return now >= due;
}
