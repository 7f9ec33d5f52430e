/* What the fleet's database has yet to be told. It is kept in the state folder while the database
 * is away, and for the next daemon. Sending any of it twice does no harm.
 *
 * Before a request that may win something is sent, the means to undo it are put here too, and they
 * are taken out again with its answer. So a request that had no answer is undone by the next. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct outbox {
    int64_t key;      /* for session_succeed() */
    json_t *releases; /* as tpoold_exchange_claims() takes them */
    json_t *ends;     /* as tpoold_exchange_runs() does */
    json_t *pauses;   /* by task */
    char *path;
    char *saved; /* the file's text, or NULL if there is none */
};

void outbox_load(struct outbox *outbox, const char *state_dir);
void outbox_clear(struct outbox *outbox);
bool outbox_is_empty(const struct outbox *outbox);

/* Makes the file agree. It does not sync: a lease does not outlast a boot. */
void outbox_save(struct outbox *outbox);

/* An end for a run that never started or, with run 0, for all that the request took. */
json_t *give_back_json(uint64_t run, int64_t request);

/* Removes the first so many items of releases or ends. */
void outbox_drop(json_t **items, size_t count);
