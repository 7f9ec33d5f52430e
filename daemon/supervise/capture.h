/* Inside a supervisor: takes a run's output from its pipes to its file and to the daemon. Neither a
 * full disk nor a daemon that is frozen or gone ever holds it up. */
#pragma once

#include "output/writer.h"
#include "supervise/message.h"
#include "supervise/record.h"

/* The supervisor's connection, as far as a run uses it. */
struct uplink {
    int fd;        /* -1 while there is no daemon */
    bool has_news; /* the daemon is owed a STATE, as soon as the socket has room */
    struct message_buffer *buffer;
};

struct capture {
    struct uplink *uplink;
    int pipes[STREAM_COUNT];      /* each is closed at its end */
    int write_ends[STREAM_COUNT]; /* kept while the child lives, so that its end wakes us once */
    const struct record *record;  /* NULL drops what is read */
    struct output_writer writer;
    usec_t last_heard;
};

void capture_init(struct capture *capture, struct uplink *uplink);

/* Sets errno on failure. */
bool capture_open_pipes(struct capture *capture);
void capture_close_write_ends(struct capture *capture);
void capture_close_pipes(struct capture *capture);
bool capture_has_pipes(const struct capture *capture);

/* What is read between these two is one attempt's. The path must last as long. */
void capture_begin(struct capture *capture, const struct record *record, const char *path,
                   const char *preface);
void capture_finish(struct capture *capture);

static inline uint64_t capture_printed(const struct capture *capture)
{
    return capture->writer.header.printed;
}

/* Reads once. Returns how many bytes it took. */
size_t capture_read(struct capture *capture, enum output_stream stream, uint64_t most);

/* Reads what the pipes hold now, and closes those that are at their end. */
void capture_drain(struct capture *capture);
