#include "engine/pool.h"

#include "engine/batch.h"
#include "engine/records.h"
#include "engine/tally.h"
#include "schedule/shared.h"

enum { OVERFLOW_PLACES = 256 };

static struct tpool_settings settings_of(const struct pool_conf *conf)
{
    static const enum tpool_queue queues[] = {
        [QUEUE_BOUNDED] = TPOOL_QUEUE_BOUNDED,
        [QUEUE_UNBOUNDED] = TPOOL_QUEUE_UNBOUNDED,
        [QUEUE_DIRECT] = TPOOL_QUEUE_DIRECT,
        [QUEUE_PRIORITY] = TPOOL_QUEUE_PRIORITY,
    };
    return (struct tpool_settings){
        .core = conf->core,
        .max = conf->max,
        .keep_alive = conf->keep_alive * TPOOL_USEC,
        .core_timeout = conf->core_timeout,
        .grow_first = conf->grow_first,
        .queue = queues[conf->queue],
        .queue_size = conf->queue_size,
    };
}

static const char *thread_name_of(const struct pool_conf *conf)
{
    return conf->thread_name ? conf->thread_name : conf->name;
}

static int64_t pool_time(void *engine)
{
    return ((struct engine *)engine)->now * TPOOL_USEC;
}

struct pool *pool_new(struct engine *engine, const struct pool_conf *conf, char **error)
{
    struct pool *pool = shared_new(sizeof *pool);
    pool->engine = engine;
    pool->name = g_strdup(conf->name);
    pool->conf = pool_conf_copy(conf);
    pool->settings = settings_of(conf);

    struct tpool_config config = {
        .settings = pool->settings,
        .threads.name = thread_name_of(conf),
        .context = engine,
        .stepped = true,
        .clock = pool_time,
    };
    int r = tpool_create(&config, &pool->places);
    if (r < 0) {
        *error = g_strdup_printf("cannot make pool %s: %s", conf->name, g_strerror(-r));
        g_clear_pointer(&pool, pool_unref);
    }
    return pool;
}

struct pool *pool_new_overflow(struct engine *engine, char **error)
{
    const struct pool_conf conf = {
        .name = POOL_OVERFLOW,
        .thread_name = "overflow",
        .max = OVERFLOW_PLACES,
        .keep_alive = USEC_MIN,
        .queue = QUEUE_DIRECT,
    };
    return pool_new(engine, &conf, error);
}

static void pool_clear(void *memory)
{
    struct pool *pool = memory;
    if (pool->changed_link.data)
        g_queue_unlink(&pool->engine->changed_pools, &pool->changed_link);
    tpool_destroy(pool->places);
    task_conf_unref(pool->intake.conf);
    pool_conf_unref(pool->conf);
    g_free(pool->name);
}

void pool_unref(struct pool *pool)
{
    shared_unref(pool, pool_clear);
}

void pool_add(struct pool *pool)
{
    g_ptr_array_add(pool->engine->pools, pool);
    g_hash_table_insert(pool->engine->pools_by_name, pool->name, pool);
}

struct pool *pool_find(struct engine *engine, const char *name)
{
    return g_hash_table_lookup(engine->pools_by_name, name);
}

void pool_changed(struct pool *pool)
{
    if (pool->changed_link.data)
        return;
    pool->changed_link.data = pool;
    g_queue_push_tail_link(&pool->engine->changed_pools, &pool->changed_link);
}

/* Idle places expire when someone looks, so that they cost no wake-up. */
struct tpool_stats pool_stats(struct pool *pool)
{
    tpool_step_expire(pool->places);
    return tpool_get_stats(pool->places);
}

static void complain(struct pool *pool, const char *what, int error)
{
    if (error < 0)
        tally_say(pool->engine, EVENT_TROUBLE, pool->name, NULL, "pool %s: cannot %s: %s",
                  pool->name, what, g_strerror(-error));
}

static int configure(struct pool *pool, const struct tpool_settings *settings)
{
    int r = tpool_configure(pool->places, settings);
    if (r == 0)
        pool->settings = *settings;
    pool_changed(pool);
    return r;
}

static void save(struct pool *pool)
{
    const struct pool_record *record = &pool->record;
    records_save_pool(pool->engine, pool->name, record->paused || record->max ? record : NULL);
}

void pool_keep_size(struct pool *pool, bool keeps)
{
    struct pool_record *record = &pool->record;
    if (!keeps && !record->max)
        return;
    record->core = pool->settings.core;
    record->max = keeps ? pool->settings.max : 0;
    record->configured_core = pool->conf->core;
    record->configured_max = pool->conf->max;
    save(pool);
}

void pool_restore(struct pool *pool, const struct pool_record *record)
{
    pool_keep_size(pool, record->max && record->configured_core == pool->conf->core &&
                             record->configured_max == pool->conf->max &&
                             pool_resize(pool, record->core, record->max));
    pool_set_paused(pool, record->paused, record->until);
}

void pool_load(struct pool *pool, const struct pool_conf *conf)
{
    g_autofree char *changes = pool_conf_diff(pool->conf, conf);
    if (!g_str_equal(thread_name_of(pool->conf), thread_name_of(conf)))
        complain(pool, "rename its threads",
                 tpool_set_threads(pool->places,
                                   &(struct tpool_threads){ .name = thread_name_of(conf) }));
    if (changes) {
        struct tpool_settings settings = settings_of(conf);
        complain(pool, "change its size or queue", configure(pool, &settings));
        pool_conf_unref(pool->conf);
        pool->conf = pool_conf_copy(conf);
        pool_keep_size(pool, false);
    }
    pool->draining = false;
    if (conf->prestart)
        complain(pool, "start its threads", tpool_prestart(pool->places));
}

bool pool_resize(struct pool *pool, unsigned core, unsigned max)
{
    struct tpool_settings settings = pool->settings;
    settings.core = core;
    settings.max = max;
    return configure(pool, &settings) == 0;
}

void pool_set_paused(struct pool *pool, bool paused, usec_t until)
{
    pool->record.paused = paused;
    pool->record.until = until;
    (paused ? tpool_pause : tpool_resume)(pool->places);
    save(pool);
    pool_changed(pool);
}

void pool_drain(struct pool *pool)
{
    if (pool->record.paused)
        pool_set_paused(pool, false, 0);
    pool_keep_size(pool, false);
    pool->draining = true;
    pool_changed(pool);
}

static bool has_commands_to_come(const struct pool *pool)
{
    for (const GList *link = pool->engine->backlogs.head; link; link = link->next) {
        const struct batch *batch = link->data;
        if (!batch_is_held(batch) && g_str_equal(batch->saved.submission->pool, pool->name))
            return true;
    }
    return false;
}

void pool_retire_if_drained(struct pool *pool)
{
    struct engine *engine = pool->engine;
    if (!pool->draining || shared_is_shared(pool) || has_commands_to_come(pool))
        return;
    g_hash_table_remove(engine->pools_by_name, pool->name);
    g_ptr_array_remove(engine->pools, pool);
    pool_announce_end(pool);
    pool_unref(pool);
}

void pool_announce_end(struct pool *pool)
{
    tally_say(pool->engine, EVENT_POOL_TERMINATED, pool->name, NULL, "pool %s has terminated",
              pool->name);
}
