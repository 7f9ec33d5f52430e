/* Changing a pool while it runs. */
#include "pool.h"

#include <string.h>

bool tpool_settings_are_valid(const struct tpool_settings *settings)
{
    bool sized = settings->queue == TPOOL_QUEUE_BOUNDED || settings->queue == TPOOL_QUEUE_PRIORITY;
    return settings->max >= MAX(settings->core, 1) && settings->max <= TPOOL_MAX_THREADS &&
           settings->keep_alive >= (settings->core_timeout ? 1 : 0) &&
           (unsigned)settings->queue <= TPOOL_QUEUE_PRIORITY &&
           (!sized || settings->queue_size > 0) && (unsigned)settings->policy <= TPOOL_BLOCK &&
           !(settings->policy == TPOOL_DISCARD_OLDEST && settings->queue == TPOOL_QUEUE_DIRECT) &&
           settings->block_timeout >= 0 && RESERVED_IS_ZERO(settings);
}

void tpool_settings_set(struct tpool *pool, const struct tpool_settings *settings)
{
    unsigned useful = MAX(settings->core, pool->cpu_count);
    pool->settings = *settings;
    store_relaxed(&pool->width, MIN(useful, settings->max));
}

static bool expires_sooner(const struct tpool_settings *new, const struct tpool_settings *old)
{
    return new->core < old->core || new->keep_alive < old->keep_alive ||
           new->core_timeout > old->core_timeout;
}

static int apply(struct tpool *pool, const struct tpool_settings *settings)
{
    if (!tpool_settings_are_valid(settings))
        return -EINVAL;
    bool to_priority = settings->queue == TPOOL_QUEUE_PRIORITY;
    if (to_priority != (pool->settings.queue == TPOOL_QUEUE_PRIORITY) &&
        tpool_queue_reorder(pool, to_priority) < 0)
        return -ENOMEM;

    if (expires_sooner(settings, &pool->settings))
        tpool_workers_restart_keep_alive(pool);
    tpool_settings_set(pool, settings);
    tpool_workers_add_for_queue(pool);
    return 0;
}

static struct tpool_settings begin_change(struct tpool *pool)
{
    pool_lock(pool);
    return pool->settings;
}

static int commit_change(struct tpool *pool, const struct tpool_settings *settings)
{
    int r = apply(pool, settings);
    tpool_pool_unlock(pool);
    return r;
}

struct tpool_settings tpool_get_settings(struct tpool *pool)
{
    pool_notice_fork(pool);
    lock_acquire(&pool->lock);
    struct tpool_settings settings = pool->settings;
    lock_release(&pool->lock);
    return settings;
}

int tpool_configure(struct tpool *pool, const struct tpool_settings *settings)
{
    pool_lock(pool);
    return commit_change(pool, settings);
}

int tpool_set_core(struct tpool *pool, unsigned core)
{
    struct tpool_settings settings = begin_change(pool);
    settings.core = core;
    return commit_change(pool, &settings);
}

int tpool_set_max(struct tpool *pool, unsigned max)
{
    struct tpool_settings settings = begin_change(pool);
    settings.max = max;
    return commit_change(pool, &settings);
}

int tpool_set_keep_alive(struct tpool *pool, int64_t keep_alive, bool core_timeout)
{
    struct tpool_settings settings = begin_change(pool);
    settings.keep_alive = keep_alive;
    settings.core_timeout = core_timeout;
    return commit_change(pool, &settings);
}

int tpool_set_queue(struct tpool *pool, enum tpool_queue queue, size_t queue_size)
{
    struct tpool_settings settings = begin_change(pool);
    settings.queue = queue;
    settings.queue_size = queue_size;
    return commit_change(pool, &settings);
}

int tpool_set_policy(struct tpool *pool, enum tpool_policy policy, int64_t block_timeout)
{
    struct tpool_settings settings = begin_change(pool);
    settings.policy = policy;
    settings.block_timeout = block_timeout;
    return commit_change(pool, &settings);
}

/* Stepped workers cannot wake to replace themselves, so it is done for the idle ones. */
static void replace_parked(struct tpool *pool)
{
    for (unsigned left = load_relaxed(&pool->parked_count); left > 0; left--)
        if (!tpool_worker_replace(worker_in_queue(pool->parked.next)))
            return;
}

int tpool_set_threads(struct tpool *pool, const struct tpool_threads *threads)
{
    struct factory factory;
    if (tpool_factory_init(&factory, threads) < 0)
        return -EINVAL;

    pool_lock(pool);
    if (strcmp(factory.name, pool->factory.name) != 0)
        pool->last_number = 0;
    pool->factory = factory;
    for (struct link *link = pool->workers.next; link != &pool->workers; link = link->next)
        worker_in_pool(link)->outdated = true;
    pool->outdated_count = pool->worker_count;
    if (pool->stepped)
        replace_parked(pool);
    else
        tpool_workers_wake_all(pool);
    tpool_pool_unlock(pool);
    return 0;
}

void tpool_pause(struct tpool *pool)
{
    pool_lock(pool);
    pool->paused = pool_state(pool) == POOL_RUNNING;
    tpool_pool_unlock(pool);
}

void tpool_resume(struct tpool *pool)
{
    pool_lock(pool);
    pool->paused = false;
    tpool_workers_add_for_queue(pool);
    tpool_pool_unlock(pool);
}

int tpool_prestart(struct tpool *pool)
{
    int started = 0, r = 0;
    pool_lock(pool);
    while (pool_state(pool) == POOL_RUNNING && pool->worker_count < pool->settings.core &&
           (r = tpool_worker_add(pool, NULL)) == 0)
        started++;
    tpool_pool_unlock(pool);
    return r < 0 && started == 0 ? -ECHILD : started;
}
