#include "engine/records.h"

#include "engine/monitor.h"

void records_require(struct engine *engine, enum durability durability)
{
    engine->staged = engine->options.store != NULL;
    engine->durability = MAX(engine->durability, durability);
}

/* Returns how durable the commit that follows must be. */
static enum durability unstage(struct engine *engine, enum durability wanted)
{
    enum durability durability = MAX(engine->durability, wanted);
    engine->staged = false;
    engine->durability = COMMIT_BEHIND;
    return durability;
}

void records_commit(struct engine *engine, enum durability durability, store_done *done,
                    void *context)
{
    struct store *store = engine->options.store;
    store->commit(store, engine->next_id, unstage(engine, durability), done, context);
}

void records_write_through(struct engine *engine, enum durability durability)
{
    struct store *store = engine->options.store;
    if (!store)
        return;
    uint64_t ticket = store->seal(store, engine->next_id, unstage(engine, durability));
    engine_unlock(engine);
    store->write_through(store, ticket);
    engine_lock(engine);
}

void records_commit_staged(struct engine *engine)
{
    if (engine->staged)
        records_commit(engine, COMMIT_BEHIND, NULL, NULL);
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

void records_save_pool(struct engine *engine, const char *name, bool paused)
{
    struct store *store = staging(engine);
    if (store)
        store->save_pool(store, name, paused);
}

void records_save_run(struct run *run, enum saved_state state)
{
    struct store *store = staging(run->task->engine);
    if (!store)
        return;
    store->save_run(store, run->task->conf->name, &run->spec, state, run->started_wall);
    run->stored = true;
}

void records_forget_run(struct run *run)
{
    if (!run->stored)
        return;
    struct store *store = staging(run->task->engine);
    store->forget_run(store, run->spec.id);
    run->stored = false;
}
