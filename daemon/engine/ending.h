/* The one way out for every run. These give it its last event, and give back its lease and its
 * place. The run is still there afterwards, ENDED, until engine_advance() has seen to the rest. */
#pragma once

#include "engine/state.h"

struct ending {
    enum run_result result; /* NONE for an end that is neither success nor failure */
    bool has_started;       /* it got as far as the gate */
    bool fails_flow;
    usec_t duration;
    uint64_t printed;
    struct event *last; /* only if the task has something that may follow */
    GBytes *output;     /* likewise; for mail */
};

void ending_free(struct ending *ending); /* accepts NULL */

/* output may be NULL. A queued run must have been withdrawn. */
void run_end(struct run *run, struct event *last, enum run_result result, GBytes *output);

/* text and blocked_by say more, and may be NULL and 0. */
void run_skip(struct run *run, const char *reason, const char *text, uint64_t blocked_by);
void run_finish_unstarted(struct run *run, enum run_result result, const char *text);
