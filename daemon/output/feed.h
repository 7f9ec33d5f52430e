/* Takes one attempt's output from the runner to the log, to clients and into its outcome.
 * One thread at a time may use a feed.
 *
 *   supervised:  new, { take | step }, end, step until false, finish, { take | step }, flush, free
 *   adopted:     the same, beginning with take_file, and then with end if it has ended
 *   a plugin:    new, { print }, finish, free
 */
#pragma once

#include "model/job.h"
#include "output/chunk.h"
#include "output/outputs.h"

enum { OUTPUT_LINE_MAX = 3968 }; /* a longer line is logged in pieces */

struct feed;

/* Asks that the attempt's pipes be read no further than a position; OUTPUT_POSITION_NONE lets go.
 * It is called from any thread from feed_new() until feed_free(), under a lock that the feed takes
 * too. */
typedef void feed_hold(void *context, uint64_t position);

/* The strings are copied. */
struct feed_options {
    uint64_t run, batch;
    unsigned attempt;
    const char *task, *pool;
    uint64_t log_limit; /* output_limit; for an adopted attempt, as it was at the start */
    uint64_t keep;
    bool is_mailed;

    struct receipt receipt; /* the record's word, and its value with the low bits 0; or none */
    feed_hold *hold;        /* NULL with feed_print(), which does its own waiting */
    void *context;
};

/* All but the last three fields. */
struct feed_options feed_options_of(const struct job *job);

/* Does no I/O, and may be called under the engine's lock. */
struct feed *feed_new(struct outputs *outputs, const struct feed_options *options);

/* Logs nothing: what is held back is left to the next daemon. Accepts NULL. */
void feed_free(struct feed *feed);

/* For the attempt's output_writer. Good until feed_free(). */
const char *feed_path(const struct feed *feed);

/* Chunks come in order, but any may be left out or come twice. is_stored is what
 * output_writer_add() returned. A stored chunk needs no data, and from log_limit on it is a waste
 * to send any. Reads no file. Returns true if feed_step() has work. */
bool feed_take(struct feed *feed, const struct output_chunk *chunk, bool is_stored);

/* Learns from the file how much has been printed. Returns true if feed_step() has work. */
bool feed_take_file(struct feed *feed);

/* Logs up to 64 KB of what it has fallen behind with. Returns true if there is more. */
bool feed_step(struct feed *feed);

/* The attempt ended when so much had been printed; the rest is its background's. If its supervisor
 * died without saying, pass OUTPUT_POSITION_NONE. Returns true if feed_step() has work. */
bool feed_end(struct feed *feed, uint64_t printed);

/* Logs what is held back, and sets outcome->output and ->receipt. outcome is NULL if an earlier
 * daemon has reported the end. Returns true if feed_step() has work, from the background. */
bool feed_finish(struct feed *feed, struct job_outcome *outcome);

/* Logs all that is left, once the background's pipes have closed. */
void feed_flush(struct feed *feed);

/* For output that is made inside the daemon: writes the file too. It may wait for a client. */
void feed_print(struct feed *feed, enum output_stream stream, const char *data, size_t length);

/* Appends a line of the daemon's own, such as a warning about env_file. Have the text written as
 * the attempt's first standard error, by its supervisor or with feed_print(). */
void output_remark(GString *text, const char *format, ...) G_GNUC_PRINTF(2, 3);
