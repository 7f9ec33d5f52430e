/* The `tasks` request's `order`, `match` and `limit`. */
#pragma once

#include "control/call.h"

/* The views that the request asks for, or NULL if its order is not known. */
GArray *tasks_in_order(const struct call *call);
