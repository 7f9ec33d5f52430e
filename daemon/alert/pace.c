#include "alert/pace.h"

#include <glib.h>

#define LULL USEC_SEC
#define LONGEST_GATHERING (10 * USEC_SEC)
#define STEADY_INTERVAL USEC_MIN
enum { SENDINGS_IN_A_ROW = 10 };

usec_t pace_gather(struct alert_pace *pace, usec_t now)
{
    if (!pace->is_gathering)
        pace->first_news = now;
    pace->is_gathering = true;
    usec_t gathered = MIN(now + LULL, pace->first_news + LONGEST_GATHERING);
    return MAX(gathered, pace->paid_until - (SENDINGS_IN_A_ROW - 1) * STEADY_INTERVAL);
}

void pace_sent(struct alert_pace *pace, usec_t now)
{
    pace->is_gathering = false;
    pace->paid_until = MAX(pace->paid_until, now) + STEADY_INTERVAL;
}
