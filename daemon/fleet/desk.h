/* Clients' questions to the fleet's database. The desk has threads and connections of its own, only
 * while there are questions, so that none can hold up a renewal or a request that is local. */
#pragma once

#include "fleet/session.h"

#define DATABASE_IS_AWAY "the fleet's database is away: "

struct question {
    const char *function; /* one of schema/requests.sql; a constant */
    json_t *arguments;    /* consumed */
    bool insists;         /* with no answer it is asked again, for half a minute */

    /* Called once, from any thread. It owns the answer; if that is NULL, error says why. */
    void (*answered)(void *context, json_t *answer, const char *error);
    void *context;
};

struct desk;

struct desk *desk_new(void);
void desk_ask(struct desk *desk, const struct membership *member, const struct question *question);

/* Does not wait. Questions that are under way still get their answers. */
void desk_close(struct desk *desk);
