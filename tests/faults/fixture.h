/* What the fault tests add to the end-to-end fixture. */
#pragma once

#include "e2e/fixture.h"

/* Needs TICK to have been in the config all along. Ends every schedule, waits for the runs, and
 * stops the daemon. Fails unless TICK was due as often as the clock says, and the log agrees with
 * each counter and accounts for each due time. */
void close_books(void);

/* A connection to the daemon's socket. */
int connect_client(void);
