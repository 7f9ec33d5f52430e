/* Making, starting and freeing the engine. */
#include "engine/engine.h"

#include "engine/due.h"
#include "engine/health.h"
#include "engine/monitor.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/recovery.h"
#include "engine/run.h"
#include "engine/task.h"

#define MAIL_TIMEOUT USEC_MIN

static struct task *add_own_task(struct engine *engine, struct task_conf *conf)
{
    struct task *task = task_new(engine, conf);
    task_conf_unref(conf);
    return task;
}

static void add_own_tasks(struct engine *engine)
{
    /* Each submitted run brings its own command. */
    struct task_conf *submitted =
        task_conf_new(TASK_SUBMITTED, POOL_SUBMITTED, (const char *[]){ "false", NULL });
    submitted->overlap = OVERLAP_ALLOW;
    engine->submitted = add_own_task(engine, submitted);

    /* Outside the configured pools, so that word of a stuck pool still gets out. */
    struct task_conf *mail = task_conf_new("@mail", engine->overflow->name,
                                           (const char *[]){ "sendmail", "-t", "-i", NULL });
    mail->timeout = MAIL_TIMEOUT;
    engine->mail = add_own_task(engine, mail);
    engine->mail->pool = engine->overflow;
}

static bool add_pools(struct engine *engine, char **error)
{
    for (size_t i = 0; i < engine->config->pool_count; i++) {
        struct pool *pool = pool_new(engine, &engine->config->pools[i], error);
        if (!pool)
            return false;
        pool_add(pool);
    }
    engine->overflow = pool_new_overflow(engine, error);
    if (engine->overflow)
        g_ptr_array_add(engine->pools, engine->overflow);
    return engine->overflow != NULL;
}

static void free_id_list(void *ids)
{
    g_array_unref(ids);
}

struct engine *engine_new(const struct engine_options *options, struct config *config, char **error)
{
    struct engine *engine = g_new(struct engine, 1);
    *engine = (struct engine){
        .options = *options,
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .tap_lock = PTHREAD_RWLOCK_INITIALIZER,
        .config = config_ref(config),
        .tasks = g_ptr_array_sized_new(config->task_count),
        .tasks_by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, task_free),
        .pools = g_ptr_array_new(),
        .pools_by_name = g_hash_table_new(g_str_hash, g_str_equal),
        .retired = g_ptr_array_new(),
        .next_id = 1,
        .runs = g_hash_table_new(g_int64_hash, g_int64_equal),
        .batches = g_hash_table_new(g_int64_hash, g_int64_equal),
        .dependents = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, free_id_list),
        .survivors = g_hash_table_new(g_int64_hash, g_int64_equal),
        .fallen_due = g_ptr_array_new(),
        .wake_at = USEC_NEVER,
    };
    if (tpool_timers_create(&engine->timers) < 0)
        g_error("out of memory for the timers");
    if (!add_pools(engine, error)) {
        engine_free(engine);
        return NULL;
    }

    add_own_tasks(engine);
    for (size_t i = 0; i < config->task_count; i++) {
        struct task *task = task_new(engine, config->tasks[i]);
        task->order = i;
        g_ptr_array_add(engine->tasks, task);
    }
    return engine;
}

void engine_start(struct engine *engine, const struct saved *saved, const GArray *survivors)
{
    engine_lock(engine);
    engine->wall_offset = measure_wall_offset(engine);
    engine->started = engine->loaded = engine->now_wall;

    if (saved)
        recover_tasks(engine, saved);
    for (size_t i = 0; i < engine->config->pool_count; i++)
        pool_load(engine->pools->pdata[i], &engine->config->pools[i]);
    for (unsigned i = 0; i < engine->tasks->len; i++) {
        due_load(engine->tasks->pdata[i], true);
        health_watch(engine->tasks->pdata[i]);
    }
    recover_runs(engine, saved, survivors);

    /* Or a crash would make these tasks new again, and hide what they miss. */
    records_require(engine, COMMIT_WRITTEN);
    engine_unlock(engine);
}

static void free_pools(GPtrArray *pools)
{
    for (unsigned i = 0; i < pools->len; i++)
        pool_free(pools->pdata[i]);
}

bool engine_free(struct engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    bool busy = engine->working.length > 0;
    pthread_mutex_unlock(&engine->lock);
    if (busy)
        return false;

    free_pools(engine->retired);
    free_pools(engine->pools);
    while (!g_queue_is_empty(&engine->unfinished))
        run_free(g_queue_peek_head(&engine->unfinished));

    tpool_timers_destroy(engine->timers);
    g_ptr_array_unref(engine->fallen_due);
    g_hash_table_unref(engine->survivors);
    g_hash_table_unref(engine->dependents);
    g_hash_table_unref(engine->batches);
    g_hash_table_unref(engine->runs);
    g_ptr_array_unref(engine->retired);
    g_hash_table_unref(engine->pools_by_name);
    g_ptr_array_unref(engine->pools);
    g_hash_table_unref(engine->tasks_by_name);
    g_ptr_array_unref(engine->tasks);
    config_unref(engine->config);
    pthread_mutex_destroy(&engine->lock);
    g_free(engine);
    return true;
}
