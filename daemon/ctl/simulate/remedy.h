/* How much larger a pool must be not to reject, found by playing the scenario again. */
#pragma once

#include "ctl/simulate/scenario.h"

enum setting { SETTING_THREADS, SETTING_QUEUE, SETTING_COUNT };

struct remedy {
    unsigned value;   /* with it the pool rejects nothing, and with one less it does; 0: none */
    bool is_smallest; /* every smaller value was tried; a schedule can make a larger one worse */
    usec_t longest_wait;
};

/* For a pool that rejects as it is. The scenario is as before when this returns. */
struct remedy remedy_find(struct scenario *scenario, size_t pool, enum setting setting);

/* The keys to write: "core = 2; max = 6;". Free the result with g_free(). */
char *remedy_keys(const struct pool_conf *pool, enum setting setting, unsigned value);
