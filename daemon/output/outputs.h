/* The output of all attempts: the folder STATE/output, and what is known of those in use.
 * Everything here is safe from any thread. */
#pragma once

#include "base/numbers.h"
#include "model/event.h"
#include "output/chunk.h"

#include <glib.h>
#include <stdint.h>

/* What names an attempt, for tables of things that begin with one. */

struct attempt_key {
    uint64_t run;
    unsigned attempt;
};

static inline int attempt_key_compare(const struct attempt_key *a, const struct attempt_key *b)
{
    return a->run != b->run ? COMPARE(a->run, b->run) : COMPARE(a->attempt, b->attempt);
}

static inline guint attempt_key_hash(const void *key)
{
    return (guint)((const struct attempt_key *)key)->run * 31 +
           ((const struct attempt_key *)key)->attempt;
}

static inline gboolean attempt_key_equal(const void *a, const void *b)
{
    return attempt_key_compare(a, b) == 0;
}

/* A set, for g_hash_table_add(). */
static inline GHashTable *attempt_table_new(GDestroyNotify free_item)
{
    return g_hash_table_new_full(attempt_key_hash, attempt_key_equal, free_item, NULL);
}

struct outputs;

/* Touches no file. Free it after the runner, the control server and the database. */
struct outputs *outputs_new(const char *state_dir, struct event_bus *events);
void outputs_free(struct outputs *outputs); /* accepts NULL */

/* These three are for history, and wait for the disk. */

/* The bytes that an attempt's file takes on the disk; 0 if it has none. */
uint64_t outputs_size(struct outputs *outputs, uint64_t run, unsigned attempt);

/* Removes an attempt's file: now or, if it is being written or read, when that is over. */
void outputs_remove(struct outputs *outputs, uint64_t run, unsigned attempt);

typedef void output_visitor(void *context, struct attempt_key key);

/* Visits each file that is not in use. An attempt is in use from feed_new() to feed_free(), so call
 * this only after the runner has adopted what it found. */
void outputs_visit_unused(struct outputs *outputs, output_visitor *visit, void *context);

/* From now on, visits each attempt whose background has printed something and then gone. The
 * visitor may be NULL, and must not wait. */
void outputs_visit_grown(struct outputs *outputs, output_visitor *visit, void *context);

/* One attempt's output, for its feed and for those who read it. */

/* While there is a reference, the file stays. These fields never change. */
struct output {
    struct attempt_key key;
    char *path;
};

/* A new reference, whether or not the attempt has printed anything. Touches no file. */
struct output *output_get(struct outputs *outputs, uint64_t run, unsigned attempt);
struct output *output_ref(struct output *output);
void output_unref(struct output *output); /* accepts NULL */

/* The attempts of a run or batch or, if id is 0, of a task that have not ended, oldest first. */
GPtrArray *outputs_running(struct outputs *outputs, uint64_t id, const char *task);

/* What its feed has told, or OUTPUT_POSITION_NONE if it has had none. */
uint64_t output_told(struct output *output);

/* The latest chunks are held in memory too: a few, or more once the file has failed to take one.
 * Finds the first held byte from a position on. Returns what holds the data, or NULL. */
GBytes *output_find_recent(struct output *output, uint64_t position, struct output_chunk *chunk);

/* Of the text that history has for an attempt, the part that is truly the output's end: what
 * follows the last mark of a hole. A new reference. *is_all is false if there may have been more
 * before. */
GBytes *output_true_end(GBytes *kept, bool *is_all);
#define OUTPUT_HOLE_MARK " bytes left out here; see tpoolctl logs "

/* Hearing of new output */

struct output_news {
    struct output *output;
    uint64_t batch;
    const char *task;
    uint64_t from, to;
    bool is_background;
};

/* The listener may be NULL. It is bound by the rules for an event_sink. */
typedef void output_listener(void *context, const struct output_news *news);
void outputs_listen(struct outputs *outputs, output_listener *listener, void *context);

/* Pacing. A client that must get every byte holds a run back, so that nothing is overwritten before
 * it is read. */

/* Returns false if the run has such a client already. */
bool outputs_begin_pacing(struct outputs *outputs, uint64_t run);

/* With will_resume the last hold stands, for the client to renew through the next daemon. */
void outputs_end_pacing(struct outputs *outputs, uint64_t run, bool will_resume);

/* The client has been sent all before this position. */
void output_pace(struct output *output, uint64_t position);

/* For the feed */

struct output_source {
    uint64_t batch;
    const char *task; /* must last until output_detach() */
    uint64_t keep;
    void (*hold)(void *context, uint64_t position); /* may be NULL */
    void *context;
};

void output_attach(struct output *output, const struct output_source *source);
void output_detach(struct output *output);
void output_add(struct output *output, const struct output_chunk *chunk, bool is_stored);
void output_mark_ended(struct output *output);
void output_tell_grown(struct output *output);

/* Waits while the output is at its hold, by the rule that a supervisor follows. */
void output_await_client(struct output *output);

struct event_bus *outputs_events(struct outputs *outputs);
