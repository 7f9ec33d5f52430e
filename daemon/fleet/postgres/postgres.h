/* All that the daemon needs of libpq. It is a module, so that a single host does without it. */
#pragma once

#include "schedule/usec.h"

#include <glib.h>

#define POSTGRES_MODULE "tpoold-fleet.so"

/* The module's one symbol. Its number changes whenever this header does. */
#define POSTGRES_SYMBOL tpoold_postgres_2

struct postgres_session;

/* Errors are single lines that hold no password, freed with g_free(). */
struct postgres {
    struct postgres_session *(*connect)(const char *settings, char **error);

    /* Returns the last statement's rows, each an array of strings with "" for NULL. With no
     * parameters, sql may be several statements. After an error the session must be closed. */
    GPtrArray *(*query)(struct postgres_session *session, const char *sql,
                        const char *const *parameters, usec_t timeout, char **error);

    /* Waits for a notification, for `wake` to be readable, or for a time. Returns the payloads of
     * the notifications that have come, also during queries. */
    GPtrArray *(*listen)(struct postgres_session *session, int wake, usec_t timeout, char **error);

    void (*close)(struct postgres_session *session);
};
