/* Rebuilding a damaged database from the rows that can still be read. */
#pragma once

#include "store/sql.h"

/* Copies tables and rows to an empty database. Any error is left in `to`. */
void salvage_copy(struct sql *from, struct sql *to);

/* Makes the rows agree with each other again, once the copy has today's format. */
void salvage_mend(struct sql *sql);
