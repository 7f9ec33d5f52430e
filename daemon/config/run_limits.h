/* The limits of a run or a pool, and what became of them. This needs only libc. */
#pragma once

#include "schedule/usec.h"

#include <stdbool.h>
#include <stdint.h>

/* What is bounded for a whole tree of processes. 0 is no limit. */
struct tree_limits {
    uint64_t memory;
    uint32_t cpu; /* in per cent of one CPU */
    uint32_t processes;
};

/* The cgroup controller that each of those needs. */
enum controller {
    CONTROLLER_MEMORY = 1,
    CONTROLLER_CPU = 2,
    CONTROLLER_PIDS = 4,
    CONTROLLERS_ALL = 7,
};

static inline unsigned controllers_for(const struct tree_limits *limits)
{
    return (limits->memory ? CONTROLLER_MEMORY : 0) | (limits->cpu ? CONTROLLER_CPU : 0) |
           (limits->processes ? CONTROLLER_PIDS : 0);
}

static inline uint64_t tighter_limit(uint64_t a, uint64_t b)
{
    return a && (!b || a < b) ? a : b;
}

/* The tighter of each pair, for the chosen controllers alone. */
static inline struct tree_limits tighter_limits(const struct tree_limits *a,
                                                const struct tree_limits *b, unsigned controllers)
{
    return (struct tree_limits){
        .memory = controllers & CONTROLLER_MEMORY ? tighter_limit(a->memory, b->memory) : 0,
        .cpu = controllers & CONTROLLER_CPU ? tighter_limit(a->cpu, b->cpu) : 0,
        .processes = controllers & CONTROLLER_PIDS ? tighter_limit(a->processes, b->processes) : 0,
    };
}

/* Records store these: add to the end. */
enum limit_met {
    MET_NONE,
    MET_MEMORY,
    MET_POOL_MEMORY,
    MET_HOST_MEMORY,
    MET_PROCESSES,
    MET_POOL_PROCESSES,
    MET_CPU,
    MET_CPU_TIME,
    MET_COUNT,
};

/* The kernel has killed a process of the run. */
static inline bool is_memory_limit(enum limit_met limit)
{
    return limit == MET_MEMORY || limit == MET_POOL_MEMORY || limit == MET_HOST_MEMORY;
}

/* What a run has used. 0 is "not measured". */
struct run_usage {
    usec_t cpu;
    uint64_t peak_memory, peak_processes, read_bytes, written_bytes;
    enum limit_met limit;
};
