/* Time zones, and wall times as text. Errors are hints for the user, freed with g_free(). */
#pragma once

#include "schedule/usec.h"

#include <glib.h>
#include <stdbool.h>

/* Immutable and reference-counted; safe from any thread. */
struct zone;

/* Reads a tzdata zone afresh from its file. A NULL name is the host's zone. */
struct zone *zone_open(const char *name, char **error);
struct zone *zone_open_host_or_utc(void);
/* Where the host's zone and tzdata's are read from. */
#define HOST_ZONE_FOLDER "/etc"
#define HOST_ZONE_NAME "localtime"
const char *zone_folder(void);

struct zone *zone_ref(struct zone *zone);
void zone_unref(struct zone *zone); /* accepts NULL */
const char *zone_name(const struct zone *zone);

typedef struct zone Zone;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Zone, zone_unref)

/* Reads "2027-03-01 09:00" and its usual spellings. Without an offset the time is in zone. */
bool zone_parse_time(const struct zone *zone, const char *text, usec_t *time, char **error);

/* The same, but a date alone means the last instant of that day. */
bool zone_parse_end_time(const struct zone *zone, const char *text, usec_t *time, char **error);

/* ISO 8601 to the second, with the zone's offset: "2027-03-01T09:00:00+01:00". */
char *zone_format_time(const struct zone *zone, usec_t time);

/* A stretch of time with one offset. Times are seconds from the epoch; offsets, seconds east. */
struct zone_span {
    int64_t start, end; /* end is the next span's start; INT64_MIN and INT64_MAX are open ends */
    int offset, previous_offset;
};

struct zone_span zone_span_at(const struct zone *zone, int64_t second);
