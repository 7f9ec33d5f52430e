/* `tpoold --check`. */
#pragma once

#include "service/options.h"

/* Returns the exit status. */
int config_check(const struct options *options);
