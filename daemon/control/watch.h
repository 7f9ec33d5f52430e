/* What a waiting client has yet to hear of a run and its flow, a batch or a task.
 *
 * The sink fills a watch from any thread, and the call's holder empties it. One lock guards all
 * watches; it is taken under the engine's and the bus's, and the mailbox's is taken under it. */
#pragma once

#include "control/call.h"
#include "output/output.h"
#include "store/history.h"

struct watches;
struct watch;

struct watches *watches_new(void);
void watches_free(struct watches *watches);

/* Costs one atomic load while nobody waits. */
void watches_sink(void *context, const struct event *event);

/* Fits outputs_listen(). */
void watches_hear_output(void *context, const struct output_news *news);

enum watch_output {
    WATCH_NO_OUTPUT,
    WATCH_OUTPUT,
    WATCH_PACED_OUTPUT, /* the run waits for the client, as for a pipe, unless it stops reading */
};

/* Listens from now on for the run or batch id or, if that is 0, for the task. */
struct watch *watch_new(struct call *call, uint64_t id, const char *task, enum watch_output output);
void watch_free(struct watch *watch);

/* These two come first, on a worker, and put what happened earlier before all that is heard. */
void watch_add_past(struct watch *watch, const struct event *past);
void watch_add_running(struct watch *watch, struct output *output);

/* From now on nothing more is heard. */
void watch_stop_listening(struct watch *watch);

/* The watched runs that have ended since the watch began. */
struct watch_tally {
    uint64_t ended;
    struct history_totals totals;
    const struct event *last; /* the last event of the run id itself; good until watch_free() */
    const struct event *failed_step; /* likewise, of the first in its flow */
};

/* Fills tally. Returns whether there is anything to send. */
bool watch_look(struct watch *watch, struct watch_tally *tally);

/* Turns some of it into rows; or fails, if the task is no longer the client's. For a worker. */
bool watch_send(struct watch *watch);

/* Passes, on the loop: step runs when there is something to send, or `ended` runs have ended. */
void watch_park(struct watch *watch, uint64_t ended, call_step *step);

/* Ends a park early. Does nothing at other times. */
void watch_rouse(struct watch *watch);
