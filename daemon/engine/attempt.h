/* One attempt of a run, on its worker: the start gate, execution, and its result. */
#pragma once

#include "engine/state.h"

/* What the pools' workers run. */
int attempt_work(void *arg);
