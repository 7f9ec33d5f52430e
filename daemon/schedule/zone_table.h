/* A zone's offsets through time, as a TZif file (RFC 8536) gives them.
 * GTimeZone will not do: it does not tell when offsets change, keeps a replaced file's rules while
 * any reference lives, and misreads Europe/Dublin's yearly rule. */
#pragma once

#include "schedule/zone_rule.h"

#include <stddef.h>

struct zone_change {
    int64_t second;
    int offset;
};

struct zone_table {
    struct zone_change *changes; /* ascending; the first is at INT64_MIN */
    size_t count;
    struct zone_rule rule; /* holds after the last change */
};

/* Returns NULL, or a constant that says what is wrong with the data. */
const char *zone_table_read(struct zone_table *table, const void *data, size_t size);
bool zone_table_from_rule(struct zone_table *table, const char *rule);
void zone_table_clear(struct zone_table *table);

struct zone_span zone_table_span(const struct zone_table *table, int64_t second);
