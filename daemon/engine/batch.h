/* Submissions that have something unfinished, and their commands that are not yet runs. */
#pragma once

#include "engine/state.h"

/* Copies saved, but for its commands. */
struct batch *batch_new(struct engine *engine, const struct saved_batch *saved);
void batch_free(struct batch *batch);
void batch_free_if_done(struct batch *batch);
struct batch *batch_find(struct engine *engine, uint64_t id);

/* Takes a reference to the commands. */
struct portion *portion_new(struct command_list *commands);
void portion_free(struct portion *portion);
void portion_take(struct portion *portion, size_t index);

/* Takes the portion over, and counts its commands as due. */
void batch_add_portion(struct batch *batch, struct portion *portion);

/* A command that is not yet a run. batch is NULL for none. */
struct command_place {
    struct batch *batch;
    struct portion *portion;
    size_t index;
};
struct command_place command_find(struct engine *engine, uint64_t id);
struct command_place batch_next_command(struct batch *batch);

/* What its run would be. The caller owns the result. */
struct run_spec command_spec(struct command_place place);

/* The same, for the run that is about to be made. */
struct run_spec command_take(struct command_place place);

/* Moves it to the end of one of the engine's lists, or with NULL takes it off. */
void batch_list(struct batch *batch, GQueue *list);

/* It may have a run to make or to cancel now. */
void batch_changed(struct batch *batch);

/* Whether its commands wait for their time or for another run. */
static inline bool batch_is_held(const struct batch *batch)
{
    return batch->runs[RUN_AFTER] ||
           (batch->runs[RUN_DELAYED] && batch->saved.not_before > batch->engine->now_wall);
}
