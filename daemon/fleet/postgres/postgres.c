#include "fleet/postgres/postgres.h"

#include <libpq-fe.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>

struct postgres_session {
    PGconn *connection;
};

static char *first_line(const char *message)
{
    return g_strndup(message, strcspn(message, "\n"));
}

/* A password with a bare @ or / in a URI spills into these, which libpq's errors quote. */
static bool looks_misread(const PQconninfoOption *option)
{
    if (!option->val)
        return false;
    if (g_str_equal(option->keyword, "port"))
        return option->val[strspn(option->val, "0123456789,")] != '\0';
    bool is_place = g_str_equal(option->keyword, "host") || g_str_equal(option->keyword, "dbname");
    return is_place && option->val[0] && strchr(option->val + 1, '@');
}

static bool is_well_formed(const char *settings)
{
    PQconninfoOption *options = PQconninfoParse(settings, NULL);
    bool well_formed = options != NULL;
    for (const PQconninfoOption *option = options; well_formed && option->keyword; option++)
        well_formed = !looks_misread(option);
    PQconninfoFree(options);
    return well_formed;
}

static void ignore_notice(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const char *message)
{
}

static void close_session(struct postgres_session *session)
{
    PQfinish(session->connection);
    g_free(session);
}

static struct postgres_session *connect_session(const char *settings, char **error)
{
    if (!is_well_formed(settings)) {
        *error = g_strdup("fleet.postgres is not a libpq connection string; in a URI, "
                          "percent-encode the password");
        return NULL;
    }

    /* Settings override what stands before them. */
    const char *keys[] = { "connect_timeout", "application_name", "target_session_attrs",
                           "dbname",          "client_encoding",  NULL };
    const char *values[] = { "5", "tpoold", "read-write", settings, "UTF8", NULL };
    struct postgres_session *session = g_new(struct postgres_session, 1);
    session->connection = PQconnectdbParams(keys, values, 1);
    if (PQstatus(session->connection) != CONNECTION_OK) {
        *error = first_line(PQerrorMessage(session->connection));
        close_session(session);
        return NULL;
    }
    PQsetNoticeProcessor(session->connection, ignore_notice, NULL);
    PQsetnonblocking(session->connection, 1);
    return session;
}

/* Waits until PQgetResult() will not. Returns NULL, or what went wrong. */
static const char *await_result(PGconn *connection, usec_t deadline)
{
    for (;;) {
        int unsent = PQflush(connection);
        if (unsent < 0)
            return PQerrorMessage(connection);
        if (!PQisBusy(connection))
            return NULL;

        struct pollfd socket = { PQsocket(connection), POLLIN | (unsent ? POLLOUT : 0), 0 };
        usec_t left = MAX(deadline - g_get_monotonic_time(), 0);
        if (poll(&socket, 1, (int)(left / USEC_MS)) == 0)
            return "it did not answer in time";
        if (!PQconsumeInput(connection))
            return PQerrorMessage(connection);
    }
}

static void copy_rows(const PGresult *result, GPtrArray *rows)
{
    g_ptr_array_set_size(rows, 0);
    for (int row = 0; row < PQntuples(result); row++) {
        char **fields = g_new0(char *, PQnfields(result) + 1);
        for (int field = 0; field < PQnfields(result); field++)
            fields[field] = g_strdup(PQgetvalue(result, row, field));
        g_ptr_array_add(rows, fields);
    }
}

static GPtrArray *query(struct postgres_session *session, const char *sql,
                        const char *const *parameters, usec_t timeout, char **error)
{
    PGconn *connection = session->connection;
    usec_t deadline = g_get_monotonic_time() + timeout;
    int sent = parameters ? PQsendQueryParams(connection, sql, g_strv_length((char **)parameters),
                                              NULL, parameters, NULL, NULL, 0)
                          : PQsendQuery(connection, sql);
    const char *trouble = sent ? NULL : PQerrorMessage(connection);

    /* Rows count only once the results have ended: the commit comes last, and may fail. */
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    while (!trouble && !(trouble = await_result(connection, deadline))) {
        PGresult *result = PQgetResult(connection);
        if (!result)
            return g_steal_pointer(&rows);
        ExecStatusType status = PQresultStatus(result);
        if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK)
            trouble = PQerrorMessage(connection);
        copy_rows(result, rows);
        PQclear(result);
    }
    *error = first_line(trouble);
    return NULL;
}

static void take_notifications(PGconn *connection, GPtrArray *payloads)
{
    for (PGnotify *notification; (notification = PQnotifies(connection)); PQfreemem(notification))
        g_ptr_array_add(payloads, g_strdup(notification->extra));
}

static GPtrArray *await_notifications(struct postgres_session *session, int wake, usec_t timeout,
                                      char **error)
{
    PGconn *connection = session->connection;
    g_autoptr(GPtrArray) payloads = g_ptr_array_new_with_free_func(g_free);
    take_notifications(connection, payloads);
    struct pollfd ends[] = { { PQsocket(connection), POLLIN, 0 }, { wake, POLLIN, 0 } };
    if (!payloads->len && timeout > 0)
        poll(ends, G_N_ELEMENTS(ends), (int)((MIN(timeout, USEC_HOUR) + USEC_MS - 1) / USEC_MS));
    if (ends[0].revents && !PQconsumeInput(connection)) {
        *error = first_line(PQerrorMessage(connection));
        return NULL;
    }
    take_notifications(connection, payloads);
    return g_steal_pointer(&payloads);
}

const struct postgres POSTGRES_SYMBOL = { connect_session, query, await_notifications,
                                          close_session };
