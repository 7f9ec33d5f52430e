/* Submitted commands are stored first, a page at a time, and only then answered and let go. */
#pragma once

#include "engine/state.h"

/* Takes a reference to the commands, which have their ids. */
void storing_begin(struct batch *batch, struct command_list *commands, struct client client);

/* Goes on with each batch whose last page has been answered; error is the answer. */
void storing_continue(struct engine *engine, const char *error);
