/* Inside a supervisor: takes a run's output from its pipes to its file and to the daemon. What the
 * file cannot take waits a moment for a daemon that is slow, but not for one that is frozen or
 * gone. */
#pragma once

#include "output/file.h"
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
    const struct record *record;  /* NULL between runs */
    struct output_writer writer;
    usec_t last_heard;
    usec_t last_told;
    usec_t tell_at; /* when the daemon is to hear how far the file has got; 0 if it has */

    char *unsent; /* messages with their data, from `unsent_start` on; NULL if there is none */
    size_t unsent_start, unsent_end;
    usec_t unsent_moved; /* when the daemon last took one, or the first was kept */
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

/* Returns true once no message is waiting for room in the socket. */
bool capture_send_unsent(struct capture *capture);

/* The time until which the pipes should be left alone, because of those; or 0. */
usec_t capture_pause(const struct capture *capture);

/* Reads once. Returns how many bytes it took. */
size_t capture_read(struct capture *capture, enum output_stream stream, uint64_t most);

/* Reads what the pipes hold now, and closes those that are at their end. */
void capture_drain(struct capture *capture);
