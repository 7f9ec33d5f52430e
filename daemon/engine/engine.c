/* Making, starting and freeing the engine, and the passing of time. */
#include "engine/engine.h"

#include "engine/advance.h"
#include "engine/alerts.h"
#include "engine/attempt.h"
#include "engine/batch.h"
#include "engine/conditions.h"
#include "engine/due.h"
#include "engine/firing.h"
#include "engine/flow.h"
#include "engine/health.h"
#include "engine/place.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/recovery.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/task.h"
#include "engine/timers.h"
#include "schedule/duration.h"

#include <stdlib.h>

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

    struct task_conf *mail =
        task_conf_new("@mail", POOL_OVERFLOW, (const char *[]){ "sendmail", "-t", "-i", NULL });
    task_conf_make_sender(mail);
    engine->mail = add_own_task(engine, mail);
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
    return engine->overflow != NULL;
}

struct engine *engine_new(const struct engine_options *options, struct config *config, char **error)
{
    struct engine *engine = g_new(struct engine, 1);
    *engine = (struct engine){
        .options = *options,
        .job_ended = engine_job_ended,
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .config = config_ref(config),
        .tasks = g_ptr_array_sized_new(config->task_count),
        .tasks_by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, task_free),
        .former_tasks = g_ptr_array_new_with_free_func(task_free),
        .pools = g_ptr_array_new(),
        .pools_by_name = g_hash_table_new(g_str_hash, g_str_equal),
        .next_id = 1,
        .runs = g_hash_table_new(g_int64_hash, g_int64_equal),
        .batches = g_tree_new(compare_ids),
        .flows = g_hash_table_new(g_int64_hash, g_int64_equal),
        .locks = g_hash_table_new(g_str_hash, g_str_equal),
        .dependents = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
                                            (GDestroyNotify)g_hash_table_unref),
        .recorded_ahead = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .fallen_due = g_ptr_array_new(),
        .wake_at = USEC_NEVER,
    };
    if (tpool_timers_create(&engine->timers) < 0)
        g_error("out of memory for the timers");
    alerts_init(engine);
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

void engine_start(struct engine *engine, const struct saved *saved, const GArray *found)
{
    engine_lock(engine);
    engine->wall_offset = measure_wall_offset(engine);
    engine->started = engine->loaded = engine->now_wall;

    recover_tasks(engine, saved, found);
    alerts_restore(engine, saved ? saved->alerts : NULL);
    alerts_follow_config(engine);
    for (unsigned i = 0; i < engine->tasks->len; i++) {
        due_load(engine->tasks->pdata[i], true);
        health_watch(engine->tasks->pdata[i]);
    }
    recover_runs(engine, saved, found);
    for (size_t i = 0; i < engine->config->pool_count; i++)
        pool_load(engine->pools->pdata[i], &engine->config->pools[i]);

    pauses_end_due(engine);

    /* Otherwise a crash would make these tasks new again, and hide what they miss. */
    records_require(engine, COMMIT_WRITTEN);
    engine_leave(engine);
}

void engine_add_commands(struct engine *engine, const struct saved *saved)
{
    engine_lock(engine);
    recover_commands(engine, saved);
    engine_leave(engine);
}

static void free_runs(struct engine *engine)
{
    for (struct run *run; (run = g_queue_peek_head(&engine->unfinished)); run_free(run)) {
        attempt_free(run->attempt);
        if (run->state == RUN_QUEUED)
            place_withdraw(run);
        place_give_back(run);
    }
    for (GTreeNode *node; (node = g_tree_node_first(engine->batches));)
        batch_free(g_tree_node_value(node));
    g_list_free_full(g_hash_table_get_values(engine->flows), (GDestroyNotify)flow_free);
    g_queue_clear(&engine->storing_batches);
    g_queue_clear_full(&engine->answers, g_free);
}

void engine_free(struct engine *engine)
{
    free_runs(engine);
    alerts_free(engine);
    for (unsigned i = 0; i < engine->pools->len; i++)
        pool_unref(engine->pools->pdata[i]);
    pool_unref(engine->overflow);

    tpool_timers_destroy(engine->timers);
    g_ptr_array_unref(engine->fallen_due);
    g_array_unref(engine->recorded_ahead);
    g_hash_table_unref(engine->dependents);
    g_hash_table_unref(engine->locks);
    g_hash_table_unref(engine->flows);
    g_tree_unref(engine->batches);
    g_hash_table_unref(engine->runs);
    g_hash_table_unref(engine->pools_by_name);
    g_ptr_array_unref(engine->pools);
    g_hash_table_unref(engine->tasks_by_name);
    g_ptr_array_unref(engine->former_tasks);
    g_ptr_array_unref(engine->tasks);
    config_unref(engine->config);
    pthread_mutex_destroy(&engine->lock);
    g_free(engine);
}

/* Time */

/* The two clocks are read a moment apart, so a smaller difference proves no step. */
#define STEP_THRESHOLD (100 * USEC_MS)

static void follow_clock(struct engine *engine)
{
    usec_t offset = measure_wall_offset(engine);
    usec_t step = offset - engine->wall_offset;
    engine->wall_offset = offset;
    if (engine->phase != PHASE_RUNNING)
        return;

    if (llabs(step) >= USEC_SEC) {
        g_autofree char *amount = duration_format_rough(llabs(step));
        tally_say(engine, EVENT_NOTICE, NULL, NULL, "the wall clock was set %s by %s",
                  step > 0 ? "forward" : "back", amount);
    }
    if (llabs(step) < USEC_MS)
        step = 0;
    for (unsigned i = 0; i < engine->tasks->len; i++)
        due_follow_clock(engine->tasks->pdata[i], step);

    pauses_end_due(engine);

    waits_follow_clock(engine, step);
}

static int by_deadline_then_order(const void *a, const void *b)
{
    const struct task *x = *(struct task *const *)a, *y = *(struct task *const *)b;
    return x->deadline != y->deadline ? COMPARE(x->deadline, y->deadline)
                                      : COMPARE(x->order, y->order);
}

static void run_timers(struct engine *engine)
{
    GPtrArray *due = engine->fallen_due;
    tpool_timers_run(engine->timers, engine->now, SIZE_MAX);

    /* The heap breaks ties by when a timer was set, which is not the order of the config. */
    g_ptr_array_sort(due, by_deadline_then_order);
    for (unsigned i = 0; i < due->len; i++)
        fire(due->pdata[i]);
    g_ptr_array_set_size(due, 0);

    engine->wake_at = INT64_MIN; /* the last request has been used up */
}

void engine_tick(struct engine *engine)
{
    engine_lock(engine);
    if (llabs(engine->now_wall - engine->now - engine->wall_offset) > STEP_THRESHOLD)
        follow_clock(engine);
    if (engine->phase != PHASE_STOPPED)
        run_timers(engine);
    else
        engine->options.clock->wake_at(engine->options.clock, engine->wake_at = USEC_NEVER);
    engine_leave(engine);
}

void engine_clock_changed(struct engine *engine)
{
    engine_lock(engine);
    follow_clock(engine);
    engine_leave(engine);
}
