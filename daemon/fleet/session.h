/* One connection to a fleet's database, whose calls block. After any error, close it. */
#pragma once

#include "fleet/postgres/postgres.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Loads the module that holds libpq. It stays loaded. */
const struct postgres *postgres_load(const char *module_dir, char **error);

struct membership {
    const struct postgres *postgres;
    char *fleet, *settings, *host;
    usec_t lease;
};

void membership_copy(struct membership *to, const struct membership *from);
void membership_clear(struct membership *membership);

struct session {
    struct membership member;
    struct postgres_session *connection;
};

/* Connects, and makes the tables or brings them up to date. */
struct session *session_open(const struct membership *membership, char **error);
void session_close(struct session *session); /* accepts NULL */

/* Ends any earlier connection that had this key, and waits until it has gone. What was sent over it
 * has by then taken effect, or never will. */
bool session_succeed(struct session *session, int64_t key, char **error);

/* Calls one of the schema's functions with the fleet's name, and then the arguments. */
GPtrArray *session_call(struct session *session, const char *function, const char *const *arguments,
                        char **error);

/* A number as an argument, good to the end of the block. */
#define NUMBER(value) number_text((char[24]){ 0 }, (int64_t)(value))
const char *number_text(char text[24], int64_t value);

static inline const char *row_text(const GPtrArray *rows, unsigned row, unsigned column)
{
    return ((char **)rows->pdata[row])[column];
}

static inline int64_t row_number(const GPtrArray *rows, unsigned row, unsigned column)
{
    return g_ascii_strtoll(row_text(rows, row, column), NULL, 10);
}
