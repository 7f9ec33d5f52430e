/* The system's clocks, and the timer thread that drives an engine by them. */
#pragma once

#include "engine/engine.h"

struct ticker;

struct ticker *ticker_new(char **error);
struct engine_clock *ticker_clock(struct ticker *ticker);

/* Starts the thread. Call it after engine_start(). */
bool ticker_start(struct ticker *ticker, struct engine *engine, char **error);

/* Ends the thread; the clock can still be used. */
void ticker_stop(struct ticker *ticker);

/* After engine_free(). */
void ticker_free(struct ticker *ticker);
