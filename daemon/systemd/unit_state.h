/* How a service stands, and how it last ended. */
#pragma once

#include "systemd/manager.h"

struct unit_state {
    bool is_loaded;
    bool is_busy; /* it has a job, or is starting, running or stopping */
    bool has_failed;
    char result[32]; /* "success", "exit-code", "oom-kill" and so on */
    int main_code;   /* CLD_EXITED and its kin; 0 if its command has not ended */
    int main_status;
    int meets_conditions;
    uint64_t conditions_tried_at;                              /* 0 if not since it was loaded */
    uint64_t cpu_nsec, peak_memory, read_bytes, written_bytes; /* 0 if not known */
};

bool unit_state_read(sd_bus *bus, const char *service, struct unit_state *state, char **error);

/* Returns true if one of the signals that have arrived is about the unit, or the bus has closed.
 * What they tell goes into `heard`: systemd forgets how a unit ended when it unloads it. */
bool unit_has_news(sd_bus *bus, const char *unit, struct unit_state *heard);

/* Whether a condition has kept it from running. */
bool unit_was_skipped(const struct unit_state *state);
