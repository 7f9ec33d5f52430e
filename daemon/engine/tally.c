#include "engine/tally.h"

#include "engine/alerts.h"
#include "engine/records.h"

struct event task_event(const struct task *task, enum event_kind kind)
{
    return (struct event){
        .kind = kind,
        .task = task->conf->name,
        .pool = task->conf->pool,
        .origin = task->conf->origin,
        .exit_status = -1,
    };
}

struct event run_event(const struct run *run, enum event_kind kind)
{
    const struct run_spec *spec = &run->spec;
    struct event event = task_event(run->task, kind);
    event.run = spec->id;
    event.scheduled = spec->scheduled;
    event.attempt = spec->attempt;
    event.flow = spec->flow;
    event.parent_run = spec->parent_run;
    event.parent_result = spec->parent_result;
    event.after = (const char *const *)spec->after;
    event.params = (const char *const *)spec->params;
    if (spec->submission) {
        event.name = spec->submission->name;
        event.batch = spec->submission->is_batch ? spec->submission->id : 0;
        event.origin = spec->submission->origin;
        event.pool = spec->submission->pool;
        event.argv = (const char *const *)spec->argv;
    }
    if (spec->origin)
        event.origin = spec->origin;
    if (run->pool)
        event.pool = run->pool->name;
    return event;
}

static void count_event(struct run_counts *counts, const struct event *event)
{
    uint64_t count = event_count(event);
    switch (event->kind) {
    case EVENT_STARTED:
        counts->started++;
        counts->late_sum += event->late;
        break;
    case EVENT_FINISHED:
        counts->finished[event->result]++;
        counts->retried += !event->ends_run;
        counts->duration_sum += event->duration;
        break;
    case EVENT_REJECTED:
        counts->rejected += count;
        counts->dropped += event->dropped ? count : 0;
        break;
    case EVENT_SKIPPED:
    case EVENT_MISSED:
        *(event->kind == EVENT_SKIPPED ? &counts->skipped : &counts->missed) += count;
        counts->due += event->run ? 0 : count; /* no run was made for these */
        break;
    default:
        break;
    }
    counts->unfinished -= event->ends_run;
}

void tally(struct engine *engine, struct task *task, struct event *event)
{
    event->time = engine->now_wall;
    if (task) {
        count_event(&task->counts, event);
        count_event(&engine->counts, event);
    }
    for (int i = 0; event->kind == EVENT_STARTED && i < LATENESS_BOUND_COUNT; i++)
        engine->started_within[i] += event->late <= lateness_bounds[i];
    event_bus_emit(engine->options.events, event);
    records_require(engine, COMMIT_BEHIND); /* history has staged it */
    if (task)
        alerts_note_event(task, event);
}

void tally_say(struct engine *engine, enum event_kind kind, const char *pool, const char *origin,
               const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    struct event event = { .kind = kind, .pool = pool, .origin = origin, .text = text };
    tally(engine, NULL, &event);
}

void tally_new_runs(struct task *task, uint64_t count)
{
    task->counts.due += count;
    task->counts.unfinished += count;
    task->engine->counts.due += count;
    task->engine->counts.unfinished += count;
}

static void count_health(struct task *task, int change)
{
    const struct task_health *health = &task->record.health;
    struct engine *engine = task->engine;
    if (task->removed || task == engine->submitted)
        return;
    engine->paused_tasks += health->paused != PAUSE_NONE ? change : 0;
    engine->overdue_tasks += health->overdue ? change : 0;
    engine->failing_tasks += health->failures_in_a_row ? change : 0;
}

void tally_health(struct task *task, struct task_health health)
{
    count_health(task, -1);
    task->record.health = health;
    count_health(task, 1);
}
