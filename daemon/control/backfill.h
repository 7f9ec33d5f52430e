/* The due times that a backfill is to run. */
#pragma once

#include "control/wire.h"
#include "report/view.h"

/* Appends those in the request's span that have come. Returns NULL, or a new message. */
char *backfill_times(const json_t *request, struct task_view task, GArray *times);
