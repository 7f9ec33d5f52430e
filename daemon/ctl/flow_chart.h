/* A flow on the screen. */
#pragma once

#include "control/wire.h"

/* From the answer to `show` with a run. */
void flow_chart_print(const json_t *flow);
