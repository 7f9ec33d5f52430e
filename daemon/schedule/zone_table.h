/* A zone's offsets through time, as a TZif file (RFC 8536) gives them.
 * GTimeZone will not do: it does not tell when offsets change, keeps a replaced file's rules while
 * any reference lives, and misreads Europe/Dublin's yearly rule. */
#pragma once

#include "schedule/zone.h"

#include <stddef.h>

/* If it returns NULL, *problem is a constant that says what is wrong with the data. */
struct zone *zone_from_data(const char *name, const void *data, size_t size, const char **problem);
struct zone *zone_from_rule(const char *name, const char *rule); /* NULL if that is none */
