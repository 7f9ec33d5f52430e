/* What history.c needs of the database. */
#pragma once

#include "store/database.h"

const char *database_path(const struct database *database);

/* Waits until everything committed so far has been written, or has failed to be. */
void database_flush(struct database *database);
