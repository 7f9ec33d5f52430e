/* Inside a plugin host: what each run uses, and whether the plugin leaks. */
#pragma once

#include "plugin/host_protocol.h"

enum host_gauge {
    GAUGE_PEAK_KB,
    GAUGE_DATA_KB,
    GAUGE_ADDRESS_KB,
    GAUGE_LOCKED_KB,
    GAUGE_MAPPINGS,
    GAUGE_DESCRIPTORS,
    GAUGE_THREADS,
    GAUGE_PROCESSES,
    GAUGE_TIMERS,
    GAUGE_ALARMS,
    GAUGE_COUNT,
};

struct host_meter {
    uint64_t (*count_processes)(void); /* those that the plugin has started, zombies too */
    usec_t cpu;
    long faults;
    uint64_t runs;

    /* Reading takes longer than a quick run, so it is done less often while nothing grows. */
    usec_t read_at;
    unsigned interval, unread_runs;
    bool has_first_run; /* one of the unread runs was its task's first */

    uint64_t latest[GAUGE_COUNT];
    uint64_t leaked[GAUGE_COUNT];
};

/* Fills in the figures of the run that has just ended. What a task's first run takes, with its
 * setup, is not a leak. */
void host_meter_read(struct host_meter *meter, bool was_first_run, struct host_reply *reply);
