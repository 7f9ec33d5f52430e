/* Loading the module that holds libpq. */
#pragma once

#include "fleet/postgres/postgres.h"

/* It stays loaded. */
const struct postgres *postgres_load(const char *module_dir, char **error);
