/* Ends of runs that the fleet's database has not been told of, kept for the next daemon in the
 * state folder. Without them, the fleet would report those runs as lost. */
#pragma once

#include "model/result.h"

#include <glib.h>
#include <stdint.h>

struct release {
    uint64_t lease;
    enum run_result result;
};

/* Adds a new struct release for each. */
void releases_load(const char *state_dir, GQueue *releases);

/* Replaces what is saved. It does not sync: a lease does not outlast a boot. */
void releases_save(const char *state_dir, const GQueue *releases);
