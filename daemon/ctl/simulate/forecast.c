#include "ctl/simulate/forecast.h"

#include "base/text.h"

#include <inttypes.h>

/* A run that has started, or that `caller_runs` is about to start. */
struct live_run {
    struct holder holder;
    struct task_forecast *task;
    bool is_outside; /* it holds no thread of its pool */
    GList link;
};

struct observer {
    struct forecast *forecast;
    const struct forecast_options *options;
    GHashTable *live; /* run id -> struct live_run */
    usec_t last_settled;
};

static size_t slot_of(const struct forecast *forecast, usec_t time)
{
    const struct scenario *scenario = forecast->scenario;
    return CLAMP(time - scenario->from, 0, scenario->span - 1) * SLOT_COUNT / scenario->span;
}

static uint8_t *marks_of(struct task_forecast *task)
{
    if (!task->marks)
        task->marks = g_malloc0(SLOT_COUNT);
    return task->marks;
}

static void note_wait(struct forecast *forecast, struct task_forecast *task, usec_t from, usec_t to)
{
    if (to <= from)
        return;
    task->totals.longest_wait = MAX(task->totals.longest_wait, to - from);

    /* A wait for a sliver of a slot would hide that the task ran in it. */
    if ((to - from) * SLOT_COUNT * 2 < forecast->scenario->span)
        return;
    for (size_t slot = slot_of(forecast, from), last = slot_of(forecast, to - 1); slot <= last;)
        marks_of(task)[slot++] |= MARK_WAITING;
}

static void note_busy(struct forecast *forecast, struct task_forecast *task, usec_t from, usec_t to)
{
    bool fills_slot = (to - from) * SLOT_COUNT >= forecast->scenario->span;
    size_t last = slot_of(forecast, MAX(to - 1, from));
    for (size_t slot = slot_of(forecast, from); slot <= last;)
        marks_of(task)[slot++] |= fills_slot ? MARK_RUNNING : MARK_BRIEF;
    task->totals.busy += to - from;
}

static struct live_run *live_run(struct observer *observer, struct task_forecast *task, uint64_t id)
{
    struct live_run *run = g_hash_table_lookup(observer->live, &id);
    if (run)
        return run;
    run = g_new(struct live_run, 1);
    *run = (struct live_run){ { task->behaviour->conf->name, id, 0 }, task, .link.data = run };
    g_hash_table_insert(observer->live, &run->holder.run, run);
    return run;
}

static void add_holder(struct incident *incident, const struct holder *holder)
{
    if (incident->holder_count < HOLDERS_KEPT)
        incident->holders[incident->holder_count] = *holder;
    incident->holder_count++;
}

static void note_incident(struct observer *observer, struct task_forecast *task,
                          const struct event *event, enum incident_kind kind, enum mark mark)
{
    size_t slot = slot_of(observer->forecast, event->time);
    marks_of(task)[slot] |= mark;
    task->pool->slots[slot].marks |= mark;

    struct incident_list *list = &observer->forecast->incidents[kind];
    list->total++;
    if (list->first->len >= observer->options->incidents_kept)
        return;
    struct incident *incident = g_new0(struct incident, 1);
    incident->event = event_copy(event);
    for (const GList *link = task->pool->running.head; link; link = link->next)
        add_holder(incident, &((struct live_run *)link->data)->holder);
    g_ptr_array_add(list->first, incident);

    /* A worker is active from when it is handed a run, which comes before the run's `started`. */
    if (event->active > incident->holder_count)
        g_ptr_array_add(task->pool->open_incidents, incident);
}

static void on_started(struct observer *observer, struct task_forecast *task,
                       const struct event *event)
{
    struct live_run *run = live_run(observer, task, event->run);
    run->holder.since = event->time;
    task->totals.started++;
    note_wait(observer->forecast, task, event->time - event->late, event->time);
    if (run->is_outside)
        return;

    g_queue_push_tail_link(&task->pool->running, &run->link);
    for (unsigned i = 0; i < task->pool->open_incidents->len; i++) {
        struct incident *incident = task->pool->open_incidents->pdata[i];
        if (incident->holder_count < incident->event->active)
            add_holder(incident, &run->holder);
    }
}

static void on_finished(struct observer *observer, struct task_forecast *task,
                        const struct event *event)
{
    if (event_is_failure(event)) {
        task->totals.failed++;
        note_incident(observer, task, event, INCIDENT_FAILURE, MARK_FAILED);
    }
    struct live_run *run = g_hash_table_lookup(observer->live, &event->run);
    if (run && event->started) {
        note_busy(observer->forecast, task, event->started, event->time);
        if (!run->is_outside)
            g_queue_unlink(&task->pool->running, &run->link);
    }
    g_hash_table_remove(observer->live, &event->run);
}

static void on_rejected(struct observer *observer, struct task_forecast *task,
                        const struct event *event)
{
    task->totals.rejected++;
    task->totals.dropped += event->dropped;
    note_incident(observer, task, event, event->dropped ? INCIDENT_DROP : INCIDENT_REJECTION,
                  event->dropped ? MARK_DROPPED : MARK_REJECTED);
    if (event->policy == REJECT_CALLER_RUNS)
        live_run(observer, task, event->run)->is_outside = true;
}

static struct task_forecast *task_named(const struct forecast *forecast, const char *name)
{
    const struct behaviour *behaviour = scenario_behaviour(forecast->scenario, name);
    return behaviour ? &forecast->tasks[behaviour - forecast->scenario->behaviours] : NULL;
}

static void on_event(void *context, const struct event *event)
{
    struct observer *observer = context;
    if (observer->options->echo)
        observer->options->echo(NULL, event);
    struct task_forecast *task = task_named(observer->forecast, event->task);
    if (!task)
        return;

    switch (event->kind) {
    case EVENT_STARTED:
        on_started(observer, task, event);
        break;
    case EVENT_FINISHED:
        on_finished(observer, task, event);
        break;
    case EVENT_REJECTED:
        on_rejected(observer, task, event);
        break;
    case EVENT_SKIPPED:
    case EVENT_MISSED:
        task->totals.skipped += event_count(event);
        note_incident(observer, task, event, INCIDENT_SKIP, MARK_SKIPPED);
        break;
    default:
        note_incident(observer, task, event, INCIDENT_WARNING, 0);
    }
}

static void raise_slots(struct pool_forecast *pool, size_t first, size_t last)
{
    for (size_t i = first; i <= last; i++) {
        pool->slots[i].active = MAX(pool->slots[i].active, pool->now.active);
        pool->slots[i].queued = MAX(pool->slots[i].queued, pool->now.queued);
    }
}

/* The load that was last seen has held until now. */
static void carry_load(struct observer *observer, usec_t now)
{
    struct forecast *forecast = observer->forecast;
    size_t first = slot_of(forecast, observer->last_settled), last = slot_of(forecast, now - 1);
    for (size_t i = 0; i < forecast->scenario->config->pool_count; i++)
        raise_slots(&forecast->pools[i], first, last);
    observer->last_settled = now;
}

static bool on_settled(void *context, struct engine *engine, usec_t now)
{
    struct observer *observer = context;
    carry_load(observer, now);

    for (size_t i = 0; i < observer->forecast->scenario->config->pool_count; i++) {
        struct load_view load = engine_pool_load(engine, i);
        struct pool_forecast *pool = &observer->forecast->pools[i];
        pool->now.active = load.active;
        pool->now.queued = load.queued + load.blocked;
        pool->peak_active = MAX(pool->peak_active, load.active);
        pool->peak_queued = MAX(pool->peak_queued, load.queued);
        if (pool->open_incidents->len)
            g_ptr_array_set_size(pool->open_incidents, 0);
    }
    return true;
}

/* A run that is starved to the end has the longest wait of all, and no event to say so. */
static void on_ended(void *context, struct engine *engine)
{
    struct observer *observer = context;
    struct forecast *forecast = observer->forecast;
    usec_t end = forecast->scenario->from + forecast->scenario->span;
    carry_load(observer, end);

    g_autoptr(GArray) pools = engine_pools(engine);
    for (unsigned i = 0; i < pools->len; i++)
        forecast->pools[i].last_max = g_array_index(pools, struct pool_view, i).max;

    g_autoptr(GArray) runs = engine_runs(engine, 0);
    for (unsigned i = 0; i < runs->len; i++) {
        const struct run_view *run = &g_array_index(runs, struct run_view, i);
        struct task_forecast *task = task_named(forecast, run->task);
        if (!task || run->state == RUN_DELAYED)
            continue;
        if (run->state == RUN_RUNNING) {
            note_busy(forecast, task, run->started, end);
            continue;
        }
        forecast->left_waiting++;
        marks_of(task)[SLOT_COUNT - 1] |= MARK_WAITING;

        /* A chained run has its parent's due time, which says nothing of its own wait. */
        bool is_chained = g_str_has_suffix(run->origin, ")");
        if (!is_chained || run->not_before)
            note_wait(forecast, task, MAX(run->scheduled, run->not_before), end);
    }
}

static void free_incident(void *arg)
{
    struct incident *incident = arg;
    event_free(incident->event);
    g_free(incident);
}

static struct forecast *forecast_new(const struct scenario *scenario)
{
    const struct config *config = scenario->config;
    struct forecast *forecast = g_new0(struct forecast, 1);
    forecast->scenario = scenario;
    forecast->pools = g_new0(struct pool_forecast, config->pool_count);
    forecast->tasks = g_new0(struct task_forecast, config_written_tasks(config));

    g_autoptr(GHashTable) pools = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < config->pool_count; i++) {
        forecast->pools[i].conf = &config->pools[i];
        forecast->pools[i].open_incidents = g_ptr_array_new();
        g_hash_table_insert(pools, (char *)config->pools[i].name, &forecast->pools[i]);
    }
    for (size_t i = 0; i < config_written_tasks(config); i++) {
        forecast->tasks[i].behaviour = &scenario->behaviours[i];
        forecast->tasks[i].pool = g_hash_table_lookup(pools, config->tasks[i]->pool);
    }
    for (size_t i = 0; i < INCIDENT_KIND_COUNT; i++)
        forecast->incidents[i].first = g_ptr_array_new_with_free_func(free_incident);
    return forecast;
}

static void add_totals(struct totals *sum, const struct totals *more)
{
    sum->started += more->started;
    sum->rejected += more->rejected;
    sum->dropped += more->dropped;
    sum->skipped += more->skipped;
    sum->failed += more->failed;
    sum->busy = usec_add(sum->busy, more->busy);
    sum->longest_wait = MAX(sum->longest_wait, more->longest_wait);
}

struct forecast *forecast_make(const struct scenario *scenario,
                               const struct forecast_options *options, char **error)
{
    g_autoptr(Forecast) forecast = forecast_new(scenario);
    g_autoptr(GHashTable) live = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    struct observer observer = { forecast, options, live, scenario->from };
    if (!scenario_play(scenario, &(struct callbacks){ on_event, on_settled, on_ended, &observer },
                       error))
        return NULL;

    for (size_t i = 0; i < config_written_tasks(scenario->config); i++) {
        const struct task_forecast *task = &forecast->tasks[i];
        add_totals(&task->pool->totals, &task->totals);
        add_totals(&forecast->totals, &task->totals);
    }
    return g_steal_pointer(&forecast);
}

void forecast_free(struct forecast *forecast)
{
    const struct config *config = forecast->scenario->config;
    for (size_t i = 0; i < config->pool_count; i++)
        g_ptr_array_unref(forecast->pools[i].open_incidents);
    for (size_t i = 0; i < config_written_tasks(config); i++)
        g_free(forecast->tasks[i].marks);
    for (size_t i = 0; i < INCIDENT_KIND_COUNT; i++)
        g_ptr_array_unref(forecast->incidents[i].first);
    g_free(forecast->pools);
    g_free(forecast->tasks);
    g_free(forecast);
}

bool forecast_uses_pool(const struct pool_forecast *pool)
{
    return pool->totals.started || pool->totals.skipped;
}

bool forecast_guesses(const struct task_forecast *task)
{
    return task->totals.started && task->behaviour->source == SOURCE_GUESS;
}

int totals_compare(const struct totals *a, const struct totals *b)
{
    const uint64_t keys[][2] = {
        { a->dropped, b->dropped },           { a->failed, b->failed },
        { a->rejected, b->rejected },         { a->skipped, b->skipped },
        { a->longest_wait, b->longest_wait }, { a->busy, b->busy },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] > keys[i][1] ? -1 : 1;
    return 0;
}

char *forecast_verdict(const struct forecast *forecast)
{
    const struct totals *totals = &forecast->totals;
    GString *text = g_string_new(totals->dropped ? "" : "No run");
    if (totals->dropped)
        g_string_printf(text, "%" PRIu64 " run%s", totals->dropped, plural(totals->dropped));
    g_string_append(text, " would be dropped");
    if (totals->skipped)
        g_string_append_printf(text, ", %s %" PRIu64 " skipped", totals->dropped ? "and" : "but",
                               totals->skipped);

    size_t guesses = 0;
    for (size_t i = 0; i < config_written_tasks(forecast->scenario->config); i++)
        guesses += forecast_guesses(&forecast->tasks[i]);
    if (guesses)
        g_string_append_printf(text, ". This rests on %zu guessed duration%s", guesses,
                               plural(guesses));
    return g_string_free(g_string_append_c(text, '.'), FALSE);
}
