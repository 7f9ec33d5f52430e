/* What the database's clock should read, by the boot clock. A reading that jumps is believed only
 * once it has stood for a whole lease, by when every live lease has been renewed by it. */
#pragma once

#include "schedule/usec.h"

#include <stdbool.h>

struct database_clock {
    bool is_known;
    usec_t offset;    /* from the boot clock; until it is known, that of this host's wall clock */
    usec_t jumped_at; /* on the boot clock; 0 while the readings agree */
};

/* It read `time` at some moment between `sent` and `received`, on the boot clock. */
void database_clock_note(struct database_clock *clock, usec_t time, usec_t sent, usec_t received,
                         usec_t lease);
