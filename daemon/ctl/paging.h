/* Showing long output through the user's pager. */
#pragma once

#include <stdbool.h>

/* Whether standard output is a terminal, and there is a pager for it. */
bool paging_is_possible(void);

/* Sends standard output to the pager, and standard error too if it is a terminal. */
void paging_begin(void);

/* Waits until the user has left the pager. Does nothing if none began. */
void paging_end(void);
