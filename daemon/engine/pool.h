/* A named pool. libtpool's pool does all the counting of its places and its queue. */
#pragma once

#include "engine/state.h"

/* Needs no lock. */
struct pool *pool_new(struct engine *engine, const struct pool_conf *conf, char **error);

/* Where `caller_runs` and mail run. It is not among the engine's pools. */
struct pool *pool_new_overflow(struct engine *engine, char **error);

void pool_unref(struct pool *pool); /* accepts NULL */

/* Makes it one of the engine's pools. */
void pool_add(struct pool *pool);

/* Finds a draining pool too. */
struct pool *pool_find(struct engine *engine, const char *name);

/* It may have room, or a run to start, or have drained. */
void pool_changed(struct pool *pool);

struct tpool_stats pool_stats(struct pool *pool);

/* Applies a loaded config, which undoes `grow` and resizing only if the pool's keys changed. */
void pool_load(struct pool *pool, const struct pool_conf *conf);

/* A size that was asked for holds across restarts, until a stop or a change of its config. */
void pool_keep_size(struct pool *pool, bool keeps);
void pool_restore(struct pool *pool, const struct pool_record *record);

bool pool_resize(struct pool *pool, unsigned core, unsigned max);
void pool_set_paused(struct pool *pool, bool paused, usec_t until);

/* Lets its runs finish, then retires it. */
void pool_drain(struct pool *pool);
void pool_retire_if_drained(struct pool *pool);
void pool_announce_end(struct pool *pool);
