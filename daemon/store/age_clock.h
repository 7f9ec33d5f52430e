/* The clock by which history ages. It counts only time that the host is known to have been up, so
 * no setting of the wall clock can make a row look old. */
#pragma once

#include "schedule/usec.h"
#include "store/sql.h"

struct age_clock {
    int64_t id;    /* there is only one row */
    uint64_t boot; /* the boot of the host in which `base` holds */
    usec_t base;   /* the clock's time, less the boot clock's */
    usec_t saved;  /* its time at the latest write; above 0 */
};

/* See table_complete(). */
void age_clock_complete(struct sql *sql);

/* Goes on from the file's clock. */
void age_clock_load(struct sql *sql, struct age_clock *clock);

/* Stores the time, and returns it. */
usec_t age_clock_save(struct sql *sql, struct age_clock *clock);

/* The time that a file has stored, or 0. */
usec_t age_clock_stored(struct sql *sql);
