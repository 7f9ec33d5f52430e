#include "engine/records.h"

void records_require(struct engine *engine, enum durability durability)
{
    engine->staged = engine->options.store != NULL;
    engine->durability = MAX(engine->durability, durability);
}

void records_commit(struct engine *engine, enum durability durability, store_done *done,
                    void *context)
{
    struct store *store = engine->options.store;
    store->commit(store, engine->next_id, MAX(engine->durability, durability), done, context);
    engine->staged = false;
    engine->durability = COMMIT_BEHIND;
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
