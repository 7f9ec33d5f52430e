#include "config/bounds.h"
#include "config/loader.h"

#include <unistd.h>

#define CACHED_MAX 256
#define DEFAULT_MAX 1024
#define SUBMITTED_QUEUE_SIZE 100000

/* name_register() serves both kinds of entry. */
_Static_assert((int)POOL_KEY_NAME == (int)KEY_NAME, "a name is the first key");

static cpu_set_t usable_cpus(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(getpid(), sizeof cpus, &cpus) < 0)
        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) /* more CPUs than a set can hold */
            CPU_SET(cpu, &cpus);
    return cpus;
}

static unsigned cpu_count(void)
{
    cpu_set_t cpus = usable_cpus();
    return CPU_COUNT(&cpus);
}

static bool gives(const struct place *place, enum pool_key key)
{
    return place->given & KEY_BIT(key);
}

static void apply_preset(const struct place *place, struct pool_conf *pool)
{
    bool has_preset = pool->type != POOL_PLAIN || pool->threads;
    unsigned core = pool->threads ? pool->threads : cpu_count(), max = core;
    if (pool->type == POOL_SINGLE) {
        core = max = 1;
    } else if (pool->type == POOL_CACHED) {
        core = 0;
        max = CACHED_MAX;
        if (!gives(place, POOL_KEY_QUEUE))
            pool->queue = QUEUE_DIRECT;
    }

    if (gives(place, POOL_KEY_CORE) && !gives(place, POOL_KEY_MAX)) {
        pool->max = has_preset ? MAX(max, pool->core) : pool->core;
    } else if (gives(place, POOL_KEY_MAX) && !gives(place, POOL_KEY_CORE)) {
        pool->core = has_preset ? MIN(core, pool->max) : pool->max;
    } else if (!gives(place, POOL_KEY_CORE)) {
        pool->core = core;
        pool->max = max;
    }
}

static void fill_dependent_defaults(struct pool_conf *pool)
{
    if (pool->queue == QUEUE_DIRECT || pool->queue == QUEUE_UNBOUNDED)
        pool->queue_size = 0;
    if (!pool->grow_limit)
        pool->grow_limit = MIN(4 * pool->max, THREADS_MAX);
    if (!pool->thread_name)
        pool->thread_name = pool->name;
}

static void check_sizes(struct loader *loader, const struct place *place,
                        const struct pool_conf *pool)
{
    if (pool->max == 0)
        key_error(loader, place, POOL_KEY_CORE, "0 leaves the pool no threads; set max as well");
    else if (pool->max < pool->core)
        key_error(loader, place, POOL_KEY_MAX, "%u is below core, %u; raise it or lower core",
                  pool->max, pool->core);
    if (pool->on_reject == REJECT_GROW && pool->grow_limit < pool->max)
        key_error(loader, place, POOL_KEY_GROW_LIMIT, "%u is below max, %u; raise it",
                  pool->grow_limit, pool->max);
    if (pool->queue_size == 0 && (pool->queue == QUEUE_BOUNDED || pool->queue == QUEUE_PRIORITY))
        key_error(loader, place, POOL_KEY_QUEUE_SIZE,
                  "must be at least 1; instead of 0, write queue = \"direct\" for no queue, "
                  "or queue = \"unbounded\" for no limit");
    if (pool->core_timeout && pool->keep_alive == 0)
        key_error(loader, place, POOL_KEY_CORE_TIMEOUT, "needs a keep_alive above 0");

    if (pool->cpus) {
        cpu_set_t usable = usable_cpus();
        CPU_AND(&usable, &usable, pool->cpus);
        if (CPU_COUNT(&usable) == 0)
            key_error(loader, place, POOL_KEY_CPUS,
                      "names no CPU that the daemon may use; they count from 0");
    }
}

static void check_policy(struct loader *loader, const struct place *place,
                         const struct pool_conf *pool)
{
    const char *policy = reject_policy_names[pool->on_reject];
    bool drops_oldest = pool->on_reject == REJECT_DISCARD_OLDEST;
    bool grows = pool->on_reject == REJECT_GROW;

    if (drops_oldest && pool->queue == QUEUE_DIRECT)
        key_error(loader, place, POOL_KEY_ON_REJECT,
                  "\"discard_oldest\" has nothing to drop from a direct queue; "
                  "use \"discard\", or queue = \"bounded\"");
    else if (pool->queue == QUEUE_UNBOUNDED && gives(place, POOL_KEY_ON_REJECT))
        key_warning(loader, place, POOL_KEY_ON_REJECT,
                    "does nothing, as an unbounded queue is never full");
    else if (pool->type == POOL_SINGLE && (grows || pool->on_reject == REJECT_CALLER_RUNS))
        key_warning(loader, place, POOL_KEY_ON_REJECT,
                    "\"%s\" lets runs of this single pool overlap when it is full; "
                    "\"block\" keeps them one at a time",
                    policy);

    if (pool->queue == QUEUE_UNBOUNDED && !pool->grow_first && pool->max > MAX(pool->core, 1))
        key_warning(loader, place, POOL_KEY_MAX,
                    "does nothing with an unbounded queue, as a pool grows past core only when its "
                    "queue is full; bound the queue, or set grow_first = true");
}

static void check_scope(struct loader *loader, const struct place *place, struct pool_conf *pool)
{
    if (pool->scope != SCOPE_FLEET)
        return;
    if (!pool->user)
        key_error(loader, place, POOL_KEY_SCOPE,
                  "whoever can write to the fleet's database can run commands in this pool, so it "
                  "must name the account for them: add user = \"...\"");
    if (g_strcmp0(pool->name, POOL_DEFAULT) == 0 || g_strcmp0(pool->name, POOL_SUBMITTED) == 0)
        key_error(loader, place, POOL_KEY_SCOPE,
                  "pool \"%s\" must work without the fleet; use another name", pool->name);
    lint_user_exists(loader, place, POOL_KEY_USER, pool->user);

    /* Its queue is in the database, so the one here would never fill and make the pool grow. */
    pool->grow_first = true;
}

void pool_read(struct loader *loader, const config_setting_t *group)
{
    if (loader->pools->len == POOLS_MAX) {
        findings_error(&loader->findings, loader->piece->start,
                       "this pool is past the limit of %d pools", POOLS_MAX);
        loader->is_abandoned = true;
        return;
    }
    struct pool_conf pool = { 0 };
    section_reset(SECTION_POOL, &pool);
    struct place place = group_read(loader, SECTION_POOL, group, &pool);
    config_pack(loader->config, SECTION_POOL, place.given, &pool);

    apply_preset(&place, &pool);
    group_find_meaningless_keys(loader, &place, &pool);
    fill_dependent_defaults(&pool);
    if (!place.bad) {
        check_scope(loader, &place, &pool);
        check_sizes(loader, &place, &pool);
        check_policy(loader, &place, &pool);
    }

    name_register(loader, loader->pool_indexes, loader->pool_places, &place, pool.name);
    g_array_append_val(loader->pools, pool);
    g_array_append_val(loader->pool_places, place);
}

static void add_unless_defined(struct loader *loader, struct pool_conf *pool)
{
    if (g_hash_table_contains(loader->pool_indexes, pool->name))
        return;
    fill_dependent_defaults(pool);
    g_array_append_val(loader->pools, *pool);
    g_hash_table_insert(loader->pool_indexes, (char *)pool->name,
                        GSIZE_TO_POINTER(loader->pools->len));
}

void pools_add_built_in(struct loader *loader)
{
    struct pool_conf shared = { 0 };
    section_reset(SECTION_POOL, &shared);
    struct pool_conf submitted = shared;

    shared.name = POOL_DEFAULT;
    shared.max = DEFAULT_MAX;
    shared.grow_first = true;
    shared.queue_size = MAX(shared.queue_size, loader->tasks->len);
    add_unless_defined(loader, &shared);

    submitted.name = POOL_SUBMITTED;
    submitted.core = submitted.max = cpu_count();
    submitted.queue_size = SUBMITTED_QUEUE_SIZE;
    add_unless_defined(loader, &submitted);

    /* Jobs come and go without a reload, so no size of queue would be right. */
    struct pool_conf crontabs = shared;
    crontabs.name = crontabs.thread_name = POOL_CRONTABS;
    crontabs.queue = QUEUE_UNBOUNDED;
    if (loader->config->crontabs || loader->options->has_lone_crontab)
        add_unless_defined(loader, &crontabs);
}
