/* A runner whose attempts only take time, on a virtual clock. Like supervisors, they go on while
 * there is no engine. */
#pragma once

#include "model/job.h"

/* How an attempt will go if nothing stops it. */
struct rehearsal_plan {
    usec_t duration; /* may be USEC_NEVER */
    bool fails;
    bool ignores_term;
    const char *output; /* may be NULL; it must last until the attempt has ended */
};

/* Called as each attempt starts, under the engine's lock. */
typedef struct rehearsal_plan rehearsal_planner(void *context, const struct job *job);

/* *now is the time. With keeps_records, an end is kept until the engine has it forgotten. */
struct runner *rehearsed_runner_new(const usec_t *now, bool keeps_records, rehearsal_planner *plan,
                                    void *context);
void rehearsed_runner_free(struct runner *runner);

/* When something next happens to an attempt, or USEC_NEVER. */
usec_t rehearsed_runner_next(struct runner *runner);

/* Lets one such thing happen. */
void rehearsed_runner_step(struct runner *runner);

/* The engine has gone. */
void rehearsed_runner_detach(struct runner *runner);

/* A new array of struct found_attempt for the next one, whose store has the ends up to last_end. */
GArray *rehearsed_runner_found(struct runner *runner, uint64_t last_end);
