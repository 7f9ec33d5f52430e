/* When the news that has gathered may go out, so that a burst is one message and a storm is few.
 * Times are on one clock that never steps. */
#pragma once

#include "schedule/usec.h"

#include <stdbool.h>

struct alert_pace {
    bool is_gathering;
    usec_t first_news;
    usec_t paid_until; /* each sending pushes it on, and time catches up with it */
};

/* Notes news, and returns when to send if no more comes. */
usec_t pace_gather(struct alert_pace *pace, usec_t now);
void pace_sent(struct alert_pace *pace, usec_t now);
