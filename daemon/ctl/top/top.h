/* The live screen. Both return the exit status. */
#pragma once

#include "schedule/usec.h"

int top_run(usec_t interval);

/* Prints what the screen would be made from, once. */
int top_print_json(void);
