/* Inside a plugin host: what each run uses, and whether the plugin leaks. */
#pragma once

#include "plugin/host_protocol.h"

struct host_meter {
    usec_t cpu;
    long faults;
    uint64_t peak_kb, first_peak_kb, allowed_growth_kb;
    int allowed_fd;
};

void host_meter_init(struct host_meter *meter);

/* Fills in the figures of the run that has just ended. */
void host_meter_read(struct host_meter *meter, struct host_reply *reply);
