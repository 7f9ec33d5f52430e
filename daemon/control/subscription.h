/* What a waiting client has yet to hear of a run and its flow, a batch or a task.
 *
 * The sink fills a subscription from any thread, and the call's holder empties it. One lock guards
 * all subscriptions; it is taken under the engine's and the bus's, and that of struct calls is
 * taken under it. */
#pragma once

#include "control/call.h"
#include "output/outputs.h"
#include "store/history.h"

struct subscriptions;
struct subscription;

struct subscriptions *subscriptions_new(void);
void subscriptions_free(struct subscriptions *subscriptions);

/* Costs one atomic load while nobody waits. */
void subscriptions_sink(void *context, const struct event *event);

/* Fits outputs_listen(). */
void subscriptions_hear_output(void *context, const struct output_news *news);

enum subscription_output {
    OUTPUT_UNWANTED,
    OUTPUT_WANTED,
    OUTPUT_PACED, /* the run waits for the client, as for a pipe, unless it stops reading */
};

/* Listens from now on for the run or batch id or, if that is 0, for the task. */
struct subscription *subscription_new(struct call *call, uint64_t id, const char *task,
                                      enum subscription_output output);
void subscription_free(struct subscription *subscription);

/* These two come first, on a worker, and put what happened earlier before all that is heard. */
void subscription_add_past(struct subscription *subscription, const struct event *past);
void subscription_add_running(struct subscription *subscription, struct output *output);

/* From now on nothing more is heard. */
void subscription_stop_listening(struct subscription *subscription);

/* The runs that have ended since the subscription began. */
struct subscription_tally {
    uint64_t ended;
    struct history_totals totals;
    const struct event
        *last; /* the last event of the run id itself; good until subscription_free() */
    const struct event *failed_step; /* likewise, of the first in its flow */
};

/* Fills tally. Returns whether there is anything to send. */
bool subscription_look(struct subscription *subscription, struct subscription_tally *tally);

/* Turns some of it into rows; or fails, if the task is no longer the client's. For a worker. */
bool subscription_send(struct subscription *subscription);

/* Passes, on the loop: step runs when there is something to send, or `ended` runs have ended. */
void subscription_park(struct subscription *subscription, uint64_t ended, call_step *step);

/* Ends a park early. Does nothing at other times. */
void subscription_wake(struct subscription *subscription);
