/* Workers join, take work, park, expire and leave by these rules, threaded or stepped.
 * Everything here needs the lock. */
#include "pool.h"

#include <stdio.h>
#include <stdlib.h>

void tpool_worker_set_role(struct tpool_worker *worker, enum role role)
{
    if (role != worker->role)
        atomic_fetch_add(&worker->pool->ring.head, (uint64_t)role - worker->role);
    worker->role = role;
}

void tpool_worker_set_away(struct tpool_worker *worker, bool away)
{
    worker->pool->away_count += away - worker->away;
    worker->away = away;
    tpool_worker_set_role(worker, away ? ROLE_RUNNER : ROLE_SEARCHER);
}

static struct tpool_worker *new_worker(struct tpool *pool, const struct entry *first)
{
    struct tpool_worker *worker = calloc(1, sizeof *worker);
    if (!worker)
        return NULL;
    worker->pool = worker->run.pool = pool;
    worker->run.worker = worker;
    worker->run.root = &worker->run;
    worker->factory = pool->factory;
    worker->number = pool->last_number + 1;
    worker->serial = pool->last_serial;
    snprintf(worker->name, sizeof worker->name, "%s-%u", pool->factory.name, worker->number);
    list_init(&worker->queue);
    if (first)
        worker->work.entry = *first;
    return worker;
}

int tpool_worker_add(struct tpool *pool, const struct entry *first)
{
    struct tpool_worker *worker = new_worker(pool, first);
    if (!worker)
        return -ENOMEM;
    worker->away = !first && !pool->stepped;

    if (pool->stepped && first) {
        list_append(&pool->starters, &worker->queue);
    } else if (pool->stepped) {
        tpool_worker_park(worker, pool_now(pool));
    } else if (tpool_thread_start(worker) < 0) {
        free(worker);
        return -ECHILD;
    }
    list_append(&pool->workers, &worker->member);
    pool->starts += first != NULL;
    pool->away_count += !first && !pool->stepped;
    pool->last_number++;
    pool->worker_count++;
    pool->largest_count = MAX(pool->largest_count, pool->worker_count);
    return 0;
}

/* Starts the threads that the waiting tasks would have started, had they come now. */
void tpool_workers_add_for_queue(struct tpool *pool)
{
    unsigned limit = pool->settings.grow_first ? pool->settings.max : pool->settings.core;
    while (pool_can_grow(pool) && pool->worker_count < limit && pool_state(pool) < POOL_STOPPING) {
        struct load load = pool_load(pool);
        if (load.waiting <= load.takers || tpool_worker_add(pool, NULL) < 0)
            return;
    }
}

/* A stepped worker is freed here, and a threaded one by its thread. */
void tpool_worker_remove(struct tpool_worker *worker)
{
    if (!list_is_empty(&worker->queue))
        tpool_worker_unpark(worker);
    tpool_worker_set_role(worker, ROLE_RUNNER);
    list_remove(&worker->member);
    worker->pool->worker_count--;
    worker->pool->starts += load_relaxed(&worker->extra_runs);
    worker->pool->outdated_count -= worker->outdated;
    if (worker->pool->stepped)
        free(worker);
}

/* Swaps a worker that has no task for a new one. False if it has to go on instead. */
bool tpool_worker_replace(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    unsigned largest = pool->largest_count;
    pool->outdated_count -= worker->outdated;
    worker->outdated = false;
    if (tpool_worker_add(pool, NULL) < 0)
        return false;
    tpool_worker_remove(worker);
    pool->largest_count = largest;
    return true;
}

void tpool_worker_park(struct tpool_worker *worker, int64_t now)
{
    if (!worker->has_parked)
        worker->idle_since = now;
    worker->has_parked = true;
    store_relaxed(&worker->awake, 0);
    list_append(&worker->pool->parked, &worker->queue);
    atomic_fetch_add(&worker->pool->parked_count, 1);
    tpool_worker_set_role(worker, ROLE_RUNNER);
}

void tpool_worker_unpark(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    if (pool->watcher == worker)
        pool->watcher = NULL;
    if (pool->backup == worker)
        pool->backup = NULL;
    list_remove(&worker->queue);
    tpool_worker_set_role(worker, ROLE_SEARCHER);
    atomic_fetch_sub(&pool->parked_count, 1);
    store_release(&worker->awake, 1);
}

/* Has each parked worker work out anew how long it may sleep. */
void tpool_workers_wake_all(struct tpool *pool)
{
    while (!pool->stepped && !list_is_empty(&pool->parked)) {
        struct tpool_worker *worker = worker_in_queue(pool->parked.next);
        tpool_worker_unpark(worker);
        tpool_futex_wake(&worker->awake, 1);
    }
}

void tpool_workers_restart_keep_alive(struct tpool *pool)
{
    int64_t now = pool_now(pool);
    for (struct link *link = pool->parked.next; link != &pool->parked; link = link->next)
        worker_in_queue(link)->idle_since = now;
    tpool_workers_wake_all(pool);
}

/* Timers and the queue take turns, so that neither starves the other. */
static bool take_task(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    struct work *work = &worker->work;
    return !pool->paused && (tpool_schedule_take(pool, work, worker->fired_last) ||
                             tpool_queue_take(pool, &work->entry));
}

bool tpool_worker_take(struct tpool_worker *worker)
{
    worker->work.timer = 0;
    enum role role = take_task(worker)     ? ROLE_RUNNER
                     : tpool_steal(worker) ? ROLE_THIEF
                                           : ROLE_SEARCHER;
    if (role != ROLE_SEARCHER) {
        worker->fired_last = worker->work.timer != 0;
        worker->has_parked = false;
    }
    tpool_worker_set_role(worker, role);
    return role != ROLE_SEARCHER;
}

/* When this idle worker's keep-alive ends. */
int64_t tpool_worker_expiry(struct tpool_worker *worker, const struct load *load, int64_t now)
{
    struct tpool *pool = worker->pool;
    if (!pool->settings.core_timeout && pool->worker_count <= pool->settings.core)
        return TPOOL_FOREVER;
    if (load->idle <= load->waiting + (pool->timers.pending > 0)) {
        pool->expiry_deferred = true;
        return TPOOL_FOREVER;
    }
    return time_after(worker->has_parked ? worker->idle_since : now, pool->settings.keep_alive);
}

/* True at most once for each arming: the caller must then call the room hook, after unlocking. */
bool tpool_room_hook_is_due(struct tpool *pool)
{
    if (LIKELY(!pool->room_armed))
        return false;
    struct load load = pool_load(pool);
    pool->room_armed = !pool_has_room(pool, &load);
    return !pool->room_armed;
}

/* Stepped workers cannot wake to be dismissed, so it is done for them. */
void tpool_workers_remove_surplus(struct tpool *pool)
{
    while (!list_is_empty(&pool->parked)) {
        struct load load = pool_load(pool);
        if (!idle_worker_must_exit(pool, &load))
            return;
        tpool_worker_remove(worker_in_queue(pool->parked.previous));
    }
}
