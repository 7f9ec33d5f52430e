/* Presets, creation, destruction and statistics. */
#include "pool.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

_Static_assert(sizeof(struct tpool_future) <= ALLOCATOR_BLOCK_SIZE, "a job fits in a block");

enum { PRESET_QUEUE_SIZE = 1024, CACHED_MAX = 256 };

int tpool_version(void)
{
    return TPOOL_VERSION;
}

static unsigned cpu_count(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        return CPU_COUNT(&cpus);
    long online = sysconf(_SC_NPROCESSORS_ONLN); /* more than a cpu_set_t holds */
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
    struct tpool_config config = tpool_fixed(threads);
    config.settings.keep_local = true;
    return config;
}

/* A pool with threads has whole pages, which the kernel wipes in a forked child. So the child finds
 * out without a system call on any fast path, and inherits no lock that is held. */
static size_t pool_alignment(bool stepped)
{
    return stepped ? _Alignof(struct tpool) : (size_t)sysconf(_SC_PAGESIZE);
}

static size_t pool_bytes(bool stepped)
{
    size_t alignment = pool_alignment(stepped);
    return (sizeof(struct tpool) + alignment - 1) / alignment * alignment;
}

static void init(struct tpool *pool, const struct tpool_settings *settings, enum pool_state state)
{
    tpool_settings_set(pool, settings);
    pool->next_due = TPOOL_FOREVER;
    pool->time_seen = INT64_MIN;
    atomic_init(&pool->unwatched_due, TPOOL_FOREVER);
    list_init(&pool->workers);
    list_init(&pool->parked);
    list_init(&pool->starters);
    list_init(&pool->sleepers);
    list_init(&pool->followers);
    list_init(&pool->pollers);
    tpool_refresh_thread_id(); /* this may be the child of a fork() */
    atomic_store(&pool->state, state);
}

void tpool_pool_repair(struct tpool *pool)
{
    struct tpool_config config = tpool_single();
    pool->forked = true;
    pool->allocator = tpool_allocator_create(pool);
    init(pool, &config.settings, POOL_TERMINATED);
}

int tpool_create(const struct tpool_config *config, struct tpool **pool)
{
    struct factory factory;
    bool stepped = config->stepped;
    if (!tpool_settings_are_valid(&config->settings) || (config->clock && !stepped) ||
        !RESERVED_IS_ZERO(config) || !RESERVED_IS_ZERO(&config->hooks) ||
        tpool_factory_init(&factory, &config->threads) < 0)
        return -EINVAL;
    struct tpool *created = aligned_alloc(pool_alignment(stepped), pool_bytes(stepped));
    struct allocator *allocator = created ? tpool_allocator_create(created) : NULL;
    if (!allocator) {
        free(created);
        return -ENOMEM;
    }
    if (!stepped)
        madvise(created, pool_bytes(stepped), MADV_WIPEONFORK); /* from Linux 4.14 on */

    memset(created, 0, sizeof *created);
    created->allocator = allocator;
    created->factory = factory;
    created->hooks = config->hooks;
    created->context = config->context;
    created->stepped = stepped;
    created->clock = config->clock;
    created->cpu_count = cpu_count();
    tpool_inheritance_init(&created->inherited);
    init(created, &config->settings, POOL_RUNNING);
    *pool = created;
    return 0;
}

int tpool_destroy(struct tpool *pool)
{
    if (!pool)
        return 0;
    if (tpool_would_wait_for_itself(pool))
        return -EDEADLK;
    if (pool->stepped) {
        tpool_shutdown_now(pool, NULL, NULL);
        tpool_step_abandon(pool);
    }
    tpool_shutdown(pool);
    tpool_await(pool, TPOOL_FOREVER);

    if (pool->has_exited)
        pthread_join(pool->last_exited, NULL);
    if (pool->allocator)
        tpool_allocator_close(pool->allocator);
    tpool_ring_free(&pool->ring);
    tpool_heap_free(&pool->timers);
    tpool_deques_free(pool);
    if (!pool->stepped)
        madvise(pool, pool_bytes(false), MADV_KEEPONFORK);
    free(pool);
    return 0;
}

static uint64_t count_extra_runs(struct tpool *pool)
{
    uint64_t count = 0;
    for (struct link *link = pool->workers.next; !pool->stepped && link != &pool->workers;
         link = link->next)
        count += load_relaxed(&worker_in_pool(link)->extra_runs);
    return count;
}

struct tpool_stats tpool_get_stats(struct tpool *pool)
{
    pool_lock(pool);
    struct load load = pool_load(pool);
    unsigned running = pool->worker_count - load.idle;
    unsigned handed = MIN(load.takers, load.waiting);
    uint64_t begun = pool->starts + tpool_ring_departures(&pool->ring, load.head);
    struct tpool_stats stats = {
        .pool_size = pool->worker_count - load.leaving,
        .largest_pool_size = pool->largest_count,
        .active = running + handed,
        .queued = load.waiting - handed + tpool_deques_count_tasks(pool),
        .scheduled = pool->timers.pending + pool->timers.held,
        .completed = begun - (running - ring_thieves(load.head)) + count_extra_runs(pool),
        .rejected = pool->rejected,
        .paused = pool->paused,
    };
    tpool_pool_unlock(pool);
    stats.tasks = stats.completed + stats.active + stats.queued;
    return stats;
}
