/* A shortcut between the daemon and a plugin's host. Most plugin runs are over in less time than it
 * takes to wake a supervisor, so the daemon sends a run straight to a host that is idle, and ends
 * the record itself if the run succeeds and prints nothing.
 *
 * It leaves a copy of the request in memory that it shares with the supervisor. Whatever wakes the
 * supervisor (output, the host's death, a deadline, a stop, the daemon's end), it first takes that
 * run over. It then sends the request again, since the daemon may have died before it sent it or
 * after it read the reply. A host answers a request that it has had before with the same reply.
 *
 * This needs only libc, and passes only within one build. */
#pragma once

#include "plugin/host_protocol.h"
#include "supervise/record.h"
#include "supervise/request.h"

struct shortcut_memory {
    _Atomic uint64_t offer;   /* the record's number and ticket; 0 if there is no run */
    _Atomic(usec_t) wakes_at; /* the supervisor's timer */
    _Atomic(usec_t) host_cpu; /* of the runs that the daemon has ended */
    uint32_t request_size;
    char request[REQUEST_INLINE_MAX];
};

struct shortcut {
    int socket; /* to the host; the daemon and the supervisor share this end */
    struct shortcut_memory *memory;
};

#define SHORTCUT_NONE ((struct shortcut){ .socket = -1 })

/* For a supervisor: makes one, and sends it to the daemon. Returns the host's end, or -1. */
int shortcut_make(struct shortcut *shortcut, int daemon);

/* For the daemon: takes it out of that message. */
void shortcut_accept(struct shortcut *shortcut, struct envelope *envelope);

void shortcut_close(struct shortcut *shortcut);

/* Whether the host is there, and the request fits. */
bool shortcut_can_send(const struct shortcut *shortcut, size_t size);

/* Moves an offered record to SENT. Returns false if the supervisor must be told to look. */
bool shortcut_send(struct shortcut *shortcut, struct record *record, unsigned number,
                   const char *request, size_t size);

/* Never waits. */
enum message_arrival shortcut_receive(const struct shortcut *shortcut, struct host_reply *reply);

/* Moves a record from SENT to DONE. Returns false if the end is the supervisor's to record. */
bool shortcut_end_run(struct shortcut *shortcut, struct record *record,
                      const struct host_reply *reply);

/* For the supervisor: returns the record that it has moved from SENT to TAKEN, and a START for it;
 * or NULL. From now on it will be woken for any deadline before wakes_at. */
struct record *shortcut_take_over(struct shortcut *shortcut, struct record *records,
                                  usec_t wakes_at, struct envelope *start);
