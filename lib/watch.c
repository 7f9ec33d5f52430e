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
/* Tasks that are shorter on average share one read of the tick, and one of the time. */
#define TINY_TASK 250
#define SHORT_TASK (2 * TPOOL_USEC)
enum { TINY_TASKS_PER_TICK_READ = 32, TICK_READS_PER_CLOCK_READ = 4 };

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

/* Reading the time costs more than a tiny task does, and reading the tick about as much. So when
 * long tasks follow a run of tiny ones, a timer may wait for a tick, or for
 * TINY_TASKS_PER_TICK_READ of them. */
bool tpool_watch_is_due(struct clock_check *check, int64_t due)
{
    long tick = tpool_tick();
    check->tasks += check->stride;
    if (tick != check->tick || due != check->due || check->until_time-- == 0) {
        int64_t now = tpool_now(), each = (now - check->time) / (int64_t)MAX(check->tasks, 1);
        *check = (struct clock_check){ .time = now, .due = due, .tick = tick, .stride = 1 };
        if (now >= due)
            return true;
        check->stride = each < TINY_TASK ? TINY_TASKS_PER_TICK_READ : 1;
        check->until_time = due - now > FAR_AWAY ? UINT_MAX
                            : each < SHORT_TASK  ? TICK_READS_PER_CLOCK_READ
                                                 : 0;
    }
    check->until_tick = check->stride - 1;
    return false;
}
