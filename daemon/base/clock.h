/* The kernel's clocks in the daemon's unit of time. */
#pragma once

#include "schedule/usec.h"

#include <time.h>

static inline usec_t clock_read(clockid_t id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return now.tv_sec * USEC_SEC + now.tv_nsec / 1000;
}

static inline usec_t boot_time(void)
{
    return clock_read(CLOCK_BOOTTIME);
}

static inline struct timespec timespec_of(usec_t time)
{
    return (struct timespec){ time / USEC_SEC, time % USEC_SEC * 1000 };
}
