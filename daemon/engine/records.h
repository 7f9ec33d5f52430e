/* What the engine tells the store. Each call does nothing if there is no store. */
#pragma once

#include "engine/state.h"

/* Has what is staged committed when the lock is released, at least this durably. */
void records_require(struct engine *engine, enum durability durability);
void records_commit_staged(struct engine *engine);

/* Commits now, for a caller that needs to know when it is done. There must be a store. */
void records_commit(struct engine *engine, enum durability durability, store_done *done,
                    void *context);

/* Commits now, and waits for the write. It lets go of the lock meanwhile. */
void records_write_through(struct engine *engine, enum durability durability);

void records_save_task(struct task *task);
void records_forget_task(struct engine *engine, const char *name);
void records_save_pool(struct engine *engine, const char *name, bool paused);
void records_save_run(struct run *run, enum saved_state state);
void records_forget_run(struct run *run);
