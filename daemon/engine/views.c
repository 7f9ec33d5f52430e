/* Copies of the engine's state, for readers. */
#include "base/text.h"
#include "engine/alerts.h"
#include "engine/batch.h"
#include "engine/due.h"
#include "engine/duty.h"
#include "engine/flow.h"
#include "engine/locks.h"
#include "engine/place.h"
#include "engine/pool.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/timers.h"
#include "engine/turn.h"

#include <string.h>

void engine_status(struct engine *engine, struct status_view *status)
{
    engine_lock(engine);
    *status = (struct status_view){
        .started = engine->started,
        .loaded = engine->loaded,
        .stopping = engine->phase != PHASE_RUNNING && !engine->restart,
        .restart_pending = engine->restart != RESTART_NONE,
        .pool_count = engine->config->pool_count,
        .task_count = config_written_tasks(engine->config),
        .paused_tasks = engine->paused_tasks,
        .overdue_tasks = engine->overdue_tasks,
        .failing_tasks = engine->failing_tasks,
        .alerts = engine->alerts.wrong.length,
        .config_is_refused = alert_is_raised(engine, ALERT_OF_CONFIG),
        .running = engine->claiming.length + engine->starting.length + engine->running.length,
        .counts = engine->counts,
    };
    memcpy(status->started_within, engine->started_within, sizeof engine->started_within);
    engine_unlock(engine);
}

struct config *engine_config(struct engine *engine)
{
    engine_lock(engine);
    struct config *config = config_ref(engine->config);
    engine_unlock(engine);
    return config;
}

static GArray *new_views(unsigned size, GDestroyNotify clear)
{
    GArray *views = g_array_new(FALSE, FALSE, size);
    g_array_set_clear_func(views, clear);
    return views;
}

static void clear_pool_view(void *view)
{
    g_free(((struct pool_view *)view)->name);
}

/* A batch's commands wait for room too, though they are not yet runs. */
static uint64_t blocked_count(const struct pool *pool)
{
    uint64_t count = pool->blocked.length;
    for (const GList *link = pool->engine->backlogs.head; link; link = link->next) {
        const struct batch *batch = link->data;
        if (!batch_is_held(batch) &&
            pool_for_submission(pool->engine, batch->saved.submission) == pool)
            count += batch->commands;
    }
    return count;
}

static struct pool_view view_pool(struct pool *pool)
{
    struct tpool_stats stats = pool_stats(pool);
    return (struct pool_view){
        .name = g_strdup(pool->name),
        .work_stealing = pool->conf->type == POOL_WORK_STEALING,
        .paused = pool->record.paused,
        .paused_until = pool->record.until,
        .draining = pool->draining,
        .core = pool->settings.core,
        .max = pool->settings.max,
        .queue_size = pool->conf->queue_size,
        .queue = pool->conf->queue,
        .on_reject = pool->conf->on_reject,
        .size = stats.pool_size,
        .largest_size = stats.largest_pool_size,
        .active = stats.active,
        .queued = stats.queued,
        .completed = stats.completed,
        .blocked = blocked_count(pool),
        .rejected = pool->rejected,
        .last_rejection = pool->last_rejection,
    };
}

GArray *engine_pools(struct engine *engine)
{
    GArray *views = new_views(sizeof(struct pool_view), clear_pool_view);
    engine_lock(engine);
    for (unsigned i = 0; i < engine->pools->len; i++) {
        struct pool_view view = view_pool(engine->pools->pdata[i]);
        g_array_append_val(views, view);
    }
    engine_unlock(engine);
    return views;
}

struct load_view engine_pool_load(struct engine *engine, size_t index)
{
    const struct pool *pool = engine->pools->pdata[index];
    struct tpool_stats stats = tpool_get_stats(pool->places);
    return (struct load_view){ stats.active, stats.queued, blocked_count(pool) };
}

static void clear_task_view(void *view)
{
    task_conf_unref(((struct task_view *)view)->conf);
}

/* Takes no reference. */
static struct task_view peek_task(const struct task *task)
{
    return (struct task_view){
        .conf = task->conf,
        .tenure = task->record.tenure,
        .counts = task->counts,
        .health = task->record.health,
        .next_due = duty_next_due(task),
        .last_late = task->last_late,
        .running = task->running,
        .waiting = task->counts.unfinished - task->running,
        .pool_paused = task->pool && task->pool->record.paused,
    };
}

static void view_task(const struct task *task, GArray *views)
{
    struct task_view view = peek_task(task);
    task_conf_ref(view.conf);
    g_array_append_val(views, view);
}

/* Between two pages of a walk over the tasks. After a reload the walk starts again and keeps the
 * lock, so that reloads cannot starve it. */
static bool must_start_again(struct engine *engine, uint64_t generation)
{
    if (generation != engine->generation)
        return false;
    let_others_in(engine);
    return generation != engine->generation;
}

static void view_all_tasks(struct engine *engine, GArray *views)
{
    uint64_t generation = engine->generation;
    while (views->len < engine->tasks->len) {
        view_task(engine->tasks->pdata[views->len], views);
        if (views->len % PAGE == 0 && must_start_again(engine, generation))
            g_array_set_size(views, 0);
    }
    if (engine->submitted->counts.due)
        view_task(engine->submitted, views);
    if (engine->mail->counts.due)
        view_task(engine->mail, views);
}

GArray *engine_tasks(struct engine *engine, const char *name)
{
    GArray *views = new_views(sizeof(struct task_view), clear_task_view);
    engine_lock(engine);
    const struct task *task = name ? task_find(engine, name) : NULL;
    if (task)
        view_task(task, views);
    else if (!name)
        view_all_tasks(engine, views);
    engine_unlock(engine);
    return views;
}

struct ranked {
    int64_t rank;
    unsigned index;
};

static int by_rank(const void *a, const void *b)
{
    const struct ranked *x = a, *y = b;
    return COMPARE(x->rank, y->rank);
}

/* Returns the rank that a later task must be below to be among them. The sort is stable. */
static int64_t keep_first(GArray *ranked, size_t limit)
{
    g_array_sort(ranked, by_rank);
    if (ranked->len < limit)
        return TASK_UNRANKED;
    g_array_set_size(ranked, limit);
    return g_array_index(ranked, struct ranked, limit - 1).rank;
}

/* Ranks them once more, as some may have run while the lock was let go. */
static GArray *view_ranked(struct engine *engine, GArray *ranked, task_rank *rank,
                           const void *context)
{
    struct ranked *entries = (void *)ranked->data;
    for (unsigned i = 0; i < ranked->len; i++) {
        struct task_view view = peek_task(engine->tasks->pdata[entries[i].index]);
        entries[i].rank = rank(context, &view);
    }
    g_array_sort(ranked, by_rank);

    GArray *views = new_views(sizeof(struct task_view), clear_task_view);
    for (unsigned i = 0; i < ranked->len && entries[i].rank != TASK_UNRANKED; i++)
        view_task(engine->tasks->pdata[entries[i].index], views);
    return views;
}

GArray *engine_first_tasks(struct engine *engine, size_t limit, task_rank *rank,
                           const void *context)
{
    g_autoptr(GArray) ranked = g_array_new(FALSE, FALSE, sizeof(struct ranked));
    int64_t bar = TASK_UNRANKED;

    engine_lock(engine);
    uint64_t generation = engine->generation;
    for (unsigned i = 0; i < engine->tasks->len;) {
        struct task_view view = peek_task(engine->tasks->pdata[i]);
        struct ranked entry = { rank(context, &view), i++ };
        if (entry.rank < bar)
            g_array_append_val(ranked, entry);
        if (ranked->len == 2 * limit)
            bar = keep_first(ranked, limit);
        if (i % PAGE == 0 && must_start_again(engine, generation)) {
            g_array_set_size(ranked, i = 0);
            bar = TASK_UNRANKED;
        }
    }
    keep_first(ranked, limit);
    GArray *views = view_ranked(engine, ranked, rank, context);
    engine_unlock(engine);
    return views;
}

static void clear_run_view(void *arg)
{
    struct run_view *view = arg;
    g_free(view->task);
    g_free(view->pool);
    g_free(view->origin);
    g_free(view->thread);
    g_free(view->name);
    g_free(view->lock);
    g_strfreev(view->argv);
    g_strfreev(view->after);
    g_strfreev(view->params);
}

static bool is_stopping(const struct run *run)
{
    const struct engine *engine = run->task->engine;
    if (!run->attempt)
        return run->cancelled;
    const struct deadlines *deadlines = &run->attempt->job.deadlines;
    return run->cancelled || deadlines->level != STOP_NONE ||
           engine->now >= deadlines->timeout_at ||
           (run->lease.id && engine->now >= run->lease.term_at) ||
           (engine->phase >= PHASE_TERM && !engine->restart);
}

static uint64_t awaited_run(const struct run *run)
{
    if (run->flow)
        return flow_step(run->flow, flow_unmet_parent(run))->run;
    FOR_EACH_STRING (item, run->spec.submission->after)
        if (unfinished_count(run->task->engine, submission_parent(*item)))
            return submission_parent(*item);
    return 0;
}

static void view_run(const struct run *run, GArray *views)
{
    struct event event = run_event(run, EVENT_STARTED);
    struct run_view view = {
        .id = event.run,
        .batch = event.batch,
        .flow = event.flow,
        .parent_run = event.parent_run,
        .after = g_strdupv(run->spec.after),
        .params = g_strdupv(run->spec.params),
        .name = g_strdup(event.name),
        .task = g_strdup(event.task),
        .pool = g_strdup(event.pool),
        .origin = g_strdup(event.origin),
        .thread = g_strdup(run->step.name),
        .argv = g_strdupv((char **)event.argv),
        .state = run->state == RUN_KEPT ? RUN_DELAYED : run->state,
        .stopping = is_stopping(run),
        .attempt = event.attempt,
        .priority = priority_of(run),
        .scheduled = event.scheduled,
        .not_before = run->spec.not_before,
        .started = run->attempt ? run->attempt->job.start.wall_time : 0,
    };
    if (run->state == RUN_AFTER)
        view.blocked_by = awaited_run(run);
    else if (run->state == RUN_IN_LINE && task_is_busy(run->task))
        view.blocked_by = turn_holder(run->task);
    else if (run->state == RUN_LOCKING)
        view.lock = g_strdup(locks_obstacle(run, &view.blocked_by));
    g_array_append_val(views, view);
}

/* A command is shown as the run that it would be. */
static void view_id(struct engine *engine, uint64_t id, GArray *views)
{
    const struct run *found = run_find(engine, id);
    struct command_place place = command_find(engine, id);
    if (found) {
        view_run(found, views);
    } else if (place.batch) {
        struct run run = { .spec = command_spec(place), .task = engine->submitted };
        run.state = place.batch->parents_left                ? RUN_AFTER
                    : run.spec.not_before > engine->now_wall ? RUN_DELAYED
                                                             : RUN_BLOCKED;
        view_run(&run, views);
        run_spec_clear(&run.spec);
    }
}

static void list_commands(const struct batch *batch, size_t limit, GArray *ids)
{
    for (const GList *link = batch->portions.head; link; link = link->next) {
        const struct portion *portion = link->data;
        for (size_t i = portion->next; i < portion->commands->items->len && ids->len < limit; i++)
            if (!portion->taken[i])
                g_array_append_val(ids, command_list_at(portion->commands, i)->id);
    }
}

static GArray *list_unfinished(struct engine *engine, size_t limit)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    const GQueue *const active[] = { &engine->running, &engine->starting, &engine->claiming };
    for (size_t i = 0; i < G_N_ELEMENTS(active); i++)
        for (const GList *link = active[i]->head; link && ids->len < limit; link = link->next)
            g_array_append_val(ids, ((struct run *)link->data)->spec.id);
    for (const GList *link = engine->unfinished.head; link && ids->len < limit; link = link->next)
        if (!run_is_active(link->data))
            g_array_append_val(ids, ((struct run *)link->data)->spec.id);
    for (const GList *link = engine->backlogs.head; link; link = link->next)
        list_commands(link->data, limit, ids);
    return ids;
}

GArray *engine_runs(struct engine *engine, size_t limit)
{
    GArray *views = new_views(sizeof(struct run_view), clear_run_view);
    engine_lock(engine);
    g_autoptr(GArray) ids = list_unfinished(engine, limit ? limit : SIZE_MAX);
    for (unsigned i = 0; i < ids->len; i++) {
        view_id(engine, g_array_index(ids, uint64_t, i), views);
        if (i % PAGE == PAGE - 1)
            let_others_in(engine);
    }
    engine_unlock(engine);
    return views;
}

char *engine_task_of_run(struct engine *engine, uint64_t id)
{
    engine_lock(engine);
    const struct run *run = run_find(engine, id);
    char *name = run ? g_strdup(run->task->name) : NULL;
    engine_unlock(engine);
    return name;
}

static int running_then_oldest(const void *left, const void *right)
{
    const struct run_view *a = left, *b = right;
    int order = (b->state == RUN_RUNNING) - (a->state == RUN_RUNNING);
    return order ? order : COMPARE(a->id, b->id);
}

GArray *engine_runs_of(struct engine *engine, size_t limit, task_filter *test, const void *context)
{
    GArray *views = new_views(sizeof(struct run_view), clear_run_view);
    engine_lock(engine);
    for (unsigned i = 0; i < engine->tasks->len; i++) {
        const struct task *task = engine->tasks->pdata[i];
        if (task->runs.head && test(context, task->name))
            for (const GList *link = task->runs.head; link && views->len < limit; link = link->next)
                view_run(link->data, views);
        if (i % PAGE == PAGE - 1)
            let_others_in(engine);
    }
    engine_unlock(engine);
    g_array_sort(views, running_then_oldest);
    return views;
}

GArray *engine_flow_runs(struct engine *engine, uint64_t id)
{
    GArray *views = new_views(sizeof(struct run_view), clear_run_view);
    engine_lock(engine);
    const struct flow *flow = flow_find(engine, id);
    for (const GList *link = flow ? flow->runs.head : NULL; link; link = link->next)
        view_run(link->data, views);
    if (!flow)
        view_id(engine, id, views);
    engine_unlock(engine);
    return views;
}
