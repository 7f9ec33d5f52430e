#include "engine/records.h"

void records_require(struct engine *engine, enum durability durability)
{
    engine->staged = engine->options.store != NULL;
    engine->durability = MAX(engine->durability, durability);
}

uint64_t records_await(struct engine *engine, enum durability durability)
{
    records_require(engine, durability);
    engine->staged_is_awaited = engine->staged;
    return engine->commits_sent + engine->staged;
}

/* The store, noted as having something to commit; or NULL. */
static struct store *staging(struct engine *engine)
{
    records_require(engine, COMMIT_BEHIND);
    return engine->options.store;
}

void records_save_task(struct task *task)
{
    struct store *store = staging(task->engine);
    if (store && !task->removed)
        store->save_task(store, task->conf->name, &task->record);
}

void records_forget_task(struct engine *engine, const char *name)
{
    struct store *store = staging(engine);
    if (store)
        store->forget_task(store, name);
}

void records_save_pool(struct engine *engine, const char *name, const struct pool_record *record)
{
    struct store *store = staging(engine);
    if (store)
        store->save_pool(store, name, record);
}

void records_save_alert(struct engine *engine, const char *name, const struct alert_record *record)
{
    struct store *store = staging(engine);
    if (store)
        store->save_alert(store, name, record);
}

void records_save_marks(struct engine *engine)
{
    struct store *store = staging(engine);
    if (store)
        store->save_marks(store, &engine->marks);
}

void records_save_file(const struct task *task, const struct seen_file *file)
{
    struct store *store = staging(task->engine);
    if (store)
        store->save_file(store, task->name, file);
}

void records_save_run(const struct run *run, enum saved_state state)
{
    struct engine *engine = run->task->engine;
    struct store *store = staging(engine);
    if (!store || is_fleet_id(run->spec.id))
        return;
    bool has_started = state == SAVED_STARTING || state == SAVED_STARTED;
    struct saved_run saved = {
        .task = run->task->name,
        .state = state,
        .started = has_started && run->state > RUN_QUEUED ? engine->now_wall : 0,
        .cancelled = run->cancelled && state != SAVED_FAILED,
        .is_handed_off = run->is_handed_off,
        .lease = run->lease.id,
        .locks = run->exclusive_locks,
        .shared_locks = run->shared_locks,
        .spec = run->spec,
    };
    store->save_run(store, &saved);
}

void records_save_ended(struct engine *engine, const struct saved_run *ended)
{
    struct store *store = staging(engine);
    if (store)
        store->save_run(store, ended);
}

void records_forget_run(struct engine *engine, uint64_t id)
{
    struct store *store = staging(engine);
    if (store && !is_fleet_id(id))
        store->forget_run(store, id);
}

void records_save_batch(const struct batch *batch)
{
    struct store *store = staging(batch->engine);
    if (store)
        store->save_batch(store, &batch->saved);
}

void records_save_commands(const struct batch *batch, size_t first, size_t count)
{
    struct store *store = staging(batch->engine);
    if (store && count)
        store->save_commands(store, batch->id, batch->storing->commands, first, count);
}

void records_forget_commands(const struct batch *batch, size_t first, size_t count)
{
    struct store *store = staging(batch->engine);
    if (store && count)
        store->forget_commands(store, batch->id, batch->storing->commands, first, count);
}
