/* A call that puts questions to the fleet's database. It is parked meanwhile, so it holds no
 * worker, and its client or the daemon may leave at any time. Everything here is for the loop. */
#pragma once

#include "control/call.h"

/* The first member of such a call's state. Zero it to begin with. */
struct fleet_call {
    json_t *answer; /* NULL if there was none, or a refusal */
    char *error;    /* then why */
    enum wire_error error_kind;

    struct reply *reply;
    sd_event_source *timer;
    call_step *then;
};

void fleet_call_clear(struct fleet_call *state);

/* Gives the call a zeroed state of that size, which owns nothing but its first member. */
void *fleet_call_begin(struct call *call, size_t size);

struct asking {
    const char *function; /* see struct question */
    json_t *arguments;
    bool insists;
    usec_t timeout; /* 0: as long as the database takes, or until it has failed */
};

/* Passes: `then` runs on the loop with the answer or the error. */
void fleet_call_ask(struct call *call, struct asking asking, call_step *then);

/* Passes: step runs on the loop after that time. */
void fleet_call_pause(struct call *call, usec_t time, call_step *step);

/* The answer. If there is none it passes the call, with the error. */
json_t *fleet_call_answer(struct call *call);

/* An end, as tpoold_describe_end() gives it, as an event's row with its `host`. With is_outcome it
 * also has `exit_code`. */
json_t *fleet_end_row(const struct call *call, const json_t *end, bool is_outcome);
