#include "fleet/session.h"

#include "fleet/schema.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

#define QUERY_TIMEOUT (5 * USEC_SEC)

static const char session_settings[] =
    /* Whatever the server's defaults: a claim must see the one before it, and outlive a crash. */
    "set default_transaction_isolation = 'read committed';"
    "select set_config('synchronous_commit', 'on', false)"
    " where current_setting('synchronous_commit') = 'off';"
    /* The server gives up before we do, or it would go on waiting for a client that has left. */
    "set statement_timeout = '4s';"
    /* A queue's size swings faster than its statistics, so no plan may rely on them. */
    "set enable_seqscan = off; set enable_bitmapscan = off; set jit = off;"
    "set max_parallel_workers_per_gather = 0; set plan_cache_mode = force_generic_plan";

const struct postgres *postgres_load(const char *module_dir, char **error)
{
    g_autofree char *path = g_build_filename(module_dir, POSTGRES_MODULE, NULL);
    void *module = dlopen(path, RTLD_NOW);
    if (!module) {
        *error = g_strdup_printf("a fleet needs the tpoold-fleet package, or a build with "
                                 "libpq-dev installed: %s",
                                 dlerror());
        return NULL;
    }
    const struct postgres *postgres = dlsym(module, G_STRINGIFY(POSTGRES_SYMBOL));
    if (!postgres)
        *error = g_strdup_printf("%s is of another version; run `tpoolctl restart`", path);
    return postgres;
}

void membership_copy(struct membership *to, const struct membership *from)
{
    *to = *from;
    to->fleet = g_strdup(from->fleet);
    to->settings = g_strdup(from->settings);
    to->host = g_strdup(from->host);
}

void membership_clear(struct membership *membership)
{
    g_free(membership->fleet);
    g_free(membership->settings);
    g_free(membership->host);
    *membership = (struct membership){ 0 };
}

const char *number_text(char text[24], int64_t value)
{
    snprintf(text, 24, "%" PRId64, value);
    return text;
}

static GPtrArray *query(struct session *session, const char *sql, const char *const *parameters,
                        char **error)
{
    return session->member.postgres->query(session->connection, sql, parameters, QUERY_TIMEOUT,
                                           error);
}

static bool execute(struct session *session, const char *sql, char **error)
{
    g_autoptr(GPtrArray) rows = query(session, sql, NULL, error);
    return rows != NULL;
}

/* -1 after an error. */
static int64_t ask_number(struct session *session, const char *sql, char **error)
{
    g_autoptr(GPtrArray) rows = query(session, sql, NULL, error);
    return !rows ? -1 : rows->len ? row_number(rows, 0, 0) : 0;
}

static bool prepare(struct session *session, char **error)
{
    static const char version_query[] = "select version from tpoold_schema";
    g_autofree char *inspection = schema_inspection();
    int64_t version = 0;
    if (execute(session, session_settings, error) && ask_number(session, inspection, error) == 0)
        version = ask_number(session, version_query, error);
    if (!*error && version < SCHEMA_VERSION) {
        g_autofree char *script = schema_script();
        if (execute(session, script, error))
            version = ask_number(session, version_query, error);
    }
    if (!*error && version != SCHEMA_VERSION)
        *error = g_strdup_printf("its tables are version %" PRId64
                                 ", and this tpoold knows version %d; upgrade tpoold",
                                 version, SCHEMA_VERSION);
    return !*error;
}

struct session *session_open(const struct membership *membership, char **error)
{
    struct postgres_session *connection =
        membership->postgres->connect(membership->settings, error);
    if (!connection)
        return NULL;
    struct session *session = g_new(struct session, 1);
    session->connection = connection;
    membership_copy(&session->member, membership);
    if (!prepare(session, error))
        g_clear_pointer(&session, session_close);
    return session;
}

void session_close(struct session *session)
{
    if (!session)
        return;
    session->member.postgres->close(session->connection);
    membership_clear(&session->member);
    g_free(session);
}

bool session_succeed(struct session *session, int64_t key, char **error)
{
    g_autofree char *sql = g_strdup_printf(
        "select pg_terminate_backend(pid) from pg_locks"
        " where not (select pg_try_advisory_lock(%" PRId64 ")) and locktype = 'advisory'"
        " and (classid::bigint << 32 | objid::bigint) = %" PRId64 " and objsubid = 1;"
        "select pg_advisory_lock(%" PRId64 ")",
        key, key, key);
    return execute(session, sql, error);
}

GPtrArray *session_call(struct session *session, const char *function, const char *const *arguments,
                        char **error)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    g_autoptr(GPtrArray) parameters = g_ptr_array_new();
    g_string_printf(sql, "select * from tpoold_%s($1", function);
    g_ptr_array_add(parameters, session->member.fleet);
    for (; *arguments; arguments++) {
        g_ptr_array_add(parameters, (char *)*arguments);
        g_string_append_printf(sql, ", $%u", parameters->len);
    }
    g_string_append_c(sql, ')');
    g_ptr_array_add(parameters, NULL);
    return query(session, sql->str, (const char *const *)parameters->pdata, error);
}
