/* Durations as people write them. */
#pragma once

#include "schedule/usec.h"

#include <stdbool.h>

/* Reads "250ms", "1h 30min", "1.5h", "2 days" or "0", up to 100 years.
 * On failure *error is a hint for the user, to be freed with g_free(). */
bool duration_parse(const char *text, usec_t *duration, char **error);

/* The exact value, in a form that duration_parse() reads back: "1h 30min". */
char *duration_format(usec_t duration);

/* Rounded for a reader: "3min", "1.2s", "840us". */
char *duration_format_rough(usec_t duration);
