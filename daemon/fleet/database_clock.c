#include "fleet/database_clock.h"

#include <glib.h>
#include <stdlib.h>

/* Far more than two clocks drift between beats, and less than a lease's margin. */
#define DRIFT_PER_LEASE 20

void database_clock_note(struct database_clock *clock, usec_t time, usec_t sent, usec_t received,
                         usec_t lease)
{
    usec_t nearest = CLAMP(clock->offset, time - received, time - sent);
    bool has_jumped = clock->is_known && llabs(nearest - clock->offset) > lease / DRIFT_PER_LEASE;
    if (has_jumped && !clock->jumped_at)
        clock->jumped_at = received;
    if (!has_jumped || sent - clock->jumped_at > lease)
        *clock = (struct database_clock){ .is_known = true, .offset = nearest };
}
