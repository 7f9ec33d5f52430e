/* "When next?" as pure functions. Nothing here reads a clock. */
#pragma once

#include "schedule/cron.h"
#include "schedule/quiet.h"
#include "schedule/usec.h"
#include "schedule/zone.h"

#include <stdbool.h>
#include <stddef.h>

enum schedule_kind {
    SCHEDULE_NONE,
    SCHEDULE_DELAY,
    SCHEDULE_FIXED_RATE,
    SCHEDULE_FIXED_DELAY,
    SCHEDULE_REBOOT,
    SCHEDULE_AT,
    SCHEDULE_CRON,
    SCHEDULE_EPOCH_RATE, /* a fleet's fixed rate: the wall times that are multiples of period */
};

struct schedule {
    enum schedule_kind kind;
    const char *text;     /* the value as written */
    usec_t period;        /* the three kinds of interval */
    usec_t initial_delay; /* DELAY, FIXED_RATE, FIXED_DELAY */
    usec_t at;            /* AT */
    usec_t jitter;        /* this task's own offset, added to each due time */
    struct cron *cron;    /* CRON */
    struct zone *zone;    /* never NULL */
    struct quiet *quiet;  /* may be NULL. The functions below count quiet due times too. */
};

/* True for AT, CRON and EPOCH_RATE. The others count elapsed time and ignore clock steps. */
bool schedule_follows_wall_clock(const struct schedule *schedule);

/* True if a due time must not come again when the clock is set back: AT, and a fixed-time cron. */
bool schedule_is_fixed_time(const struct schedule *schedule);

/* The first due time strictly after a wall time, jitter included, or USEC_NEVER.
 * For schedules that follow the wall clock, as are the two below. */
usec_t schedule_next(const struct schedule *schedule, usec_t after);

/* The last due time at or before a wall time, or INT64_MIN. */
usec_t schedule_previous(const struct schedule *schedule, usec_t until);

/* How many due times lie in (after, until]. Quick even for decades of every second. */
uint64_t schedule_count(const struct schedule *schedule, usec_t after, usec_t until);

/* Equal for schedules with the same due times, and never 0. It is stored, so it must not change
 * between releases. A saved position holds only while this stays the same. */
uint64_t schedule_identity(const struct schedule *schedule);

/* For people: "every 5s", "30s after each run", "30 2 * * * (Europe/Berlin)". */
char *schedule_describe(const struct schedule *schedule);

/* A task's own offset, from 0 to just under limit. host is the host's name, or the fleet's.
 * Like the identity, it must not change between releases. */
usec_t schedule_jitter(const char *host, const char *task, usec_t limit);
