/* Sizes as people write them. Units count in 1,024s. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Reads "512", "64k", "1.5G", "2 GB" or "2GiB".
 * On failure *error is a hint for the user, to be freed with g_free(). */
bool size_parse(const char *text, uint64_t *bytes, char **error);

/* The exact value, in the largest unit that divides it: "1536M". */
char *size_format(uint64_t bytes);

/* To about three digits: "97.5M". */
char *size_format_rough(uint64_t bytes);
