/* The way from each released format of the state to the next. */
#pragma once

#include "store/sql.h"

#define STATE_FORMAT 2

/* Takes every step from that format on, in the caller's transaction. */
void migrate(struct sql *sql, int format);
