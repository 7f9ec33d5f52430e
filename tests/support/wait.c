#include "support/wait.h"

#include <glib.h>

enum { PATIENCE_SECONDS = 45, PAUSE_USEC = 3000 };

int64_t wait_deadline(void)
{
    return g_get_monotonic_time() + PATIENCE_SECONDS * G_TIME_SPAN_SECOND;
}

bool wait_more(int64_t deadline)
{
    g_usleep(PAUSE_USEC);
    return g_get_monotonic_time() < deadline;
}
