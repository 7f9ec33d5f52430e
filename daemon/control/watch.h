/* What a waiting client has yet to hear of a run, a batch or a task.
 *
 * The sink fills a watch from any thread, and the call's holder empties it. One lock guards all
 * watches; it is taken under the engine's and the bus's, and the mailbox's is taken under it. */
#pragma once

#include "control/call.h"
#include "store/history.h"

struct watches;
struct watch;

struct watches *watches_new(void);
void watches_free(struct watches *watches);

/* Costs one atomic load while nobody waits. */
void watches_sink(void *context, const struct event *event);

/* Fits engine_set_tap(). While a tapping client is behind but still reading, this waits for it, as
 * a pipe would. It gives up on one that has stopped. */
void watches_tap(void *context, uint64_t run, enum output_stream stream, const char *data,
                 size_t length);

enum watch_output {
    WATCH_NO_OUTPUT,
    WATCH_LOGGED_OUTPUT,
    WATCH_TAPPED_OUTPUT, /* every byte; for the one client that started the run */
};

/* Listens from now on for the run or batch id or, if that is 0, for the task. */
struct watch *watch_new(struct call *call, uint64_t id, const char *task, enum watch_output output);
void watch_free(struct watch *watch);

/* Fits engine_peek_output(): the text takes the place of what was heard from that run. */
void watch_catch_up(void *context, uint64_t run, const char *text, size_t length);

/* Whether watch_catch_up() was given anything. */
bool watch_saw_running(const struct watch *watch);

/* Sends a `finished` event from history with its output, in place of what was heard of it. */
void watch_replay(struct watch *watch, const struct event *past);

/* The watched runs that have ended since the watch began. */
struct watch_tally {
    uint64_t ended;
    struct history_totals totals;
    const struct event *last; /* the last event of the run id itself; good until watch_free() */
};

/* Turns some of what was heard into rows, and fills tally. Returns false if it left some. */
bool watch_send(struct watch *watch, struct watch_tally *tally);

/* The same for all that was heard up to now. For a worker. */
void watch_send_all(struct watch *watch);

/* Passes, on the loop: step runs when there is something to send, or `ended` runs have ended. */
void watch_park(struct watch *watch, uint64_t ended, call_step *step);

/* Ends a park early. Does nothing at other times. */
void watch_rouse(struct watch *watch);
