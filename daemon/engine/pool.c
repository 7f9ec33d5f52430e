#include "engine/pool.h"

#include "engine/admission.h"
#include "engine/monitor.h"
#include "engine/records.h"
#include "engine/tally.h"

enum { OVERFLOW_THREADS = 256 };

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

static struct tpool_threads factory_of(const struct pool_conf *conf, unsigned cpus[CPU_SETSIZE])
{
    struct tpool_threads factory = {
        .name = conf->thread_name ? conf->thread_name : conf->name,
        .stack_size = conf->stack_size,
        .cpus = conf->cpus ? cpus : NULL,
        .set_nice = conf->has_nice,
        .nice = conf->nice,
    };
    for (unsigned cpu = 0; conf->cpus && cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, conf->cpus))
            cpus[factory.cpu_count++] = cpu;
    return factory;
}

static bool same_factory(const struct pool_conf *a, const struct pool_conf *b)
{
    bool same_cpus = a->cpus && b->cpus ? CPU_EQUAL(a->cpus, b->cpus) : a->cpus == b->cpus;
    return same_cpus && g_strcmp0(a->thread_name, b->thread_name) == 0 &&
           a->stack_size == b->stack_size && a->has_nice == b->has_nice && a->nice == b->nice;
}

static void forget_conf(struct pool *pool)
{
    g_free((char *)pool->conf.origin);
    g_free((char *)pool->conf.thread_name);
    g_free(pool->conf.cpus);
}

/* The name stays as it is: workers read it without the lock. */
static void remember_conf(struct pool *pool, const struct pool_conf *conf)
{
    struct pool_conf copy = *conf;
    copy.name = pool->name;
    copy.origin = g_strdup(conf->origin);
    copy.thread_name = g_strdup(conf->thread_name);
    copy.cpus = conf->cpus ? g_memdup2(conf->cpus, sizeof *conf->cpus) : NULL;
    forget_conf(pool);
    pool->conf = copy;
}

static void on_room(G_GNUC_UNUSED struct tpool *threads, void *context)
{
    struct pool *pool = context;
    engine_lock(pool->engine);
    admit_waiting(pool);
    engine_unlock(pool->engine);
}

/* Our tasks never fail, so this is a worker that could not be set up. */
static void on_failed(G_GNUC_UNUSED const struct tpool_task *task,
                      const struct tpool_outcome *outcome, void *context)
{
    struct pool *pool = context;
    event_bus_say(pool->engine->options.events, EVENT_TROUBLE, "pool %s: %s", pool->name,
                  outcome->message);
}

static int64_t stepped_time(void *context)
{
    struct engine_clock *clock = ((struct pool *)context)->engine->options.clock;
    return clock->elapsed(clock) * TPOOL_USEC;
}

struct pool *pool_new(struct engine *engine, const struct pool_conf *conf, char **error)
{
    struct pool *pool = g_new0(struct pool, 1);
    pool->engine = engine;
    pool->name = g_strdup(conf->name);
    pool->settings = settings_of(conf);
    remember_conf(pool, conf);

    unsigned cpus[CPU_SETSIZE];
    struct tpool_config config = {
        .settings = pool->settings,
        .threads = factory_of(conf, cpus),
        .hooks = { .room = on_room, .failed = on_failed },
        .context = pool,
        .stepped = engine->options.stepped,
        .clock = engine->options.stepped ? stepped_time : NULL,
    };
    int r = tpool_create(&config, &pool->threads);
    if (r < 0) {
        *error = g_strdup_printf("cannot make pool %s: %s", conf->name, g_strerror(-r));
        pool_free(pool);
        return NULL;
    }
    return pool;
}

struct pool *pool_new_overflow(struct engine *engine, char **error)
{
    const struct pool_conf conf = {
        .name = "@overflow",
        .thread_name = "overflow",
        .max = OVERFLOW_THREADS,
        .keep_alive = USEC_MIN,
        .queue = QUEUE_DIRECT,
    };
    return pool_new(engine, &conf, error);
}

void pool_free(struct pool *pool)
{
    tpool_destroy(pool->threads);
    forget_conf(pool);
    g_free(pool->name);
    g_free(pool);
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

static void complain(struct pool *pool, const char *what, int error)
{
    if (error < 0)
        tally_say(pool->engine, EVENT_TROUBLE, pool->name, NULL, "pool %s: cannot %s: %s",
                  pool->name, what, g_strerror(-error));
}

static int configure(struct pool *pool, const struct tpool_settings *settings)
{
    int r = tpool_configure(pool->threads, settings);
    if (r == 0)
        pool->settings = *settings;
    return r;
}

void pool_load(struct pool *pool, const struct pool_conf *conf)
{
    g_autofree char *changes = pool_conf_diff(&pool->conf, conf);
    if (changes) {
        struct tpool_settings settings = settings_of(conf);
        complain(pool, "change its size or queue", configure(pool, &settings));
    }
    if (!same_factory(&pool->conf, conf)) {
        unsigned cpus[CPU_SETSIZE];
        struct tpool_threads factory = factory_of(conf, cpus);
        complain(pool, "change its threads", tpool_set_threads(pool->threads, &factory));
    }
    remember_conf(pool, conf);
    pool->draining = false;
    if (conf->prestart)
        complain(pool, "start its threads", tpool_prestart(pool->threads));
    admit_waiting(pool);
}

bool pool_resize(struct pool *pool, unsigned core, unsigned max)
{
    struct tpool_settings settings = pool->settings;
    settings.core = core;
    settings.max = max;
    return configure(pool, &settings) == 0;
}

void pool_set_paused(struct pool *pool, bool paused)
{
    pool->paused = paused;
    (paused ? tpool_pause : tpool_resume)(pool->threads);
    records_save_pool(pool->engine, pool->name, paused);
    admit_waiting(pool);
}

void pool_drain(struct pool *pool)
{
    if (pool->paused)
        pool_set_paused(pool, false);
    pool->draining = true;
    pool_retire_if_drained(pool);
}

void pool_retire_if_drained(struct pool *pool)
{
    struct engine *engine = pool->engine;
    if (!pool->draining || pool->members)
        return;
    timer_clear(engine, &pool->retry_timer);
    tpool_shutdown(pool->threads);
    g_hash_table_remove(engine->pools_by_name, pool->name);
    g_ptr_array_remove(engine->pools, pool);
    g_ptr_array_add(engine->retired, pool);
    pool_announce_end(pool);
}

void pool_announce_end(struct pool *pool)
{
    tally_say(pool->engine, EVENT_POOL_TERMINATED, pool->name, NULL, "pool %s has terminated",
              pool->name);
}
