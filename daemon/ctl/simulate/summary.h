#pragma once

#include "ctl/simulate/forecast.h"

/* Prints the whole report on standard output. scenario is the forecast's, and is played again for
 * each pool that rejects. */
void summary_print(const struct forecast *forecast, struct scenario *scenario, bool in_full);

/* "a 1min, b 30s and 3 more": the guesses that the forecast rests on, or NULL. */
char *summary_guesses(const struct forecast *forecast, size_t limit);
