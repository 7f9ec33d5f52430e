/* Having a person edit a file. */
#pragma once

#include <stdbool.h>

/* $VISUAL or $EDITOR. Prints why it failed. */
bool editor_run(const char *path);

/* After a version that has errors. Asks only on a terminal. */
bool editor_wants_another_go(void);
