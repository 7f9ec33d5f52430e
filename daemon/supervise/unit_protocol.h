/* Between a supervisor and tpoold-unit, which stands in for a run that is a unit of systemd's.
 * The unit is outside the supervisor's tree, so that program is never killed, only asked. */
#pragma once

#include "config/run_limits.h"
#include "supervise/start_failure.h"

#include <signal.h>

enum { UNIT_SIGNAL_STOP = SIGTERM, UNIT_SIGNAL_KILL = SIGUSR1 };

/* Sent on its channel when the unit has gone. */
struct unit_report {
    int status; /* as from wait() */
    bool is_skipped;
    struct run_usage usage;
    char error[START_FAILURE_SIZE];
};
