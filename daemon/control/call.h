/* One request on its way to its answer.
 *
 * A call has one holder at a time, so its fields need no lock. The loop holds it while it writes
 * its output, and while it is parked; else it is away, held by a step, a worker or a call-back. A
 * holder ends by passing it on: to the engine, or with a function marked "passes". Those return it
 * through calls.returned, whose lock orders the holders. Only the loop frees a call, and none that
 * is away. */
#pragma once

#include "control/own_tasks.h"
#include "control/peer.h"
#include "control/server.h"
#include "control/wire.h"

#include <pthread.h>
#include <stdatomic.h>

#define RESTARTING "the daemon is restarting"

/* For each user. There are workers for twice as many, so that one user holds up no other. */
enum { USER_MAX_CALLS = 8 };

struct call;
struct connection;
struct subscriptions;

typedef void call_step(struct call *call);

/* What a user without full access takes of the daemon. */
struct user_load {
    unsigned connections, calls; /* the loop's alone. A call may outlast its connection. */
    usec_t changes_until;        /* see own_requests.c; guarded by the lock of struct calls */
};

/* What all calls share. */
struct calls {
    struct control_options daemon;
    struct subscriptions *subscriptions;
    struct tpool *workers, *user_workers; /* apart, so that users cannot hold up root */
    GHashTable *users;                    /* struct user_load, by uid; the loop's alone */
    size_t away;                          /* calls; the loop's alone */
    atomic_bool is_restarting;            /* waiting clients are to go on with the next daemon */

    pthread_mutex_t lock; /* guards what follows; nothing is taken under it */
    GQueue returned;      /* calls that are on their way back to the loop */
    int wake_fd;          /* an eventfd, written when calls.returned stops being empty */
};

struct call {
    struct calls *calls;
    const struct control_options *daemon;
    enum access access;
    struct peer peer;
    bool admits_users;
    struct user_load *load; /* NULL with full access */
    struct own_tasks *own;  /* if set, the answer may tell of no other task */
    char *origin;           /* NULL for a reader */
    GString *line;          /* until it is parsed */
    json_t *request;

    GString *out;
    size_t listed; /* the items of its listing that have been written */
    bool is_answered;
    call_step *next;
    void *state; /* what the steps share */
    GDestroyNotify free_state;

    /* The loop's alone, whoever holds the call. */
    struct connection *connection; /* NULL once the client has gone */
    bool is_away;

    GList link; /* its data is set while the call is in calls.returned */
};

bool calls_open(struct calls *calls, const struct control_options *daemon, char **error);
void calls_close(struct calls *calls);

/* The next call that has returned, or NULL. */
struct call *calls_collect(struct calls *calls);

/* Consumes origin and line. */
struct call *call_new(struct calls *calls, enum access access, char *origin, GString *line);
void call_free(struct call *call);

/* On the loop: hands a call that is with the loop to its next step. */
void call_advance(struct call *call);

/* Frees any earlier state. */
void call_set_state(struct call *call, void *state, GDestroyNotify free_state);

/* Consumes row. */
void call_row(struct call *call, json_t *row);

/* Passes: these write the last line. They consume fields, which may be NULL. */
void call_succeed(struct call *call, json_t *fields);
void call_acknowledge(struct call *call, json_t *fields); /* also warns if it is not stored */
void call_fail_with(struct call *call, enum wire_error error, const char *message, json_t *fields);
void call_fail(struct call *call, enum wire_error error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Passes: step runs on the loop, once the client has taken the rows so far. */
void call_then(struct call *call, call_step *step);

/* Passes: step runs on a worker, where it may wait for the disk. */
void call_offload(struct call *call, call_step *step);

/* Passes, on the loop: step runs after the one call_wake() that any thread may then make. */
void call_park(struct call *call, call_step *step);
void call_wake(struct call *call);

/* Passes: sends each of count items, a page at a time as the client reads, and then a
 * last line with fields. Consumes items and fields. */
struct listing {
    void *items;
    GDestroyNotify free_items;
    size_t count;
    size_t page_items;
    void (*write)(struct call *call, void *items, size_t index);
    json_t *fields;
};
void call_list(struct call *call, const struct listing *listing);

/* The same for a GArray, in pages of the usual size. */
enum { PAGE_ROWS = 256 };
void call_list_array(struct call *call, GArray *items,
                     void (*write)(struct call *call, void *items, size_t index), json_t *fields);

/* Appends a last line that tells of an error. Consumes fields, which may be NULL. */
void append_failure(GString *out, enum wire_error error, const char *message, json_t *fields);
