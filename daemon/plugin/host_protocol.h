/* What the daemon and a plugin host say over the stream socket at FD_CHANNEL. Both come from one
 * build, since the daemon holds the host's program open.
 *
 * When the daemon shuts its side for writing, the host tears down and exits. When the socket is
 * closed outright, the daemon has died, and the host kills itself. */
#pragma once

#include "schedule/usec.h"

#include <stdbool.h>

/* A request is followed by string_count strings, each with its NUL, and then by the input. */
enum host_verb {
    HOST_COPY,  /* the path to copy into FD_PLUGIN */
    HOST_CHECK, /* any number of args, each with its own reply */
    HOST_RUN,   /* enum host_run_string */
};

enum host_run_string { RUN_TASK, RUN_ARGS, RUN_DIRECTORY, RUN_ENVIRONMENT };

struct host_request {
    enum host_verb verb;
    uint32_t string_count;
    uint64_t size; /* of all that follows */
    uint64_t input_length;

    uint64_t run;
    uint32_t attempt, umask;
    usec_t cpu_limit; /* 0: none */
    bool directory_is_optional;
    bool is_crowded;
};

enum host_verdict { HOST_OK, HOST_FAILED, HOST_CANNOT_LOAD };

#define HOST_REPLY_MARK UINT32_C(0x74706c64)

struct host_reply {
    uint32_t mark; /* tells a reply from what a faulty plugin wrote to the socket */
    enum host_verdict verdict;
    usec_t cpu;
    uint64_t max_rss_kb;
    bool is_spent; /* it must not be used again */
    char message[999];
};
