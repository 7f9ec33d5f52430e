/* What a host offers its fleet: its tasks, each with the zone that its due times depend on, and its
 * pools. Only hosts with one zone are on duty for a task, or it would run once for each. */
#pragma once

#include "config/model.h"

/* As tpoold_join() takes them. */
char *offers_text(const struct config *config);

/* What to add to a due time to get the time of day that the schedule names. */
usec_t schedule_utc_offset(const struct schedule *schedule, usec_t due);
