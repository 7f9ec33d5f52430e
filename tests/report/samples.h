/* Events to log. */
#pragma once

#include "model/event.h"

#define SAMPLE_TIME (INT64_C(1800000000) * USEC_SEC)

struct event sample_started(const char *task);
struct event sample_finished(const char *task, enum run_result result);
struct event sample_rejected(const char *task);
struct event sample_output(const char *task, const char *line);
