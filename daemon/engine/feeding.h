/* A batch's commands become runs one at a time, as their pool takes them, and a large batch is
 * cancelled in the same way. After a page of either it rests, so that it holds up nothing else. */
#pragma once

#include "engine/state.h"

/* Makes or cancels one run of a changed batch, or else takes the batch off that list. */
void batch_step(struct batch *batch);

void batches_wake(struct engine *engine);
