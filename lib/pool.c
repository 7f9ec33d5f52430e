/* Presets, creation, destruction and statistics. */
#include "pool.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Static_assert(sizeof(struct tpool_future) <= DEPOT_BLOCK_SIZE, "a job fits in a block");

enum { PRESET_QUEUE_SIZE = 1024, CACHED_MAX = 256 };

static unsigned cpu_count(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        return CPU_COUNT(&cpus);
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return MAX(online, 1);
}

struct tpool_config tpool_fixed(unsigned threads)
{
    if (threads == 0)
        threads = cpu_count();
    struct tpool_settings settings = {
        .core = threads,
        .max = threads,
        .keep_alive = 60 * TPOOL_SEC,
        .queue_size = PRESET_QUEUE_SIZE,
    };
    return (struct tpool_config){ .settings = settings };
}

struct tpool_config tpool_single(void)
{
    return tpool_fixed(1);
}

struct tpool_config tpool_cached(void)
{
    struct tpool_config config = tpool_fixed(CACHED_MAX);
    config.settings.core = 0;
    config.settings.queue = TPOOL_QUEUE_DIRECT;
    return config;
}

struct tpool_config tpool_scheduled(unsigned threads)
{
    return tpool_fixed(threads);
}

struct tpool_config tpool_single_scheduled(void)
{
    return tpool_fixed(1);
}

struct tpool_config tpool_work_stealing(unsigned threads)
{
    return tpool_fixed(threads);
}

int tpool_create(const struct tpool_config *config, struct tpool **pool)
{
    struct factory factory;
    if (!tpool_settings_are_valid(&config->settings) || (config->clock && !config->stepped) ||
        tpool_factory_init(&factory, &config->threads) < 0)
        return -EINVAL;
    struct tpool *created = aligned_alloc(_Alignof(struct tpool), sizeof *created);
    struct depot *depot = created ? tpool_depot_create(created) : NULL;
    if (!depot) {
        free(created);
        return -ENOMEM;
    }

    memset(created, 0, sizeof *created);
    created->depot = depot;
    created->settings = config->settings;
    created->factory = factory;
    created->hooks = config->hooks;
    created->context = config->context;
    created->stepped = config->stepped;
    created->clock = config->clock;
    tpool_inheritance_init(&created->inherited);
    list_init(&created->workers);
    list_init(&created->parked);
    list_init(&created->starters);
    list_init(&created->joiners);
    tpool_refresh_thread_id(); /* this may be the child of a fork() */
    *pool = created;
    return 0;
}

int tpool_destroy(struct tpool *pool)
{
    if (!pool)
        return 0;
    if (pool_is_mine(pool))
        return -EDEADLK;
    if (pool->stepped) {
        tpool_shutdown_now(pool, NULL, NULL);
        tpool_step_abandon(pool);
    }
    tpool_shutdown(pool);
    tpool_await(pool, TPOOL_FOREVER);

    if (pool->has_exited)
        pthread_join(pool->last_exited, NULL);
    tpool_ring_free(&pool->ring);
    tpool_heap_free(&pool->timers);
    tpool_depot_close(pool->depot);
    free(pool);
    return 0;
}

struct tpool_stats tpool_get_stats(struct tpool *pool)
{
    pool_lock(pool);
    struct load load = pool_load(pool);
    unsigned running = pool->worker_count - load.idle;
    unsigned handed = MIN(load.takers, load.waiting);
    struct tpool_stats stats = {
        .pool_size = pool->worker_count - load.leaving,
        .largest_pool_size = pool->largest_count,
        .active = running + handed,
        .queued = load.waiting - handed,
        .scheduled = pool->timers.pending + pool->timers.held,
        .completed = pool_runs_begun(pool, &load) - running,
        .rejected = pool->rejected,
        .paused = pool->paused,
    };
    tpool_pool_unlock(pool);
    stats.tasks = stats.completed + stats.active + stats.queued;
    return stats;
}
