/* A batch on its way. Its commands are stored first, and only then answered. They become runs one
 * at a time, as their pool takes them, and are cancelled in the same way. Each of these goes a page
 * at a time, so that it holds up nothing else. */
#pragma once

#include "engine/state.h"

/* Takes a reference to the commands, which have their ids. */
void storing_begin(struct batch *batch, struct command_list *commands, struct client client);

/* Goes on with each batch whose last page has been answered; error is the answer. */
void storing_continue(struct engine *engine, const char *error);

/* Makes or cancels one run of a changed batch, or else takes the batch off that list. */
void batch_step(struct batch *batch);

void batches_wake(struct engine *engine);
