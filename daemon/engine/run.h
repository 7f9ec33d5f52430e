/* A run as an object: making it, finding it, the list that it waits on, and freeing it. */
#pragma once

#include "engine/state.h"

/* Takes over what spec owns. A zero id or attempt gets the next id, or 1. */
struct run *run_new(struct task *task, enum run_source source, const struct run_spec *spec);

/* Forgets the run, and nothing more: see run_end(). */
void run_free(struct run *run);

struct run *run_find(struct engine *engine, uint64_t id);
struct batch *batch_find(struct engine *engine, uint64_t id);

/* Ending one run can end others, so a loop that ends runs goes by their ids. */
GArray *run_ids(const GQueue *runs);

static inline bool run_has_worker(const struct run *run)
{
    return run->state == RUN_STARTING || run->state == RUN_RUNNING;
}

/* Moves the run to the end, or the front, of a list. */
void run_append(struct run *run, GQueue *list, enum run_state state);
void run_prepend(struct run *run, GQueue *list, enum run_state state);
void run_unlist(struct run *run);

/* Has it admitted when the lock is released. */
void run_make_ready(struct run *run);

/* Notes that the run has started, or never will. Harmless to repeat. */
void run_mark_begun(struct run *run);

/* Answers the client that asked for the run, if it is still waiting. error means rejected. */
void run_answer(struct run *run, const char *error);
