/* What clients and the rest of the daemon ask of tasks, pools, runs, alerts and the daemon itself.
 */
#include "engine/advance.h"
#include "engine/alerts.h"
#include "engine/batch.h"
#include "engine/cancel.h"
#include "engine/flow.h"
#include "engine/health.h"
#include "engine/messages.h"
#include "engine/place.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/stop.h"
#include "engine/tally.h"
#include "engine/timers.h"
#include "report/format.h"
#include "report/mail.h"

static bool accepts_requests(const struct engine *engine, char **error)
{
    if (engine->phase != PHASE_RUNNING)
        *error = g_strconcat("the daemon is ", engine->restart ? "restarting" : "stopping", NULL);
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

uint64_t engine_unfinished(struct engine *engine, uint64_t id)
{
    engine_lock(engine);
    uint64_t count = unfinished_count(engine, id);
    engine_unlock(engine);
    return count;
}

/* These three return how many runs were unfinished. */

static uint64_t cancel_whole(struct engine *engine, uint64_t id, const char *origin)
{
    uint64_t count = unfinished_count(engine, id);
    struct batch *batch = batch_find(engine, id);
    struct flow *flow = flow_find(engine, id);
    if (count && batch && batch->saved.submission->is_batch)
        batch_cancel(batch, origin);
    else if (flow)
        flow_cancel(flow, origin);
    else if (count)
        cancel_id(engine, id, origin);
    if (count)
        records_require(engine, COMMIT_SYNCED);
    return count;
}

/* Those with the name or, if that is NULL, in the pool. */
static uint64_t cancel_submissions(struct engine *engine, const char *name, const struct pool *pool,
                                   const char *origin)
{
    uint64_t count = 0;
    for (GTreeNode *node = g_tree_node_last(engine->batches); node;
         node = g_tree_node_previous(node)) {
        const struct submission *submission =
            ((struct batch *)g_tree_node_value(node))->saved.submission;
        if (name ? g_strcmp0(submission->name, name) == 0
                 : pool_for_submission(engine, submission) == pool)
            count += cancel_whole(engine, submission->id, origin);
    }
    return count;
}

/* Those of the task or, if that is NULL, in the pool. The newest go first, so that cancelling one
 * does not start the next. */
static uint64_t cancel_configured(struct engine *engine, const struct task *task,
                                  const struct pool *pool, const char *origin)
{
    uint64_t count = 0;
    for (GList *link = engine->unfinished.tail; link; link = link->prev) {
        struct run *run = link->data;
        if (task ? run->task == task || (run->flow && run->flow->first == task)
                 : !run->batch && pool_for(run) == pool) {
            count += task || !(run->is_handed_off ||
                               is_fleet_id(run->spec.id)); /* the fleet counts those */
            run_cancel(run, origin);
        }
    }
    records_require(engine, COMMIT_SYNCED);
    return count;
}

uint64_t engine_cancel(struct engine *engine, uint64_t id, const char *origin)
{
    engine_lock(engine);
    uint64_t count = engine->phase == PHASE_STOPPED ? 0 : cancel_whole(engine, id, origin);
    engine_leave(engine);
    return count;
}

bool engine_cancel_task(struct engine *engine, const char *name, const char *origin,
                        uint64_t *count, char **error)
{
    engine_lock(engine);
    const struct task *task = requested_task(engine, name, error);
    *count = engine->phase == PHASE_RUNNING ? cancel_submissions(engine, name, NULL, origin) : 0;
    if (task)
        *count += cancel_configured(engine, task, NULL, origin);
    else if (*count)
        g_clear_pointer(error, g_free);
    engine_leave(engine);
    return task || *count;
}

bool engine_cancel_pool(struct engine *engine, const char *name, const char *origin,
                        uint64_t *count, char **error)
{
    engine_lock(engine);
    const struct pool *pool = requested_pool(engine, name, error);
    if (pool)
        *count = cancel_submissions(engine, NULL, pool, origin) +
                 cancel_configured(engine, NULL, pool, origin);
    engine_leave(engine);
    return pool != NULL;
}

/* `resume --all` undoes `pause --all`, and so lets no task go that was paused for a reason. Others
 * get a turn after each page. After a reload meanwhile it starts again, and keeps the lock. */
static size_t pause_all(struct engine *engine, const struct pause_order *order, char **error)
{
    size_t count = 0;
    uint64_t generation = engine->generation;
    for (unsigned i = 0; accepts_requests(engine, error) && i < engine->tasks->len;) {
        struct task *task = engine->tasks->pdata[i++];
        enum pause_reason reason = task->record.health.paused;
        if (task->name[0] == '@' || (reason != PAUSE_ALL && (reason || !order->paused)))
            continue;
        pause_task(task, order->paused ? PAUSE_ALL : PAUSE_NONE, order->until, order->origin);
        if (++count % PAGE == 0 && generation == engine->generation) {
            engine_advance(engine);
            let_others_in(engine);
            if (generation != engine->generation) {
                i = 0;
                count = order->paused ? 0 : count;
            }
        }
    }
    return count;
}

bool engine_pause(struct engine *engine, const struct pause_order *order, size_t *count,
                  char **error)
{
    engine_lock(engine);
    struct task *task = order->task ? requested_task(engine, order->task, error) : NULL;
    struct pool *pool = order->pool ? requested_pool(engine, order->pool, error) : NULL;
    *count = task || pool;
    if (task)
        pause_task(task, order->paused ? PAUSE_REQUEST : PAUSE_NONE, order->until, order->origin);
    else if (pool)
        pause_pool(pool, order->paused, order->until, order->origin);
    else if (!*error)
        *count = pause_all(engine, order, error);
    if (order->until && !*error)
        pauses_end_due(engine);
    engine_leave(engine);
    return !*error;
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
    pool_keep_size(pool, true);
    records_require(pool->engine, COMMIT_WRITTEN);
    tally_say(pool->engine, EVENT_NOTICE, pool->name, origin,
              "pool %s resized to core %u, max %u by %s", pool->name, new_core, new_max, origin);
    return true;
}

bool engine_resize_pool(struct engine *engine, const char *name, int core, int max,
                        const char *origin, char **error)
{
    engine_lock(engine);
    struct pool *pool = requested_pool(engine, name, error);
    bool resized = pool && resize(pool, core, max, origin, error);
    engine_leave(engine);
    return resized;
}

void engine_stop(struct engine *engine)
{
    engine_lock(engine);
    stop_request(engine);
    engine_leave(engine);
}

bool engine_prepare_restart(struct engine *engine)
{
    engine_lock(engine);
    bool is_prepared = restart_prepare(engine);
    engine_unlock(engine);
    return is_prepared;
}

void engine_cancel_restart(struct engine *engine)
{
    engine_lock(engine);
    restart_cancel(engine);
    engine_leave(engine);
}

void engine_restart(struct engine *engine, bool interrupt)
{
    engine_lock(engine);
    restart_request(engine, interrupt);
    engine_leave(engine);
}

usec_t engine_stop_limit(struct engine *engine)
{
    engine_lock(engine);
    usec_t limit = stop_limit(engine);
    engine_unlock(engine);
    return limit;
}

/* Alerts and mail */

/* Returns false once it is too late to store anything. The lock is held either way. */
static bool enter(struct engine *engine)
{
    engine_lock(engine);
    return engine->phase != PHASE_STOPPED;
}

void engine_alert(struct engine *engine, const char *name, enum alert_reason reason,
                  const char *text)
{
    if (!text) {
        engine_end_alert(engine, name, "it is in order again");
        return;
    }
    if (enter(engine))
        alert_raise(engine, name, NULL, reason, text_printable(text, -1), &(struct event){ 0 });
    engine_leave(engine);
}

bool engine_end_alert(struct engine *engine, const char *name, const char *how)
{
    bool has_ended = enter(engine) && alert_end(engine, name, USEC_NEVER, how);
    engine_leave(engine);
    return has_ended;
}

void engine_mail(struct engine *engine, const char *to, const char *subject, const char *body)
{
    g_autoptr(GBytes) message = mail_compose_text((const char *[]){ to, NULL }, subject, body);
    if (enter(engine))
        message_start(engine->mail, &(struct event){ .origin = "the daemon" }, message);
    engine_leave(engine);
}

GArray *engine_test_alerts(struct engine *engine, const char *origin)
{
    GArray *tests =
        enter(engine) && engine->phase == PHASE_RUNNING ? tell_test(engine, origin) : NULL;
    engine_leave(engine);
    return tests;
}

GArray *engine_alerts_named(struct engine *engine, const char *const *names)
{
    GArray *views = g_array_new(FALSE, FALSE, sizeof(struct alert_record));
    g_array_set_clear_func(views, alert_record_clear);
    engine_lock(engine);
    for (size_t i = 0; names[i]; i++) {
        const struct alert *alert = g_hash_table_lookup(engine->alerts.by_name, names[i]);
        if (alert && alert_is_wrong(&alert->record)) {
            struct alert_record view = alert_record_copy(&alert->record);
            g_array_append_val(views, view);
        }
        if (i % PAGE == PAGE - 1)
            let_others_in(engine);
    }
    engine_unlock(engine);
    return views;
}

/* Only the names are copied in one go, so that a long list delays no run. */
GArray *engine_alerts(struct engine *engine, size_t limit)
{
    g_autoptr(GStringChunk) text = g_string_chunk_new(4096);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    engine_lock(engine);
    for (GList *link = engine->alerts.wrong.head; link && names->len < limit; link = link->next)
        g_ptr_array_add(names,
                        g_string_chunk_insert(text, ((struct alert *)link->data)->record.name));
    engine_unlock(engine);
    g_ptr_array_add(names, NULL);
    return engine_alerts_named(engine, (const char *const *)names->pdata);
}
