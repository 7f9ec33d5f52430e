/* The daemon's one unit of time. Wall times count from the Unix epoch. */
#pragma once

#include <stdint.h>

typedef int64_t usec_t;

#define USEC_MS INT64_C(1000)
#define USEC_SEC INT64_C(1000000)
#define USEC_MIN (60 * USEC_SEC)
#define USEC_HOUR (60 * USEC_MIN)
#define USEC_DAY (24 * USEC_HOUR)
#define USEC_NEVER INT64_MAX

/* Saturates, so that a huge delay means "never" and not "long ago". */
static inline usec_t usec_add(usec_t time, usec_t offset)
{
    usec_t sum;
    if (time == USEC_NEVER || __builtin_add_overflow(time, offset, &sum))
        return USEC_NEVER;
    return sum;
}
