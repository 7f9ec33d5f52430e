/* What the engine tells the store. All that one call to the engine stages is one commit, which
 * engine_advance() makes. With no store these do nothing. */
#pragma once

#include "engine/state.h"

/* The coming commit must be at least this durable. */
void records_require(struct engine *engine, enum durability durability);

/* The same, for a caller that waits: returns a number for records_are_written(). */
uint64_t records_await(struct engine *engine, enum durability durability);

/* Also true if the write has failed: the store says so itself, and runs go on. */
static inline bool records_are_written(const struct engine *engine, uint64_t commit)
{
    return commit <= engine->commits_answered;
}

void records_save_task(struct task *task);
void records_forget_task(struct engine *engine, const char *name);
void records_save_pool(struct engine *engine, const char *name, const struct pool_record *record);
void records_save_alert(struct engine *engine, const char *name, const struct alert_record *record);
void records_save_marks(struct engine *engine);
void records_save_file(const struct task *task, const struct seen_file *file);
void records_save_run(const struct run *run, enum saved_state state);
void records_save_ended(struct engine *engine, const struct saved_run *ended);
void records_forget_run(struct engine *engine, uint64_t id);
void records_save_batch(const struct batch *batch);

/* Of the portion that is being stored. */
void records_save_commands(const struct batch *batch, size_t first, size_t count);
void records_forget_commands(const struct batch *batch, size_t first, size_t count);
