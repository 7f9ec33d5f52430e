/* Of the hosts that have an alert for a fleet task, one tells people. */
#pragma once

#include "engine/state.h"

struct alert;

/* For an alert whose step is due. If it returns false, the fleet's answer has it planned again. */
bool fleet_lets_tell(struct alert *alert, bool is_recovery);

/* It has come to be wrong, or stopped being so. */
void fleet_watch_alert(const struct alert *alert, bool is_wrong);
