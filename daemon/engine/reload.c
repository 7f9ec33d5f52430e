/* Switching to a new config. All that can fail or take long happens before the lock is taken. */
#include "engine/advance.h"
#include "engine/alerts.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/tally.h"
#include "engine/task.h"
#include "engine/timers.h"

/* The journal gets this many changes by name; the client that asked gets them all. */
enum { CHANGES_LOGGED = 20 };

/* One kind of named thing in a config. */
struct section {
    const char *noun;
    size_t (*count)(const struct config *config);
    const void *(*item)(const struct config *config, size_t index, const char **name);
    char *(*diff)(const void *a, const void *b);
};

static size_t pool_count(const struct config *config)
{
    return config->pool_count;
}

static const void *pool_item(const struct config *config, size_t index, const char **name)
{
    *name = config->pools[index].name;
    return &config->pools[index];
}

static char *pool_diff(const void *a, const void *b)
{
    return pool_conf_diff(a, b);
}

static size_t task_count(const struct config *config)
{
    return config_written_tasks(config);
}

static const void *task_item(const struct config *config, size_t index, const char **name)
{
    *name = config->tasks[index]->name;
    return config->tasks[index];
}

static char *task_diff(const void *a, const void *b)
{
    return a == b ? NULL : task_conf_diff(a, b);
}

static void describe_section(const struct section *section, const struct config *old,
                             const struct config *new, GPtrArray *changes)
{
    g_autoptr(GHashTable) unmatched = g_hash_table_new(g_str_hash, g_str_equal);
    const char *name;
    for (size_t i = 0; i < section->count(old); i++) {
        const void *item = section->item(old, i, &name);
        g_hash_table_insert(unmatched, (char *)name, (void *)item);
    }
    for (size_t i = 0; i < section->count(new); i++) {
        const void *item = section->item(new, i, &name);
        void *before;
        if (!g_hash_table_steal_extended(unmatched, name, NULL, &before)) {
            g_ptr_array_add(changes, g_strconcat("added ", section->noun, " ", name, NULL));
            continue;
        }
        g_autofree char *keys = section->diff(before, item);
        if (keys)
            g_ptr_array_add(changes,
                            g_strconcat("changed ", section->noun, " ", name, ": ", keys, NULL));
    }
    for (size_t i = 0; g_hash_table_size(unmatched) && i < section->count(old); i++) {
        section->item(old, i, &name);
        if (g_hash_table_remove(unmatched, name))
            g_ptr_array_add(changes, g_strconcat("removed ", section->noun, " ", name, NULL));
    }
}

static GPtrArray *describe_changes(const struct config *old, const struct config *new)
{
    static const struct section pools = { "pool", pool_count, pool_item, pool_diff };
    static const struct section tasks = { "task", task_count, task_item, task_diff };
    g_autofree char *settings = config_settings_diff(old, new);
    g_auto(GStrv) keys = g_strsplit(settings ? settings : "", ", ", -1);

    GPtrArray *changes = g_ptr_array_new_with_free_func(g_free);
    for (char **key = keys; *key; key++)
        g_ptr_array_add(changes, g_strconcat("changed ", *key, NULL));
    describe_section(&pools, old, new, changes);
    describe_section(&tasks, old, new, changes);
    return changes;
}

static char *summarise(const GPtrArray *changes)
{
    GString *text = g_string_new(changes->len ? "reloaded: " : "reloaded: nothing changed");
    for (unsigned i = 0; i < MIN(changes->len, CHANGES_LOGGED); i++)
        g_string_append_printf(text, "%s%s", i ? "; " : "", (char *)changes->pdata[i]);
    if (changes->len > CHANGES_LOGGED)
        g_string_append_printf(text, "; and %u more", changes->len - CHANGES_LOGGED);
    return g_string_free(text, FALSE);
}

/* By index in the new config: a pool for each name that the old one lacks, else NULL. */
static GPtrArray *make_new_pools(struct engine *engine, const struct config *old,
                                 const struct config *new, char **error)
{
    g_autoptr(GPtrArray) pools = g_ptr_array_new_with_free_func((GDestroyNotify)pool_unref);
    for (size_t i = 0; i < new->pool_count; i++) {
        struct pool *pool = NULL;
        if (!config_find_pool(old, new->pools[i].name) &&
            !(pool = pool_new(engine, &new->pools[i], error)))
            return NULL;
        g_ptr_array_add(pools, pool);
    }
    return g_steal_pointer(&pools);
}

static void apply_pools(struct engine *engine, const struct config *config, GPtrArray *new_pools)
{
    for (size_t i = 0; i < config->pool_count; i++) {
        /* One that is still draining is taken up again, so that its limits hold across the two. */
        struct pool *pool = pool_find(engine, config->pools[i].name);
        if (!pool) {
            pool = g_steal_pointer(&new_pools->pdata[i]);
            pool_add(pool);
        }
        pool->generation = engine->generation;
        pool_load(pool, &config->pools[i]);
    }
}

static void drain_removed_pools(struct engine *engine)
{
    for (unsigned i = engine->pools->len; i-- > 0;) {
        struct pool *pool = engine->pools->pdata[i];
        if (pool->generation != engine->generation)
            pool_drain(pool);
    }
}

static void apply_tasks(struct engine *engine, const struct config *config)
{
    g_autoptr(GPtrArray) old_tasks = engine->tasks;
    engine->tasks = g_ptr_array_sized_new(config->task_count);
    for (size_t i = 0; i < config->task_count; i++) {
        struct task *task = task_reload(engine, config->tasks[i]);
        task->generation = engine->generation;
        task->order = i;
        g_ptr_array_add(engine->tasks, task);
    }
    for (unsigned i = 0; i < old_tasks->len; i++) {
        struct task *task = old_tasks->pdata[i];
        if (task->generation != engine->generation)
            task_remove(task);
    }
}

static bool apply(struct engine *engine, struct config *config, GPtrArray *new_pools,
                  const char *summary)
{
    if (engine->phase != PHASE_RUNNING)
        return false;
    engine->generation++;
    engine->loaded = engine->now_wall;
    config_unref(engine->config);
    engine->config = config_ref(config);

    tally_say(engine, EVENT_RELOADED, NULL, NULL, "%s", summary);
    apply_pools(engine, config, new_pools);
    apply_tasks(engine, config);
    drain_removed_pools(engine);
    alerts_follow_config(engine);
    records_require(engine, COMMIT_WRITTEN);
    return true;
}

GPtrArray *engine_reload(struct engine *engine, struct config *config, bool dry_run, char **error)
{
    /* This reference also keeps the old config from being freed under the lock. */
    struct config *old = engine_config(engine);
    g_autoptr(GPtrArray) changes = describe_changes(old, config);
    g_autoptr(GPtrArray) new_pools = make_new_pools(engine, old, config, error);
    bool ok = new_pools != NULL;

    if (ok && !dry_run) {
        g_autofree char *summary = summarise(changes);
        engine_lock(engine);
        ok = apply(engine, config, new_pools, summary);
        engine_advance(engine);
        engine_unlock(engine);
        if (!ok)
            *error = g_strdup("the daemon is stopping");
    }
    config_unref(old);
    return ok ? g_steal_pointer(&changes) : NULL;
}
