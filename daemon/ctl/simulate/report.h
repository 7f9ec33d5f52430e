/* A forecast, for people. */
#pragma once

#include "ctl/simulate/forecast.h"

/* summary.c */

/* Prints the whole report on standard output. scenario is the forecast's, and is played again for
 * each pool that rejects. */
void summary_print(const struct forecast *forecast, struct scenario *scenario, bool in_full);

/* "a 1min, b 30s and 3 more": the guesses that the forecast rests on, or NULL. */
char *summary_guesses(const struct forecast *forecast, size_t limit);

/* timeline.c and svg.c */

/* Draws on standard output, within width columns if there are at least 60. */
void timeline_print(const struct forecast *forecast, size_t width);

/* A whole SVG document that refers to nothing outside it. Free it with g_free(). */
char *timeline_svg(const struct forecast *forecast);

/* Appends any bytes as the content of an element. */
void svg_append_text(GString *out, const char *text);
