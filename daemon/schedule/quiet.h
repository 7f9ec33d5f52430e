/* Quiet times: the weekdays, hours and dates of `not_during`. */
#pragma once

#include "schedule/zone.h"

/* Reference-counted, and immutable once it is shared. */
struct quiet;

struct quiet *quiet_new(void);
struct quiet *quiet_ref(struct quiet *quiet); /* these two accept NULL */
void quiet_unref(struct quiet *quiet);

/* Adds an item such as "mon..fri 09:00..17:00". */
bool quiet_add(struct quiet *quiet, const char *text, char **error);

/* Whether a wall time is quiet. The answer holds at least until *until. */
bool quiet_covers(const struct quiet *quiet, const struct zone *zone, usec_t time, usec_t *until);

/* The first time from this one on that is not quiet; USEC_NEVER if that is years away. quiet may be
 * NULL. */
usec_t quiet_end(const struct quiet *quiet, const struct zone *zone, usec_t time);
