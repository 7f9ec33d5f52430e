/* What clients ask of configured tasks, pools and unfinished runs. */
#include "engine/requests.h"

#include "engine/admission.h"
#include "engine/cancel.h"
#include "engine/ending.h"
#include "engine/health.h"
#include "engine/monitor.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/task.h"
#include "engine/waits.h"

void request_refuse(request_done *done, void *context, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *error = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    done(context, &(struct request_result){ .status = REQUEST_REFUSED, .error = error });
}

static bool accepts_requests(const struct engine *engine, char **error)
{
    if (engine->phase != PHASE_RUNNING)
        *error = g_strdup("the daemon is stopping");
    return engine->phase == PHASE_RUNNING;
}

static struct task *requested_task(struct engine *engine, const char *name, char **error)
{
    if (!accepts_requests(engine, error))
        return NULL;
    struct task *task = name[0] == '@' ? NULL : task_find(engine, name);
    if (!task)
        *error = g_strdup_printf("there is no task named \"%s\"", name);
    return task;
}

static struct pool *requested_pool(struct engine *engine, const char *name, char **error)
{
    if (!accepts_requests(engine, error))
        return NULL;
    struct pool *pool = pool_find(engine, name);
    if (pool && !pool->draining)
        return pool;
    *error = g_strdup_printf("there is no pool named \"%s\"", name);
    return NULL;
}

static void run_by_hand(struct task *task, const char *origin, request_done *done, void *context)
{
    uint64_t blocked_by = overlap_clear_way(task);
    struct run_spec spec = { .scheduled = task->engine->now_wall, .origin = g_strdup(origin) };
    struct run *run = run_new(task, SOURCE_REQUEST, &spec);
    run->answer = done;
    run->answer_context = context;
    if (blocked_by) {
        run_skip(run, "overlap", blocked_by);
        return;
    }
    overlap_enter(run);
    if (run->state == RUN_IN_LINE)
        run_answer(run, NULL);
}

void engine_run_task(struct engine *engine, const char *name, const char *origin,
                     request_done *done, void *context)
{
    g_autofree char *error = NULL;
    engine_lock(engine);
    struct task *task = requested_task(engine, name, &error);
    if (task)
        run_by_hand(task, origin, done, context);
    else
        request_refuse(done, context, "%s", error);
    engine_unlock(engine);
}

uint64_t request_unfinished(struct engine *engine, uint64_t id)
{
    const struct batch *batch = batch_find(engine, id);
    const struct run *run = run_find(engine, id);
    return batch ? batch->unfinished : run && run->source != SOURCE_SURVIVOR;
}

uint64_t engine_unfinished(struct engine *engine, uint64_t id)
{
    engine_lock(engine);
    uint64_t count = request_unfinished(engine, id);
    engine_unlock(engine);
    return count;
}

uint64_t engine_cancel(struct engine *engine, uint64_t id, const char *origin)
{
    engine_lock(engine);
    struct run *run = run_find(engine, id);
    run = run ? run : g_hash_table_lookup(engine->survivors, &id);
    uint64_t count = engine->phase == PHASE_STOPPED ? 0 : run ? 1 : request_unfinished(engine, id);
    if (count && run)
        run_cancel(run, origin);
    else if (count)
        batch_cancel(engine, id, origin);

    /* The answer must not come before a crash could no longer undo the cancel. */
    for (bool more = count > 0; more && engine->phase != PHASE_STOPPED;) {
        more = batch_sweep(engine, id);
        if (!engine->options.stepped)
            records_write_through(engine, COMMIT_WRITTEN);
    }
    engine_unlock(engine);
    return count;
}

bool engine_pause_task(struct engine *engine, const char *name, bool paused, const char *origin,
                       char **error)
{
    engine_lock(engine);
    struct task *task = requested_task(engine, name, error);
    if (task && paused != (task->record.health.paused != PAUSE_NONE))
        health_set_pause(task, paused ? PAUSE_REQUEST : PAUSE_NONE, origin, NULL);
    engine_unlock(engine);
    return task != NULL;
}

bool engine_pause_pool(struct engine *engine, const char *name, bool paused, const char *origin,
                       char **error)
{
    engine_lock(engine);
    struct pool *pool = requested_pool(engine, name, error);
    if (pool && paused != pool->paused) {
        struct event event = {
            .kind = paused ? EVENT_PAUSED : EVENT_RESUMED,
            .pool = pool->name,
            .origin = origin,
            .reason = "request",
        };
        tally(engine, NULL, &event);
        pool_set_paused(pool, paused);
        records_require(engine, COMMIT_WRITTEN);
    }
    engine_unlock(engine);
    return pool != NULL;
}

static bool resize(struct pool *pool, int core, int max, const char *origin, char **error)
{
    /* The size that is not named gives way, as it does in the config. */
    unsigned new_max = max >= 0 ? (unsigned)max : MAX(pool->settings.max, (unsigned)MAX(core, 0));
    unsigned new_core = core >= 0 ? (unsigned)core : MIN(pool->settings.core, new_max);
    if (!pool_resize(pool, new_core, new_max)) {
        *error = g_strdup_printf("cannot have core %u and max %u: max must be from 1 to %d, "
                                 "and at least core",
                                 new_core, new_max, TPOOL_MAX_THREADS);
        return false;
    }
    tally_say(pool->engine, EVENT_NOTICE, pool->name, origin,
              "pool %s resized to core %u, max %u by %s", pool->name, new_core, new_max, origin);
    admit_waiting(pool);
    return true;
}

bool engine_resize_pool(struct engine *engine, const char *name, int core, int max,
                        const char *origin, char **error)
{
    engine_lock(engine);
    struct pool *pool = requested_pool(engine, name, error);
    bool resized = pool && resize(pool, core, max, origin, error);
    engine_unlock(engine);
    return resized;
}
