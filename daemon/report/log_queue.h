/* What waits to be logged, and the rules by which it folds. It has no thread, lock or clock:
 * `now` is any clock that never steps back. */
#pragma once

#include "model/event.h"

#define LOG_EVENTS_PER_TASK 20 /* of one kind, in a second */
#define LOG_EVENTS_PER_SECOND 2000

struct log_queue;

/* A user's unit cannot raise journald's rate limit, past which entries vanish unannounced. */
enum log_rate { LOG_RATE_FULL, LOG_RATE_USER_UNIT };

struct log_queue *log_queue_new(enum log_rate rate);
void log_queue_free(struct log_queue *queue);

/* Queues the event or folds it. Returns true if log_queue_next_due() may now be earlier. */
bool log_queue_push(struct log_queue *queue, const struct event *event, usec_t now);

/* When there will next be something to take: 0 for at once, or USEC_NEVER. */
usec_t log_queue_next_due(const struct log_queue *queue);

/* Moves a few of the entries that are due to an empty list, in order. Returns true if more are
 * due. With flush, every fold is due. */
bool log_queue_take(struct log_queue *queue, usec_t now, bool flush, GQueue *entries);

/* Folds all queued output, so that the rest gets through sooner. */
void log_queue_shed_output(struct log_queue *queue, usec_t now);

/* Drops the queued lines that the next daemon will find unsigned, and log. */
void log_queue_drop_replayable(struct log_queue *queue);

/* The entries that wait. One may stand for several lines or events. */
size_t log_queue_length(const struct log_queue *queue);

/* Passes on each event of a list that was taken, and empties it. Does not touch the queue. */
void log_entries_consume(GQueue *entries, event_sink *sink, void *context);
