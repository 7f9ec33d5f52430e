/* The one event type that feeds the log, history and waiting clients. */
#pragma once

#include "config/model.h"
#include "model/receipt.h"
#include "model/run_spec.h"

enum event_kind {
    EVENT_READY,
    EVENT_RELOADED,
    EVENT_CONFIG_ERROR,
    EVENT_CONFIG_WARNING,
    EVENT_STOPPING,
    EVENT_POOL_TERMINATED,
    EVENT_STARTED,
    EVENT_OUTPUT,
    EVENT_FINISHED,
    EVENT_REJECTED,
    EVENT_SKIPPED,
    EVENT_MISSED,
    EVENT_PAUSED,
    EVENT_RESUMED,
    EVENT_OVERDUE,
    EVENT_NOTICE,  /* anything else that is worth a line: a resize, a recovery */
    EVENT_TROUBLE, /* the daemon's own errors: a full disk, a database that is away */
    EVENT_KIND_COUNT,
};

/* Pointers are good only during the call to a sink. Zero or NULL means "does not apply". */
struct event {
    enum event_kind kind;
    usec_t time;    /* wall time */
    uint64_t count; /* how many it stands for; 0 reads as 1 */
    const char *task, *pool, *origin;
    uint64_t run, batch;
    const char *const *argv; /* a submitted run's command */
    const char *name;        /* a submitted run's, if it was given one */

    /* As in the run's spec */
    uint64_t flow, parent_run;
    enum run_result parent_result;
    const char *const *after, *const *params;

    /* The whole message for the kinds that name no run; for `finished`, why it failed; for
     * `paused`, `resumed` and `overdue`, an explanation. */
    const char *text;

    /* rejected: full, shutdown. skipped: overlap, paused, backlog, dependency, condition, removed.
     * missed: down, late. paused, resumed: request, failures. overdue: no_success.
     * trouble, and the notice of its end: its topic. */
    const char *reason;

    /* This is the run's last event: `finished` with no retry to come, `rejected` and dropped, or
     * `skipped`. A run that is cancelled before it starts has a `finished` and no `started`. */
    bool ends_run;

    struct receipt receipt; /* output, finished */

    /* started, finished, rejected, skipped, missed */
    usec_t scheduled;
    unsigned attempt;

    /* started; late is set for finished too */
    const char *thread;
    usec_t late;

    /* output */
    enum output_stream stream;
    const char *line;
    size_t line_length;
    bool is_partial;

    /* finished */
    enum run_result result;
    int exit_status; /* -1 if there is none */
    int signal;
    usec_t started; /* wall time; 0 if it never started */
    usec_t duration, cpu;
    uint64_t max_rss_kb, max_processes, read_bytes, written_bytes;
    enum limit_met limit;
    usec_t retry_in; /* when a retry is to come */
    uint64_t printed;
    GBytes *last_output; /* NULL if it printed nothing */

    /* rejected */
    enum reject_policy policy;
    bool dropped;
    uint64_t pool_size, active, queued, completed;

    /* skipped */
    uint64_t blocked_by;
};

/* A copy that owns what it points to. event_free() accepts NULL. */
struct event *event_copy(const struct event *event);
struct event *event_copy_without_output(const struct event *event);
void event_free(struct event *event);

/* What history keeps of an attempt's output: its last 8 KB, from a line's start if one is near.
 * Returns a new reference, or NULL for NULL. */
#define OUTPUT_TAIL_BYTES 8192
GBytes *output_tail(GBytes *output);

/* The bytes that a copy takes, beside last_output. */
size_t event_size(const struct event *event);

static inline uint64_t event_count(const struct event *event)
{
    return event->count ? event->count : 1;
}

/* A run that was dropped, or an attempt that ended badly without being cancelled. */
bool event_is_failure(const struct event *event);

/* Whether it is a run's last event, and makes its flow a failure. A step that was skipped does
 * not; nor does one that follows a failure, as that is in the past once a retry has mended it. */
bool event_fails_flow(const struct event *event);

/* A start, an end that is no failure, or a due time that another host of the fleet took. */
bool event_is_routine(const struct event *event);

/* Equal for events of one task that tell the same story, so that one can stand for them all.
 * It is a hash so that folding need not fetch an old event from memory to compare it. */
uint64_t event_likeness(const struct event *event);

/* A sink is called for one event at a time, from any thread, often under the engine's lock.
 * It must be quick, must never wait for I/O, and must call neither the engine nor the bus. */
typedef void event_sink(void *context, const struct event *event);

struct event_bus;

struct event_bus *event_bus_new(void);
void event_bus_free(struct event_bus *bus);
void event_bus_add(struct event_bus *bus, event_sink *sink, void *context);
void event_bus_remove(struct event_bus *bus, event_sink *sink, void *context);
void event_bus_emit(struct event_bus *bus, const struct event *event);

/* Emits an event that is only a message, stamped with the system's time. */
void event_bus_say(struct event_bus *bus, enum event_kind kind, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* The same for trouble that has an end, and for that end. The alert is named "@" and the topic. */
void event_bus_trouble(struct event_bus *bus, const char *topic, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
void event_bus_recovery(struct event_bus *bus, const char *topic, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

static inline bool event_is_recovery(const struct event *event)
{
    return event->kind == EVENT_NOTICE && event->reason;
}
