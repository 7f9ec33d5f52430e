#pragma once

#include "schedule/usec.h"

#include <sys/resource.h>

static inline usec_t usage_cpu(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * USEC_SEC + usage->ru_utime.tv_usec +
           usage->ru_stime.tv_usec;
}
