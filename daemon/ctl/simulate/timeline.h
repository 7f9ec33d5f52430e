#pragma once

#include "ctl/simulate/forecast.h"

/* Draws on standard output, within width columns if there are at least 60. */
void timeline_print(const struct forecast *forecast, size_t width);

/* A whole SVG document that refers to nothing outside it. Free it with g_free(). */
char *timeline_svg(const struct forecast *forecast);
