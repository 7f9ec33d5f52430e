/* A named pool: libtpool's pool with the engine's view of it. */
#pragma once

#include "engine/state.h"

/* Starts no thread, and needs no lock. */
struct pool *pool_new(struct engine *engine, const struct pool_conf *conf, char **error);

/* Makes it one of the engine's pools. */
void pool_add(struct pool *pool);

/* Where `caller_runs` and mail run. */
struct pool *pool_new_overflow(struct engine *engine, char **error);

/* Waits for its threads, which may need the lock: call it without. */
void pool_free(struct pool *pool);

/* Finds a draining pool too, but never the overflow pool. */
struct pool *pool_find(struct engine *engine, const char *name);

/* Applies a loaded config, which undoes `grow` and resizing only if the pool's keys changed. */
void pool_load(struct pool *pool, const struct pool_conf *conf);

bool pool_resize(struct pool *pool, unsigned core, unsigned max);
void pool_set_paused(struct pool *pool, bool paused);

/* Lets its runs finish, then retires it. */
void pool_drain(struct pool *pool);
void pool_retire_if_drained(struct pool *pool);
void pool_announce_end(struct pool *pool);
