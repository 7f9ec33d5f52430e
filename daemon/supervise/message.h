/* What the daemon, the supervisors, their parent and plugin hosts send each other, over
 * SOCK_SEQPACKET. This needs only libc.
 *
 * LOOK, OUTPUT and STATE are a stored format, since a later release adopts this one's supervisors:
 * a receiver ignores the kinds, flags and added fields that it does not know. The other kinds pass
 * only within one build, for an adopted supervisor takes no further run. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MESSAGE_VERSION = 1, MESSAGE_FDS_MAX = 3, MESSAGE_DATA_MAX = 64 * 1024 };

enum message_kind {
    MESSAGE_LOOK = 1, /* to a supervisor: its record has changed */
    MESSAGE_OUTPUT,   /* from one: a chunk of the stream `number`, with or without its data */
    MESSAGE_STATE,    /* from one: its record's state is `number`, with `position` bytes printed */

    MESSAGE_SETUP,    /* to the parent: the limits on descriptors, and enum setup_fd */
    MESSAGE_FORK,     /* to the parent: a socket for a new supervisor */
    MESSAGE_READY,    /* from a new parent or supervisor: `number` is its id */
    MESSAGE_REFUSED,  /* in place of that: `number` is an errno */
    MESSAGE_START,    /* a request, for record `number` with the ticket `position` */
    MESSAGE_SHORTCUT, /* from a supervisor that starts a host; see shortcut.h */
    MESSAGE_STRAY, /* from one: what a host's processes printed on stream `number` between runs */
};

enum setup_fd { SETUP_MEMORY, SETUP_FILE, SETUP_FOLDER };

enum message_flag {
    MESSAGE_IS_STORED = 1,   /* OUTPUT: the file has it */
    MESSAGE_IS_REUSABLE = 2, /* STATE: it will take another run */
    MESSAGE_IS_IN_FILE = 4,  /* START: the request is in the last descriptor */
};

struct message {
    uint16_t version, size; /* any data starts at `size`; message_send() sets both */
    uint16_t kind, flags;
    int32_t number;
    uint32_t reserved;
    uint64_t position, length;
    int64_t time;
};

/* A message with all that travels beside it. */
struct envelope {
    struct message message;
    const char *data;
    size_t data_length;
    int fds[MESSAGE_FDS_MAX];
    size_t fd_count;
};

/* Never waits. Sets errno on failure. */
bool message_send(int socket, const struct envelope *envelope);

enum message_arrival { MESSAGE_NONE, MESSAGE_ARRIVED, MESSAGE_HUNG_UP };

/* There is room for the fields of later versions. */
struct message_buffer {
    char bytes[256 + MESSAGE_DATA_MAX];
};

/* Never waits. The data lies in the buffer, and the descriptors are the caller's to close. */
enum message_arrival message_receive(int socket, struct message_buffer *buffer,
                                     struct envelope *envelope);

/* The same, but waits up to timeout_ms, or for good if that is -1. */
enum message_arrival message_await(int socket, int timeout_ms, struct message_buffer *buffer,
                                   struct envelope *envelope);

/* Fills in all but the descriptors. Returns false if the bytes are no message. */
bool message_parse(struct envelope *envelope, const char *bytes, size_t length);

void envelope_close(struct envelope *envelope);
